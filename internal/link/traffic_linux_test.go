package link

import (
	"net/netip"
	"testing"
)

// This reads the routing table, and sends nothing.
func TestIsLocal(t *testing.T) {
	for addr, want := range map[string]bool{"127.0.0.1": true, "198.51.100.77": false} {
		if got := IsLocal(netip.MustParseAddr(addr)); got != want {
			t.Errorf("IsLocal(%s) = %v", addr, got)
		}
	}
}
