package sandbox

import (
	"crypto/subtle"
	"errors"
	"io"
	"log/slog"
	"math"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"sallyport/internal/aio"
	"sallyport/internal/errkind"
	"sallyport/internal/store"
)

const (
	aioHost = "aio" // to the box's transport, which otherwise dials the agent
	// relayPortTries is how far above sandbox.port a free one is looked for.
	relayPortTries = 2000
)

// RelayToken returns what lets its holder use a sandbox's API.
func (f *Fleet) RelayToken(id, instance string) (string, error) {
	b, err := f.instance(id, instance)
	if err != nil {
		return "", err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	return b.doc.RelayToken, nil
}

// Admit returns the sandbox id if token is its relay's.
func (f *Fleet) Admit(id, token string) (Info, bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	b, ok := f.boxes[id]
	if !ok || token == "" || subtle.ConstantTimeCompare([]byte(token), []byte(b.doc.RelayToken)) != 1 {
		return Info{}, false
	}
	return b.infoLocked(), true
}

// API returns a transport to AIO's server on an AIO image, and on any other to the
// agent's public routes. Replies are hostile.
func (f *Fleet) API(id, instance string) (http.RoundTripper, error) {
	b, err := f.reachable(id, instance)
	if err != nil {
		return nil, err
	}
	return b.api(), nil
}

func (b *box) api() http.RoundTripper {
	b.fleet.mu.Lock()
	isAIO := b.doc.isAIO()
	b.fleet.mu.Unlock()
	return roundTripper(func(r *http.Request) (*http.Response, error) {
		if isAIO {
			r = r.Clone(r.Context())
			r.URL.Host = aioHost
			return b.transport.RoundTrip(r)
		}
		// The agent's other routes are the launcher's own, and the token opens them all.
		if !strings.HasPrefix(r.URL.Path, "/v1/") || slices.Contains(strings.Split(r.URL.Path, "/"), "..") {
			return nil, errkind.NotFound.Errorf("this sandbox is not an AIO image, so it serves only the routes under /v1/")
		}
		return b.toAgent(r)
	})
}

// portOf returns the sandbox's port for an address that the box's transport dials.
func portOf(address string, otherwise uint16) uint16 {
	if host, _, _ := net.SplitHostPort(address); host == aioHost {
		return aio.Port
	}
	return otherwise
}

// OpenRelay returns the loopback port of a sandbox's own relay. It is chosen at the
// first call, so that sandboxes which need none take none, and is then kept.
func (f *Fleet) OpenRelay(id, instance string) (uint16, error) {
	b, err := f.acquire(id)
	if err != nil {
		return 0, err
	}
	defer b.op.Unlock()
	if b.instance != instance {
		return 0, NotFound(id)
	}
	if b.reopenRelay(); b.relay != nil {
		return b.doc.RelayPort, nil
	}
	first := int(b.doc.Spec.Config.RelayPort)
	for port := first; port <= min(first+relayPortTries, math.MaxUint16); port++ {
		if f.spokenFor(uint16(port)) || b.listenRelay(uint16(port)) != nil {
			continue
		}
		if err := b.save(store.Change{}, func(d *document) { d.RelayPort = uint16(port) }); err != nil {
			b.closeRelay()
			return 0, err
		}
		return uint16(port), nil
	}
	return 0, errkind.Unavailable.Errorf("no port is free from %d upwards; set sandbox.port to another", first)
}

// spokenFor reports whether a port has another purpose, even if it is free just now.
func (f *Fleet) spokenFor(port uint16) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, b := range f.boxes {
		s := &b.doc.Spec
		if slices.Contains(s.Config.Network.HostPorts, port) || slices.ContainsFunc(s.Ports, func(p Port) bool { return p.Host == port }) {
			return true
		}
	}
	return f.ownPortLocked(port)
}

// ownPort reports whether a port on the loopback is the launcher's, a relay's included.
func (f *Fleet) ownPort(port uint16) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.ownPortLocked(port)
}

func (f *Fleet) ownPortLocked(port uint16) bool {
	for _, b := range f.boxes {
		if b.doc.RelayPort == port && port != 0 {
			return true
		}
	}
	return f.Reserved(port)
}

// reopenRelay listens on the stored port, if there is one.
func (b *box) reopenRelay() {
	if port := b.doc.RelayPort; b.relay == nil && port != 0 {
		if err := b.listenRelay(port); err != nil {
			slog.Warn("a relay has lost its port; 'launcher url' gives it another", "sandbox", b.doc.ID, "error", err)
		}
	}
}

// listenRelay takes the port on both loopbacks, since a browser tries either for a
// name under localhost, and must not bring the token to another program.
func (b *box) listenRelay(port uint16) error {
	v4, err := net.Listen("tcp4", "127.0.0.1:"+strconv.Itoa(int(port)))
	if err != nil {
		return err
	}
	v6, err := net.Listen("tcp6", "[::1]:"+strconv.Itoa(int(port)))
	if errors.Is(err, syscall.EADDRINUSE) {
		return errors.Join(err, v4.Close())
	}
	served := closers{b.fleet.ServeRelay(v4, b.fleet, b.doc.ID)}
	if err == nil { // else this machine has no IPv6
		served = append(served, b.fleet.ServeRelay(v6, b.fleet, b.doc.ID))
	}
	b.relay = served
	return nil
}

type closers []io.Closer

func (all closers) Close() (err error) {
	for _, c := range all {
		err = errors.Join(err, c.Close())
	}
	return err
}

func (b *box) closeRelay() {
	if b.relay != nil {
		_ = b.relay.Close()
		b.relay = nil
	}
}
