package lab

import (
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"sync"
	"testing"

	"sallyport/e2e/lab/servers"
)

// served has the Host of each name that Serve has taken.
var served = struct {
	sync.Mutex
	hosts map[string]Host
}{hosts: map[string]Host{}}

// Serve makes the lab stand in for a name, and has handler answer its HTTP requests, which
// arrive without their TLS. That lasts as long as the lab, so parallel tests can share
// the name: a later call for it only returns the Host.
func Serve(t testing.TB, name string, handler http.Handler) Host {
	t.Helper()
	current(t)
	served.Lock()
	defer served.Unlock()
	if h, ok := served.hosts[name]; ok {
		return h
	}
	l, err := net.ListenTCP("tcp4", net.TCPAddrFromAddrPort(netip.AddrPortFrom(servers.HostSide, 0)))
	Check(t, err)
	go func() { _ = http.Serve(l, handler) }()
	h := Host{Name: name}
	Check(t, control(http.MethodPut, "/hosts/"+name, &h.Addr))
	_, err = request(http.MethodPut, fmt.Sprintf("/hosts/%s/%d", name, l.Addr().(*net.TCPAddr).Port))
	Check(t, err)
	served.hosts[name] = h
	return h
}

// Script runs one of the project's scripts that fill the cache, and returns what it prints. The
// lab has no way out, so a package's TestMain calls it before Main. Later calls find the cache full.
func Script(name string, args ...string) (string, error) { return buildScript(name, args...) }

// TrustOrigins has the proxy trust the lab's CA, as it must to reach a host that it inspects.
func TrustOrigins(t testing.TB) Option { return Set("sandbox.network.upstream_ca", CAFile(t)) }
