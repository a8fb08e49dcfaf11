// Package daemon is the process that serves a home. It opens the runtimes, the backend
// and the listeners.
package daemon

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"net"
	"net/http"
	"os"
	"time"

	"sallyport/internal/adminsock"
	"sallyport/internal/config"
	"sallyport/internal/home"
	"sallyport/internal/localapi"
	"sallyport/internal/runtime/catalog"
	"sallyport/internal/sandbox"
	"sallyport/internal/server"
	"sallyport/internal/store/snapshot"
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
	unlock, err := adminsock.Lock(o.Home)
	if err != nil {
		return err
	}
	defer unlock()

	network, err := listenNetwork(o)
	if err != nil {
		return err
	}
	defer network.Close()
	about := localapi.Daemon{Version: version.Version, PID: os.Getpid(), ConfigPath: o.ConfigPath, OnDemand: o.OnDemand}
	about.URL, about.Ports = originOf(network, o.Config.PublicURL), portsOf(network.Addr().String(), o.Config.Listen, o.Config.ClientsListen)
	options := server.Options{Config: o.Config, Site: siteOf(o.Config.Listen, o.Config.PublicURL, o.Config.HostNames)}
	forClients, err := listenForClients(o)
	if err != nil {
		return err
	} else if forClients != nil {
		defer forClients.Close()
		options.ClientSite, options.ClientURL = siteOf(o.Config.ClientsListen, o.Config.AdvertiseURL, o.Config.HostNames), originOf(forClients, o.Config.AdvertiseURL)
		about.ClientURL, about.Ports = options.ClientURL, append(about.Ports, portsOf(forClients.Addr().String())...)
	}
	monitors, err := listenForMonitors(o)
	if err != nil {
		return err
	} else if monitors != nil {
		defer monitors.Close()
		about.Ports = append(about.Ports, portsOf(monitors.Addr().String())...)
	}

	token, err := tokenOf(o)
	if err != nil {
		return err
	}
	var open closers
	defer open.close()
	options.Backend, err = openBackend(o, about.Ports, &open)
	if err != nil {
		return err
	}
	fleet := options.Fleet
	about.Engine = fleet.Runtimes[catalog.Docker].Endpoint()

	ctx, stop := context.WithCancel(ctx)
	defer stop()
	options.Token, options.Daemon, options.Stop = token, about, stop
	options.Snapshots = snapshot.New(o.Home.Snapshots())
	server := server.New(options)
	if o.Config.NotifyURL != "" {
		if err := startNotifier(ctx, options.Backend, o.Config.NotifyURL, about.URL); err != nil {
			return err
		}
	}

	socket, err := adminsock.Listen(o.Home)
	if err != nil {
		return err
	}
	servers := []*http.Server{serveHTTP(socket, server.Socket()), serveHTTP(network, server.Network())}
	if forClients != nil {
		servers, o.OnDemand = append(servers, serveHTTP(forClients, server.ForClients())), false // it stays for them
		slog.Info("serving clients", "url", about.ClientURL, "address", forClients.Addr())
	}
	if monitors != nil {
		servers = append(servers, serveHTTP(monitors, forMonitors(server.Metrics())))
		slog.Info("serving metrics", "address", monitors.Addr())
	}
	slog.Info("serving", "url", about.URL, "home", o.Home, "engine", about.Engine, "version", about.Version)
	housekeep(ctx, o, fleet, server)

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
	s := &http.Server{Handler: h, ConnContext: server.ConnContext, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 64 << 10}
	go s.Serve(l) //nolint:errcheck // it retries until it is closed
	return s
}

// housekeep trims the log until the daemon should stop.
func housekeep(ctx context.Context, o Options, fleet *sandbox.Fleet, server *server.Server) {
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
		if err := fleet.Log.Trim(ctx, o.Config.LogRetention, o.Config.LogMaxSize, time.Now()); err != nil {
			slog.Warn("cannot trim the log", "error", err)
		}
		if last := fleet.LastUsed(); server.Watched() || server.Lifetimes.Pending() {
			busy = time.Now()
		} else if last.After(busy) {
			busy = last
		}
	}
}
