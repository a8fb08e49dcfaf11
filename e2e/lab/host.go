package lab

import (
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"sallyport/e2e/lab/servers"
)

// Host is an origin that only one test knows. Its subdomains share its address.
type Host struct {
	Name string
	Addr netip.Addr
}

// NewHost returns a host named like "stem-k3j5h2ab.test".
func NewHost(t testing.TB, stem string) Host {
	t.Helper()
	return NewNamedHost(t, Unique(stem)+".test")
}

// NewNamedHost makes the lab stand in for a given name, such as one in a preset.
// No two tests may use a name at once, and its events outlast the test.
func NewNamedHost(t testing.TB, name string) Host {
	t.Helper()
	current(t)
	h := Host{Name: name}
	Check(t, control(http.MethodPut, "/hosts/"+h.Name, &h.Addr))
	t.Cleanup(func() {
		_, err := request(http.MethodDelete, "/hosts/"+h.Name)
		Check(t, err)
	})
	return h
}

func (h Host) String() string { return h.Name }

// Port returns "name:port".
func (h Host) Port(port int) string { return fmt.Sprintf("%s:%d", h.Name, port) }

// Events returns what has reached the host or named it, lookups included.
func (h Host) Events(t testing.TB) (events []servers.Event) {
	t.Helper()
	Check(t, control(http.MethodGet, "/hosts/"+h.Name, &events))
	return events
}

// WantEvent waits for an event of this kind whose detail contains text.
func (h Host) WantEvent(t testing.TB, kind servers.Kind, text string) {
	t.Helper()
	matches := func(e servers.Event) bool { return e.Kind == kind && strings.Contains(e.Detail, text) }
	if !poll(func() bool { return slices.ContainsFunc(h.Events(t), matches) }) {
		t.Errorf("%s saw no %s event with %q, only %v", h, kind, text, h.Events(t))
	}
}

// WantSilence fails the test if anything has reached the host, or the resolver
// has heard its name. Events of the excepted kinds are let pass.
func (h Host) WantSilence(t testing.TB, except ...servers.Kind) {
	t.Helper()
	for _, e := range h.Events(t) {
		if !slices.Contains(except, e.Kind) {
			t.Errorf("%s should have heard nothing, but got: %s", h, e)
		}
	}
}

// HostService is a TCP service of the Docker host, on its side of the lab's
// network. It sends servers.Greeting and hangs up.
type HostService struct {
	Addr     netip.AddrPort
	accepted atomic.Int64
}

// NewHostService starts a service that lasts for the test.
func NewHostService(t testing.TB) *HostService {
	t.Helper()
	current(t)
	l, err := net.Listen("tcp4", netip.AddrPortFrom(servers.HostSide, 0).String())
	Check(t, err)
	t.Cleanup(func() { _ = l.Close() })
	s := &HostService{Addr: netip.MustParseAddrPort(l.Addr().String())}
	go func() {
		for {
			conn, err := l.Accept()
			if err != nil {
				return
			}
			s.accepted.Add(1)
			_, _ = conn.Write([]byte(servers.Greeting))
			_ = conn.Close()
		}
	}()
	return s
}

// Connections counts the connections that the service has accepted.
func (s *HostService) Connections() int { return int(s.accepted.Load()) }
