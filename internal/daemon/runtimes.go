package daemon

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net/netip"
	"os"
	"strings"
	"time"

	"sallyport/internal/config"
	"sallyport/internal/home"
	"sallyport/internal/runtime"
	"sallyport/internal/runtime/docker"
	"sallyport/internal/runtime/process"
)

// Other versions' images and volumes are looked for soon after the start, which
// follows an upgrade, and then now and again.
const (
	firstPrune = 5 * time.Second
	pruneEvery = 10 * time.Minute
	pruneAge   = time.Minute
)

// ProcessOptions returns the surroundings of a home's process runtime.
func ProcessOptions(dir home.Dir, binDir string) process.Options {
	o := process.Options{Home: string(dir), BinDir: binDir}
	if endpoint, err := docker.ResolveEndpoint(); err == nil {
		o.Hidden = endpoint.Protected()
	}
	return o
}

// openRuntimes returns the runtimes that this machine has, by name.
func openRuntimes(o Options, ports []uint16, open *closers) (map[string]runtime.Runtime, error) {
	containers, err := openDocker(o, open)
	if err != nil {
		return nil, err
	}
	binDir, err := BinDir()
	if err != nil {
		return nil, err
	}
	options := ProcessOptions(o.Home, binDir)
	// The loopback is closed anyway, and a change of these replaces every sidecar.
	if beyondLoopback(o.Config.Listen) || beyondLoopback(o.Config.ClientsListen) {
		options.Ports = ports
	}
	all := map[string]runtime.Runtime{config.RuntimeDocker: containers}
	if processes, err := process.New(options); err == nil {
		all[config.RuntimeProcess] = processes
	}
	return all, nil
}

func beyondLoopback(listen string) bool {
	addr, err := netip.ParseAddrPort(listen)
	return listen != "" && (err != nil || !addr.Addr().IsLoopback())
}

func openDocker(o Options, open *closers) (_ runtime.Runtime, err error) {
	id, err := homeID(o.Home)
	if err != nil {
		return nil, err
	}
	endpoint, err := docker.ResolveEndpoint()
	if err != nil {
		return nil, err
	}
	binDir, err := BinDir()
	if err != nil {
		return nil, err
	}
	peers := peersOf(o.Config.Ownership)
	runtime, err := docker.New(docker.Options{Endpoint: endpoint, HomeID: id, Home: string(o.Home), BinDir: binDir, Peers: peers})
	if err != nil {
		return nil, err
	}
	open.add(runtime.Close)

	ctx, stop := context.WithCancel(context.Background())
	open.add(func() error { stop(); return nil })
	go every(ctx, firstPrune, pruneEvery, func(ctx context.Context) {
		if err := runtime.Prune(ctx, time.Now().Add(-pruneAge)); err != nil {
			slog.Debug("cannot remove old images and volumes", "error", err)
		}
	})
	if peers == "" {
		return runtime, nil
	}
	shared, err := withLeases(runtime, o, id)
	if err != nil {
		return nil, err
	}
	open.add(shared.Close)
	return shared, nil
}

func homeID(dir home.Dir) (string, error) {
	stored, err := os.ReadFile(dir.ID())
	if id := strings.TrimSpace(string(stored)); id != "" {
		return id, nil
	} else if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", err
	}
	id := strings.ToLower(rand.Text()[:16])
	if err := home.WriteFile(dir.ID(), []byte(id+"\n")); err != nil {
		return "", fmt.Errorf("cannot write to the home: %w", err)
	}
	return id, nil
}
