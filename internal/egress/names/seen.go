package names

import (
	"net/netip"
	"sync"

	"sallyport/internal/allowlist"
)

// Seen remembers the real answers given in open mode. Many names can share an
// address, so it yields a label for the log, never a reason to allow. The zero
// value is ready to use.
type Seen struct {
	mu       sync.Mutex
	new, old map[netip.Addr]allowlist.Host
}

// Note records that h resolved to addr.
func (s *Seen) Note(addr netip.Addr, h allowlist.Host) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.new == nil || len(s.new) >= MaxLive/2 {
		s.old, s.new = s.new, map[netip.Addr]allowlist.Host{}
	}
	s.new[addr] = h
}

// Name returns the name that last resolved to addr.
func (s *Seen) Name(addr netip.Addr) (allowlist.Host, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	h, ok := s.new[addr]
	if !ok {
		h, ok = s.old[addr]
	}
	return h, ok
}
