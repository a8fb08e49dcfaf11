package sandbox

import (
	"context"
	"errors"
	"net"
	"net/http"
	"time"

	"sallyport/internal/agentproto"
	"sallyport/internal/errkind"
	"sallyport/internal/link"
	"sallyport/internal/ports"
)

const (
	agentHost    = "sandbox"
	agentURL     = "http://" + agentHost
	dialPatience = 5 * time.Second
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
		return nil, errkind.Unavailable.Errorf("the sandbox %s is still starting", id)
	case info.State != Stopped:
		return b, nil
	case info.ExitCode == nil:
		return nil, errkind.Gone.Errorf("the sandbox %s is not running", id)
	default:
		return nil, b.withOutput(errkind.Gone.Errorf("the sandbox %s has stopped, with exit code %d; 'launcher start %s' starts it again", id, *info.ExitCode, id))
	}
}

type roundTripper func(*http.Request) (*http.Response, error)

func (rt roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return rt(r) }

func (b *box) toAgent(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.URL.Host = agentHost
	agentproto.Authorize(r.Header, b.token)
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
			return nil, errkind.Unavailable.Errorf("the sandbox is not running")
		}
		select {
		case <-changed:
			continue
		case <-patience.C:
		case <-ctx.Done():
		case <-b.ctx.Done():
		}
		return nil, errkind.Unavailable.Errorf("the sandbox's sidecar is being replaced")
	}
}

// openPorts forwards the spec's ports, and returns them with the free ones chosen.
func (b *box) openPorts() (forwarded []Port, err error) {
	for _, p := range b.doc.Spec.Ports {
		l, listenErr := ports.Listen(p, b.fleet.ownPort)
		if listenErr != nil {
			err = errors.Join(err, listenErr)
			continue
		}
		b.listeners = append(b.listeners, l)
		forwarded = append(forwarded, Port{Host: portOfListener(l), Sandbox: p.Sandbox})
		go ports.Forward(b.ctx, l, b.agent, p.Sandbox, func(error) {})
	}
	return forwarded, err
}

func (b *box) closePorts() {
	for _, l := range b.listeners {
		_ = l.Close()
	}
	b.listeners = nil
}
