package daemon

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/url"
	"strconv"
	"syscall"

	"sallyport/internal/config"
	"sallyport/internal/server"
)

func listenNetwork(o Options) (net.Listener, error) {
	l, err := net.Listen("tcp", o.Config.Listen)
	if errors.Is(err, syscall.EADDRINUSE) && o.OnDemand && o.Config.Listen == config.Default().Launcher.Listen {
		slog.Info("the default port is busy, so taking a free one")
		l, err = net.Listen("tcp", "127.0.0.1:0")
	}
	if err != nil {
		return nil, fmt.Errorf("%w; set launcher.listen in %s to a free address", err, o.ConfigPath)
	}
	if !l.Addr().(*net.TCPAddr).IP.IsLoopback() {
		slog.Warn("listening beyond the loopback, without TLS; a sandbox in open mode can reach this address", "address", l.Addr())
	}
	return l, nil
}

func siteOf(listen, public string, names []string) server.Site {
	site := server.Site{Names: names}
	site.ListenHost, _, _ = net.SplitHostPort(listen)
	if public != "" {
		site.PublicURL, _ = url.Parse(public) // the loader has checked it
	}
	return site
}

func originOf(l net.Listener, public string) string {
	if public != "" {
		return public
	}
	addr := *l.Addr().(*net.TCPAddr)
	if addr.IP.IsUnspecified() {
		addr.IP = net.IPv4(127, 0, 0, 1)
	}
	return "http://" + addr.String()
}

// portsOf includes the default port: a browser may keep a token there.
func portsOf(addresses ...string) (ports []uint16) {
	for _, address := range append(addresses, config.Default().Launcher.Listen) {
		_, text, _ := net.SplitHostPort(address)
		if port, err := strconv.ParseUint(text, 10, 16); err == nil && port != 0 {
			ports = append(ports, uint16(port))
		}
	}
	return ports
}
