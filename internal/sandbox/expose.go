package sandbox

import (
	"net"
	"slices"

	"sallyport/internal/errkind"
	"sallyport/internal/link"
	"sallyport/internal/ports"
	"sallyport/internal/store"
)

const (
	maxExposed  = 32
	exposeTries = 20
)

// Expose returns the port on the host's loopback that leads to a sandbox's. It is
// chosen at the first call, and then kept.
func (f *Fleet) Expose(id, instance string, port uint16) (uint16, error) {
	b, err := f.reachable(id, instance)
	if err != nil {
		return 0, err
	}
	b.op.Lock()
	defer b.op.Unlock()
	forwarded, listed := b.doc.Spec.Ports, b.doc.Spec.Config.Tools.ExposedPorts
	known := slices.IndexFunc(forwarded, func(p Port) bool { return p.Sandbox == port })
	switch {
	case b.removed() || b.doc.Phase != phaseStarted:
		return 0, errkind.Gone.Errorf("the sandbox %s is not running", id)
	case port == 0 || port == link.AgentPort:
		return 0, errkind.Invalid.Errorf("port %d cannot be exposed; give the one that your program listens on", port)
	case len(listed) > 0 && !slices.Contains(listed, port):
		return 0, errkind.Invalid.Errorf("port %d is not in sandbox.exposed_ports, which has %v", port, listed)
	case known >= 0 && b.listensOn(forwarded[known].Host):
		return forwarded[known].Host, nil
	case known >= 0: // another program took it while the launcher was away
		forwarded = slices.Delete(slices.Clone(forwarded), known, known+1)
	case len(forwarded) >= maxExposed:
		return 0, errkind.Conflict.Errorf("the sandbox %s has %d exposed ports, which is the most", id, len(forwarded))
	}
	l, err := f.listenAnywhere()
	if err != nil {
		return 0, err
	}
	opened := Port{Host: portOfListener(l), Sandbox: port}
	if err := b.save(store.Change{}, func(d *document) { d.Spec.Ports = append(slices.Clone(forwarded), opened) }); err != nil {
		_ = l.Close()
		return 0, err
	}
	b.listeners = append(b.listeners, l)
	go ports.Forward(b.ctx, l, b.agent, port, func(error) {})
	return opened.Host, nil
}

func (b *box) listensOn(port uint16) bool {
	return slices.ContainsFunc(b.listeners, func(l net.Listener) bool { return portOfListener(l) == port })
}

func portOfListener(l net.Listener) uint16 { return l.Addr().(*net.TCPAddr).AddrPort().Port() }

// listenAnywhere takes a free port that is neither the launcher's nor one that
// another sandbox may reach.
func (f *Fleet) listenAnywhere() (*net.TCPListener, error) {
	for range exposeTries {
		l, err := ports.Listen(Port{}, f.ownPort)
		if err != nil || !f.spokenFor(portOfListener(l)) {
			return l, err
		}
		_ = l.Close()
	}
	return nil, errkind.Unavailable.Errorf("no port of the host is free to be used; try again")
}
