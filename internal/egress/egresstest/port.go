package egresstest

import (
	"net"
	"net/netip"
	"testing"
)

// ReservePort returns a loopback port where nothing listens. Until the test ends, the
// kernel gives it only to a listener that asks for it by number.
func ReservePort(t testing.TB) netip.AddrPort {
	t.Helper()
	l := Listen(t)
	defer l.Close()
	near, err := net.Dial("tcp", l.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = near.Close() })
	far, err := l.Accept() // it keeps the port in use once the listener is gone
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = far.Close() })
	return AddrOf(l)
}
