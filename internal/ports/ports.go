// Package ports owns all that joins a sandbox to the host's loopback: the ports that are
// forwarded into it, the port of its relay, the host_ports that it may reach, and its use
// of the user's ssh-agent.
package ports

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"slices"
	"sync"

	"sallyport/api"
	"sallyport/internal/allowlist"
	"sallyport/internal/control"
	"sallyport/internal/egress/dial"
	"sallyport/internal/errkind"
	"sallyport/internal/ports/forward"
	"sallyport/internal/sandbox"
	"sallyport/internal/spec"
	"sallyport/internal/store"
)

const (
	maxExposed  = 32
	exposeTries = 20
)

// Options configure Ports.
type Options struct {
	// Reserved are the ports that are, or by default would be, the launcher's own. No
	// sandbox reaches such a port or serves on it.
	Reserved []uint16
	// ServeRelay serves a sandbox's relay on l, until the result is closed.
	ServeRelay func(l net.Listener, s *sandbox.Sandbox) io.Closer
}

// Ports has the listeners of one fleet.
type Ports struct {
	Options
	fleet *sandbox.Fleet

	// mu guards the maps, and is held from choosing a port to storing it.
	mu       sync.Mutex
	forwards map[*sandbox.Sandbox]map[uint16]net.Listener // of the sandboxes that run, by the host's port
	relays   map[*sandbox.Sandbox][]io.Closer
}

// New listens again for the stored sandboxes of a fleet that does not run yet.
func New(fleet *sandbox.Fleet, o Options) *Ports {
	p := &Ports{Options: o, fleet: fleet, forwards: map[*sandbox.Sandbox]map[uint16]net.Listener{}, relays: map[*sandbox.Sandbox][]io.Closer{}}
	for _, s := range fleet.List() {
		if s.Info().State == api.StateReconnecting {
			if err := p.OpenForwards(s); err != nil {
				slog.Warn("cannot forward a port again", "sandbox", s.ID(), "error", err)
			}
		}
		p.reopenRelay(s)
	}
	return p
}

// OpenForwards forwards as many of the spec's ports as it can. If all work, it stores the
// free ones that it chose.
func (p *Ports) OpenForwards(s *sandbox.Sandbox) (err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.forwards[s] = map[uint16]net.Listener{}
	var opened []spec.Port
	for _, port := range s.Stored().Spec.Ports {
		l, failed := forward.Listen(port, p.isOwn)
		if failed == nil {
			opened = append(opened, p.serve(s, l, port.Sandbox))
		}
		err = errors.Join(err, failed)
	}
	if err != nil || slices.Equal(opened, s.Stored().Spec.Ports) {
		return err
	}
	return storePorts(s, opened)
}

// serve forwards l's connections to a port in the sandbox. The caller holds mu.
func (p *Ports) serve(s *sandbox.Sandbox, l *net.TCPListener, port uint16) spec.Port {
	p.forwards[s][portOf(l)] = l
	go forward.Serve(s.Context(), l, s.Agent(), port, func(error) {})
	return spec.Port{Host: portOf(l), Sandbox: port}
}

func portOf(l net.Listener) uint16 { return l.Addr().(*net.TCPAddr).AddrPort().Port() }

func storePorts(s *sandbox.Sandbox, ports []spec.Port) error {
	return s.Update(store.Change{}, func(stored *store.Sandbox) error {
		stored.Spec.Ports = ports
		return nil
	})
}

// CloseForwards stops forwarding a sandbox's ports.
func (p *Ports) CloseForwards(s *sandbox.Sandbox) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, l := range p.forwards[s] {
		_ = l.Close()
	}
	delete(p.forwards, s)
}

// Expose returns the port on the host's loopback that leads to a sandbox's. It is
// chosen at the first call, and then kept.
func (p *Ports) Expose(s *sandbox.Sandbox, port uint16) (uint16, error) {
	if err := s.CheckRunning(); err != nil {
		return 0, err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	ports := slices.Clone(s.Stored().Spec.Ports)
	known := slices.IndexFunc(ports, func(p spec.Port) bool { return p.Sandbox == port })
	switch refused := checkExposable(s, port); {
	case p.forwards[s] == nil:
		return 0, errkind.Gone.Codef(api.CodeSandboxStopped, "the sandbox %s is not running", s.ID())
	case refused != nil:
		return 0, refused
	case known >= 0 && p.forwards[s][ports[known].Host] != nil:
		return ports[known].Host, nil
	case known >= 0: // another program took it while the launcher was away
		ports = slices.Delete(ports, known, known+1)
	case len(ports) >= maxExposed:
		return 0, errkind.Conflict.Errorf("the sandbox %s has %d exposed ports, which is the most", s.ID(), len(ports))
	}
	l, err := p.listenAnywhere()
	if err != nil {
		return 0, err
	}
	if err := storePorts(s, append(ports, spec.Port{Host: portOf(l), Sandbox: port})); err != nil {
		_ = l.Close()
		return 0, err
	}
	return p.serve(s, l, port).Host, nil
}

// listenAnywhere takes a free port that has no other purpose.
func (p *Ports) listenAnywhere() (*net.TCPListener, error) {
	for range exposeTries {
		l, err := forward.Listen(spec.Port{}, p.isOwn)
		if err != nil || !p.taken()[portOf(l)] {
			return l, err
		}
		_ = l.Close()
	}
	return nil, errkind.Unavailable.Errorf("no port of the host is free to be used; try again")
}

// isOwn reports whether a port on the loopback is the launcher's, a relay's included.
func (p *Ports) isOwn(port uint16) bool {
	return slices.Contains(p.Reserved, port) ||
		port != 0 && slices.ContainsFunc(p.fleet.List(), func(s *sandbox.Sandbox) bool { return s.Stored().RelayPort == port })
}

// taken returns the ports that have a purpose, even if nothing listens on them just now.
func (p *Ports) taken() map[uint16]bool {
	taken := map[uint16]bool{}
	for _, port := range p.Reserved {
		taken[port] = true
	}
	for _, s := range p.fleet.List() {
		stored := s.Stored()
		taken[stored.RelayPort] = true
		for _, port := range stored.Spec.Config.Network.HostPorts {
			taken[port] = true
		}
		for _, port := range stored.Spec.Ports {
			taken[port.Host] = true
		}
	}
	delete(taken, 0) // which stands for none
	return taken
}

// HostDialer serves a sandbox's host_ports. The sidecar has checked the port too, but it
// faces the sandbox.
func (p *Ports) HostDialer(s *sandbox.Sandbox) control.DialFunc {
	return func(ctx context.Context, port uint16) (dial.Conn, error) {
		if !slices.Contains(s.Stored().Spec.Config.Network.HostPorts, port) || s.Mode() == allowlist.Isolated || p.isOwn(port) {
			return nil, errors.New("that port is not shared")
		}
		return dial.Loopback(ctx, port)
	}
}
