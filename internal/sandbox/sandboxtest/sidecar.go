package sandboxtest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"sallyport/internal/control"
	"sallyport/internal/egress/egresstest"
	"sallyport/internal/runtime"
	"sallyport/internal/sidecar"
)

var errNoSidecar = errors.New("the sidecar is not running")

// Sidecar is a real sidecar, with its explicit proxy on the loopback.
type Sidecar struct {
	*sidecar.Sidecar
	// BreakLink makes it report that its link is lost.
	BreakLink func()

	listener *net.TCPListener
	deaf     atomic.Bool
	ctx      context.Context
	cancel   context.CancelFunc

	mu      sync.Mutex
	streams []net.Conn
	killed  bool
}

func newSidecar(i *Instance, p runtime.Plan) (*Sidecar, error) {
	var wiring control.Wiring
	_, err := fmt.Sscanf(strings.Join(p.SidecarArgs, " "), "sidecar --forward=%t --connection-rate=%d --dns-rate=%d",
		&wiring.Forward, &wiring.ConnectionRate, &wiring.DNSRate)
	if err != nil {
		return nil, fmt.Errorf("the sidecar's arguments %q: %w", p.SidecarArgs, err)
	}
	if text, ok := strings.CutPrefix(p.SidecarArgs[len(p.SidecarArgs)-1], "--synthetic-range="); ok {
		wiring.SyntheticRange = netip.MustParsePrefix(text)
	}
	l, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return nil, err
	}
	lost := make(chan struct{})
	s := &Sidecar{listener: l, BreakLink: sync.OnceFunc(func() { close(lost) })}
	s.Sidecar = sidecar.New(sidecar.Environment{
		Wiring: wiring, Dial: i.runtime.dial, DialSandbox: i.dial, LinkLost: lost,
		Own:      func(netip.AddrPort) bool { return false },
		Rejected: func() (int64, error) { return 0, nil },
	})
	s.ctx, s.cancel = context.WithCancel(context.Background())
	go s.Proxy.ServeExplicit(l) //nolint:errcheck // it fails only when closed
	return s, nil
}

// Deafen makes the sidecar miss all that the launcher sends from now on. It goes on proxying.
func (s *Sidecar) Deafen() { s.deaf.Store(true) }

// CutControl ends its control streams.
func (s *Sidecar) CutControl() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, stream := range s.streams {
		_ = stream.Close()
	}
	s.streams = nil
}

func (s *Sidecar) control() (io.ReadWriteCloser, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.killed {
		return nil, errNoSidecar
	}
	near, far := net.Pipe()
	s.streams = append(s.streams, far)
	go s.Serve(s.ctx, deafenable{far, &s.deaf}) //nolint:errcheck // the launcher sees it fail
	return near, nil
}

type deafenable struct {
	net.Conn
	deaf *atomic.Bool
}

func (c deafenable) Read(p []byte) (int, error) {
	for {
		if n, err := c.Conn.Read(p); !c.deaf.Load() {
			return n, err
		} else if err != nil {
			return 0, err
		}
	}
}

func (s *Sidecar) kill() {
	s.mu.Lock()
	s.killed = true
	s.mu.Unlock()
	s.cancel()
	s.CutControl()
	_ = s.listener.Close()
	ctx, cancel := context.WithTimeout(context.Background(), egresstest.Patience)
	defer cancel()
	s.Proxy.Stop(ctx)
}

// Attempt is a connection from a sandbox, which may be held.
type Attempt struct {
	conn   net.Conn // nil if the sandbox has no sidecar
	status func() int
}

// Connect asks the sidecar for a tunnel to target, such as "example.test:7000",
// and does not wait. The connection is closed when the test ends.
func (i *Instance) Connect(target string) *Attempt {
	a := &Attempt{status: func() int { return 0 }}
	s := i.Sidecar()
	if s == nil {
		return a
	}
	conn, err := net.Dial("tcp", s.listener.Addr().String())
	if err != nil {
		return a
	}
	i.runtime.t.Cleanup(func() { _ = conn.Close() })
	_, _ = io.WriteString(conn, "CONNECT "+target+" HTTP/1.1\r\n\r\n") // a failure shows as no reply
	a.conn, a.status = conn, sync.OnceValue(func() (status int) {
		_ = conn.SetDeadline(time.Now().Add(egresstest.Patience))
		_, _ = fmt.Sscanf(egresstest.ReadHead(conn), "HTTP/1.1 %d", &status)
		return status
	})
	return a
}

// Reaches reports whether a new connection to target gets to the origin and back.
func (i *Instance) Reaches(target string) bool {
	a := i.Connect(target)
	defer a.Close()
	return a.Works()
}

// Status waits for the proxy's reply, and returns 0 if there is none.
func (a *Attempt) Status() int { return a.status() }

// Works waits for the proxy's reply, and reports whether bytes now get to the origin and back.
func (a *Attempt) Works() bool {
	const probe = "\x00probe\n" // like no protocol that the proxy knows
	if a.Status() != http.StatusOK {
		return false
	}
	_ = a.conn.SetDeadline(time.Now().Add(egresstest.Patience))
	_, _ = io.WriteString(a.conn, probe)
	echo := make([]byte, len(probe))
	_, err := io.ReadFull(a.conn, echo)
	return err == nil && string(echo) == probe
}

// Close ends the connection.
func (a *Attempt) Close() {
	if a.conn != nil {
		_ = a.conn.Close()
	}
}

// Upload sends up to n bytes to the origin, and returns how many have come back when one fails to.
func (a *Attempt) Upload(n int) (echoed int) {
	if a.Status() != http.StatusOK {
		return 0
	}
	_ = a.conn.SetDeadline(time.Now().Add(egresstest.Patience))
	for piece := make([]byte, 8<<10); echoed < n; { // too large for the acknowledgement of a download
		size := min(len(piece), n-echoed)
		_, _ = a.conn.Write(piece[:size]) // the read would fail too
		got, err := io.ReadFull(a.conn, piece[:size])
		if echoed += got; err != nil {
			break
		}
	}
	return echoed
}
