// Package daemon is the process that serves a home, and the client that finds
// it or starts it.
package daemon

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"sallyport/internal/api"
	"sallyport/internal/config"
	"sallyport/internal/home"
	"sallyport/internal/runtime/docker"
	"sallyport/internal/sandbox"
	"sallyport/internal/store"
	"sallyport/internal/version"
)

const (
	// IdleExit is how long a daemon started on demand stays with nothing to look after.
	IdleExit     = 30 * time.Minute
	housekeeping = 10 * time.Second
)

// Options configure a daemon.
type Options struct {
	Home       home.Dir
	Config     config.Launcher
	ConfigPath string
	// OnDemand makes it take a free port if its own is busy, and exit when idle.
	OnDemand bool
}

// Serve runs the daemon until ctx ends or it is told to stop. Sandboxes outlive it.
func Serve(ctx context.Context, o Options) error {
	if err := o.Home.Create(); err != nil {
		return err
	}
	unlock, err := lock(o.Home)
	if err != nil {
		return err
	}
	defer unlock()

	network, err := listenNetwork(o)
	if err != nil {
		return err
	}
	defer network.Close()
	about := api.Daemon{Version: version.Version, PID: os.Getpid(), ConfigPath: o.ConfigPath, OnDemand: o.OnDemand}
	about.URL, about.Ports = pageURL(o.Config, network), ownPorts(o.Config, network)

	token, err := api.LoadToken(o.Home.Token())
	if err != nil {
		return err
	}
	fleet, closeFleet, err := openFleet(o.Home, about.Ports)
	if err != nil {
		return err
	}
	defer closeFleet()
	about.Engine = fleet.Engine

	ctx, stop := context.WithCancel(ctx)
	defer stop()
	options := api.Options{Fleet: fleet, Token: token, Daemon: about, Stop: stop}
	options.ListenHost, _, _ = net.SplitHostPort(o.Config.Listen)
	if o.Config.PublicURL != "" {
		if options.PublicURL, err = url.Parse(o.Config.PublicURL); err != nil {
			return err
		}
	}
	server := api.New(options)
	if o.Config.NotifyURL != "" {
		if err := startNotifier(ctx, fleet, o.Config.NotifyURL, about.URL); err != nil {
			return err
		}
	}

	socket, err := listenSocket(o.Home)
	if err != nil {
		return err
	}
	servers := []*http.Server{serveHTTP(socket, server.Socket()), serveHTTP(network, server.Network())}
	slog.Info("serving", "url", about.URL, "home", o.Home, "engine", about.Engine, "version", about.Version)
	keepHouse(ctx, o, fleet, server)

	// The fleet goes first, or the end of a foreground command's stream would remove its sandbox.
	_ = os.Remove(o.Home.Socket())
	fleet.Close()
	for _, s := range servers {
		grace, cancel := context.WithTimeout(context.Background(), time.Second)
		_ = s.Shutdown(grace)
		_ = s.Close()
		cancel()
	}
	slog.Info("stopped")
	return nil
}

func serveHTTP(l net.Listener, h http.Handler) *http.Server {
	s := &http.Server{Handler: h, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 64 << 10}
	go s.Serve(l) //nolint:errcheck // it retries until it is closed
	return s
}

// openFleet opens the databases and the runtime. It needs no engine to be up.
func openFleet(dir home.Dir, ports []uint16) (fleet *sandbox.Fleet, closeFleet func(), err error) {
	var closers []func() error
	closeAll := func() {
		for _, c := range slices.Backward(closers) {
			_ = c()
		}
	}
	fail := func(err error) (*sandbox.Fleet, func(), error) {
		closeAll()
		return nil, nil, err
	}
	o := sandbox.Options{Reserved: func(port uint16) bool { return slices.Contains(ports, port) }}
	if o.State, err = store.OpenState(dir.State()); err != nil {
		return fail(err)
	}
	closers = append(closers, o.State.Close)
	if o.Log, err = store.OpenLog(dir.Log()); err != nil {
		return fail(err)
	}
	closers = append(closers, o.Log.Close)
	runtime, engine, err := newRuntime(dir)
	if err != nil {
		return fail(err)
	}
	closers = append(closers, runtime.Close)
	o.Runtime, o.Engine = runtime, engine
	if fleet, err = sandbox.Open(o); err != nil {
		return fail(err)
	}
	return fleet, func() {
		fleet.Close()
		closeAll()
	}, nil
}

func newRuntime(dir home.Dir) (runtime *docker.Runtime, engine string, err error) {
	id, err := homeID(dir)
	if err != nil {
		return nil, "", err
	}
	endpoint, err := docker.ResolveEndpoint()
	if err != nil {
		return nil, "", err
	}
	self, err := executable()
	if err != nil {
		return nil, "", err
	}
	runtime, err = docker.New(docker.Options{Endpoint: endpoint, HomeID: id, Home: string(dir), BinDir: filepath.Dir(self)})
	return runtime, endpoint.Host, err
}

// executable returns the launcher's path with links resolved, which is where the
// other two binaries are.
func executable() (string, error) {
	path, err := os.Executable()
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(path)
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

// keepHouse trims the log until the daemon should stop.
func keepHouse(ctx context.Context, o Options, fleet *sandbox.Fleet, server *api.Server) {
	tick := time.NewTicker(housekeeping)
	defer tick.Stop()
	for busy := time.Now(); !o.OnDemand || time.Since(busy) < IdleExit; {
		select {
		case <-ctx.Done():
			return
		case <-tick.C:
		}
		if _, err := os.Stat(o.Home.Socket()); errors.Is(err, fs.ErrNotExist) {
			slog.Warn("the socket has been deleted, so no command can reach this daemon")
			return
		}
		if err := fleet.Log.Trim(o.Config.LogRetention, o.Config.LogMaxSize, time.Now()); err != nil {
			slog.Warn("cannot trim the log", "error", err)
		}
		if last := fleet.LastUsed(); server.Watched() {
			busy = time.Now()
		} else if last.After(busy) {
			busy = last
		}
	}
}
