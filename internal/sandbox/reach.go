package sandbox

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"time"

	"sallyport/internal/agent"
	"sallyport/internal/egress/relay"
	"sallyport/internal/link"
)

const (
	agentHost    = "sandbox"
	agentURL     = "http://" + agentHost
	dialPatience = 5 * time.Second
	// maxForwarded bounds the connections that are open through one forwarded port.
	maxForwarded = 512
)

// Agent returns a transport to the sandbox's agent, which adds the agent's token.
// If instance is not empty, it must be the sandbox's. Replies are hostile.
func (f *Fleet) Agent(id, instance string) (http.RoundTripper, error) {
	b, err := f.reachable(id, instance)
	if err != nil {
		return nil, err
	}
	return roundTripper(b.toAgent), nil
}

func (f *Fleet) reachable(id, instance string) (*box, error) {
	b, err := f.instance(id, instance)
	if err != nil {
		return nil, err
	}
	switch info := b.info(); {
	case info.State == Starting:
		return nil, errorf(ErrUnavailable, "the sandbox %s is still starting", id)
	case info.State != Stopped:
		return b, nil
	case info.ExitCode == nil:
		return nil, errorf(ErrGone, "the sandbox %s is not running", id)
	default:
		return nil, b.withOutput(errorf(ErrGone, "the sandbox %s has stopped, with exit code %d; 'launcher start %s' starts it again", id, *info.ExitCode, id))
	}
}

type roundTripper func(*http.Request) (*http.Response, error)

func (rt roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return rt(r) }

func (b *box) toAgent(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.URL.Host = agentHost
	agent.Authorize(r.Header, b.token)
	return b.transport.RoundTrip(r)
}

// dial reaches into the sandbox. While the sidecar is being replaced it waits a little.
func (b *box) dial(ctx context.Context, _, address string) (net.Conn, error) {
	patience := time.NewTimer(dialPatience)
	defer patience.Stop()
	for {
		b.fleet.mu.Lock()
		sidecar, started, changed := b.sidecar, b.doc.Phase == phaseStarted, b.fleet.changed
		b.fleet.mu.Unlock()
		if sidecar != nil {
			return sidecar.Dial(ctx, portOf(address, link.AgentPort))
		} else if !started {
			return nil, errorf(ErrUnavailable, "the sandbox is not running")
		}
		select {
		case <-changed:
			continue
		case <-patience.C:
		case <-ctx.Done():
		case <-b.ctx.Done():
		}
		return nil, errorf(ErrUnavailable, "the sandbox's sidecar is being replaced")
	}
}

// openPorts forwards the spec's ports, and returns them with the free ones chosen.
func (b *box) openPorts() (ports []Port, err error) {
	for _, p := range b.doc.Spec.Ports {
		l, listenErr := ListenFor(p, b.fleet.ownPort)
		if listenErr != nil {
			err = errors.Join(err, listenErr)
			continue
		}
		b.listeners = append(b.listeners, l)
		ports = append(ports, Port{l.Addr().(*net.TCPAddr).AddrPort().Port(), p.Sandbox})
		go Forward(b.ctx, l, b.agent, p.Sandbox, func(error) {})
	}
	return ports, err
}

func (b *box) closePorts() {
	for _, l := range b.listeners {
		_ = l.Close()
	}
	b.listeners = nil
}

// ListenFor opens the host's end of p. It refuses the launcher's own ports even
// when they are free: a page served there could read the browser's admin token.
func ListenFor(p Port, reserved func(uint16) bool) (*net.TCPListener, error) {
	hint := fmt.Sprintf("choose another, as in 0:%d for any free one", p.Sandbox)
	if p.Host != 0 && reserved(p.Host) {
		return nil, errorf(ErrInvalid, "port %d is the launcher's own; %s", p.Host, hint)
	}
	l, err := net.ListenTCP("tcp4", net.TCPAddrFromAddrPort(netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), p.Host)))
	if err != nil {
		return nil, errorf(ErrConflict, "cannot forward port %d: %w; %s", p.Host, err, hint)
	}
	return l, nil
}

// Forward relays l's connections to a port on the sandbox's loopback, until l is
// closed. failed is told of each connection that could not be made.
func Forward(ctx context.Context, l *net.TCPListener, c *agent.Client, port uint16, failed func(error)) {
	room := make(chan struct{}, maxForwarded)
	for {
		room <- struct{}{}
		conn, err := l.AcceptTCP()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		go func() {
			defer func() { <-room }()
			if err != nil { // out of descriptors
				sleep(ctx, time.Second)
				return
			}
			ctx, cancel := context.WithTimeout(ctx, startTimeout)
			defer cancel()
			inside, err := c.Dial(ctx, port)
			if err != nil {
				relay.Reset(conn)
				failed(err)
				return
			}
			_ = relay.Run(conn, inside) // both peers have been told
		}()
	}
}
