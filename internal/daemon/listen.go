package daemon

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"syscall"

	"sallyport/internal/config"
	"sallyport/internal/home"
	"sallyport/internal/server"
)

// ErrRunning means that another daemon serves the home.
var ErrRunning = errors.New("a launcher already serves this home")

// maxSocketPath is the least that the supported systems allow.
const maxSocketPath = 103

// lock makes this process the home's one daemon. The kernel releases the lock if it dies.
func lock(dir home.Dir) (unlock func(), err error) {
	file, err := os.OpenFile(dir.Lock(), os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, fmt.Errorf("cannot use the home: %w; set %s to a directory you can write", err, home.EnvVar)
	}
	if err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		_ = file.Close()
		if errors.Is(err, syscall.EWOULDBLOCK) {
			return nil, fmt.Errorf("%w (%s); end it with 'launcher stop'", ErrRunning, dir)
		}
		return nil, fmt.Errorf("cannot lock %s: %w", dir.Lock(), err)
	}
	return func() { _ = file.Close() }, nil
}

// withSocketPath calls use with a path to the home's socket that fits a sockaddr.
func withSocketPath(dir home.Dir, use func(path string) error) error {
	if len(dir.Socket()) <= maxSocketPath {
		return use(dir.Socket())
	}
	if runtime.GOOS != "linux" {
		return fmt.Errorf("the path %s is too long for a socket; set %s to a shorter one", dir.Socket(), home.EnvVar)
	}
	parent, err := os.Open(string(dir))
	if err != nil {
		return err
	}
	defer parent.Close()
	return use(fmt.Sprintf("/proc/self/fd/%d/%s", parent.Fd(), filepath.Base(dir.Socket())))
}

// listenSocket is called with the lock held, so a socket that is there is stale.
func listenSocket(dir home.Dir) (l *net.UnixListener, err error) {
	_ = os.Remove(dir.Socket())
	err = withSocketPath(dir, func(path string) error {
		defer syscall.Umask(syscall.Umask(0o177)) // private from its first moment
		if l, err = net.ListenUnix("unix", &net.UnixAddr{Name: path}); err == nil {
			l.SetUnlinkOnClose(false)
		}
		return err
	})
	return l, err
}

func dialSocket(ctx context.Context, dir home.Dir) (conn net.Conn, err error) {
	err = withSocketPath(dir, func(path string) error {
		conn, err = new(net.Dialer).DialContext(ctx, "unix", path)
		return err
	})
	return conn, err
}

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

func siteOf(listen, public string) (site server.Site) {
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
