package daemon

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"slices"
	"strings"
	"time"

	"sallyport/internal/api/relay"
	"sallyport/internal/config"
	"sallyport/internal/home"
	"sallyport/internal/runtime/docker"
	"sallyport/internal/sandbox"
	"sallyport/internal/store"
)

// Other versions' images and volumes are looked for soon after the start, which
// follows an upgrade, and then now and again.
const (
	firstPrune = 5 * time.Second
	pruneEvery = 10 * time.Minute
	pruneAge   = time.Minute
)

// closers are run last to first.
type closers []func() error

func (c *closers) add(f func() error) { *c = append(*c, f) }

func (c *closers) close() {
	for _, f := range slices.Backward(*c) {
		_ = f()
	}
}

// openFleet opens the databases and the runtime. It needs no engine to be up.
func openFleet(o Options, ports []uint16, open *closers) (fleet *sandbox.Fleet, err error) {
	f := sandbox.Options{
		Reserved:   func(port uint16) bool { return slices.Contains(ports, port) },
		ServeRelay: relay.Serve, Capacity: o.Config.Capacity, ConfigPath: o.ConfigPath, Template: o.template,
		Leased: peersOf(o.Config.Ownership) != "",
	}
	if f.State, err = store.OpenState(o.Home.State()); err != nil {
		return nil, err
	}
	open.add(f.State.Close)
	if f.Log, err = store.OpenLog(o.Home.Log()); err != nil {
		return nil, err
	}
	open.add(f.Log.Close)
	if f.Runtime, f.Engine, err = openDocker(o, open); err != nil {
		return nil, err
	}
	if f.Runtime, err = withProcess(f.Runtime, o, ports); err != nil {
		return nil, err
	}
	if fleet, err = sandbox.Open(f); err == nil {
		open.add(func() error { fleet.Close(); return nil })
	}
	return fleet, err
}

// template reads the file each time, so that a client's new sandbox has today's policy.
func (o Options) template() (sandbox.Spec, error) {
	load := config.Load
	if o.ConfigPath == o.Home.Config() {
		load = config.LoadDefault
	}
	digest := config.Digest(o.ConfigPath)
	c, err := load(o.ConfigPath, os.LookupEnv)
	if err != nil {
		return sandbox.Spec{}, err
	}
	return sandbox.Spec{Config: c.Sandbox, ConfigPath: c.Path, ConfigDigest: digest, Idle: true, Caller: sandbox.Self()}, nil
}

func openDocker(o Options, open *closers) (_ sandbox.Runtime, engine string, err error) {
	id, err := homeID(o.Home)
	if err != nil {
		return nil, "", err
	}
	endpoint, err := docker.ResolveEndpoint()
	if err != nil {
		return nil, "", err
	}
	binDir, err := BinDir()
	if err != nil {
		return nil, "", err
	}
	peers := peersOf(o.Config.Ownership)
	runtime, err := docker.New(docker.Options{Endpoint: endpoint, HomeID: id, Home: string(o.Home), BinDir: binDir, Peers: peers})
	if err != nil {
		return nil, "", err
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
		return runtime, endpoint.Host, nil
	}
	shared, err := withLeases(runtime, o, id)
	if err != nil {
		return nil, "", err
	}
	open.add(shared.Close)
	return shared, endpoint.Host, nil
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
