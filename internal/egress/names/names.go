// Package names remembers which name an address stands for, so that a connection
// to an address reveals the name that the program looked up.
package names

import (
	"crypto/sha256"
	"encoding/binary"
	"net/netip"
	"sync"

	lru "github.com/hashicorp/golang-lru/v2"

	"sallyport/internal/allowlist"
)

// Range holds the synthetic addresses. It is reserved for benchmarks (RFC 2544),
// so no real host is in it.
var Range = netip.MustParsePrefix("198.18.0.0/15")

const (
	base  = 198<<24 | 18<<16
	slots = 1<<17 - 256 // the last /24 is left to the link

	// MaxLive is how many allowed names, and how many others, keep their address.
	// Past it the least recently used name loses its own, which is never reused.
	MaxLive = allowlist.MaxBindings
	// reserved addresses go only to allowed names, so that a flood of other
	// names cannot break ordinary work.
	reserved = 1 << 15
)

// Table hands out synthetic addresses. An address never comes to mean another name.
type Table struct {
	bound   func(allowlist.Binding)
	answers *lru.Cache[netip.Addr, allowlist.Host] // the real addresses given in open mode

	mu             sync.Mutex
	allowed, other *lru.Cache[allowlist.Host, netip.Addr] // a name is in at most one
	byAddr         map[netip.Addr]allowlist.Host          // of the names in either
	taken          [slots/64 + 1]uint64
	used           int
}

// NewTable returns an empty table that calls bound, which must not block, for every new binding.
func NewTable(bound func(allowlist.Binding)) *Table {
	b := &Table{bound: bound, byAddr: map[netip.Addr]allowlist.Host{}}
	forget := func(_ allowlist.Host, addr netip.Addr) { delete(b.byAddr, addr) }
	// These fail only for a size below one.
	b.allowed, _ = lru.NewWithEvict(MaxLive, forget)
	b.other, _ = lru.NewWithEvict(MaxLive, forget)
	b.answers, _ = lru.New[netip.Addr, allowlist.Host](MaxLive)
	return b
}

// Assign returns the address of h. It fails only when the range is used up.
func (b *Table) Assign(h allowlist.Host, allowed bool) (netip.Addr, bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	addr, known := b.allowed.Peek(h)
	if !known {
		addr, known = b.other.Peek(h)
	}
	if known {
		b.bindLocked(h, addr, allowed)
		return addr, true
	}
	if b.used >= slots || !allowed && b.used >= slots-reserved {
		return netip.Addr{}, false
	}
	// Starting from a hash gives a name the same address in a replacement
	// sidecar, even if its binding was never reported.
	sum := sha256.Sum256([]byte(h.String()))
	slot := binary.BigEndian.Uint32(sum[:]) % slots
	for !b.takeLocked(slot) {
		slot = (slot + 1) % slots
	}
	addr, _ = netip.AddrFromSlice(binary.BigEndian.AppendUint32(nil, base+slot))
	b.bindLocked(h, addr, allowed)
	b.bound(allowlist.Binding{Host: h, Addr: addr})
	return addr, true
}

// Restore adopts an earlier table's bindings, oldest first, where they are free.
func (b *Table) Restore(bindings []allowlist.Binding) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, binding := range bindings {
		if !Range.Contains(binding.Addr) {
			continue
		}
		slot := binary.BigEndian.Uint32(binding.Addr.AsSlice()) - base
		if slot < slots && b.takeLocked(slot) {
			b.bindLocked(binding.Host, binding.Addr, true)
		}
	}
}

// Name returns the name that addr stands for.
func (b *Table) Name(addr netip.Addr) (allowlist.Host, bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	h, ok := b.byAddr[addr]
	b.allowed.Get(h) // marks the name as used, whichever kind it is
	b.other.Get(h)
	return h, ok
}

// NoteAnswer remembers that h resolved to the real address addr.
func (b *Table) NoteAnswer(addr netip.Addr, h allowlist.Host) { b.answers.Add(addr, h) }

// Label returns the name that last resolved to the real address addr. Many names can
// share an address, so it is a label for the log, and never a reason to allow.
func (b *Table) Label(addr netip.Addr) (allowlist.Host, bool) { return b.answers.Peek(addr) }

// takeLocked claims a slot. Addresses that end in 0 or 255 are left out, as
// some programs refuse them.
func (b *Table) takeLocked(slot uint32) bool {
	word, bit := &b.taken[slot/64], uint64(1)<<(slot%64)
	if *word&bit != 0 || byte(slot) == 0 || byte(slot) == 255 {
		return false
	}
	*word |= bit
	b.used++
	if b.used == slots-slots/128 {
		b.used = slots // only the addresses that are left out remain
	}
	return true
}

// bindLocked makes addr the only address of h, and h the most recently used name of its kind.
func (b *Table) bindLocked(h allowlist.Host, addr netip.Addr, allowed bool) {
	b.allowed.Remove(h)
	b.other.Remove(h)
	b.byAddr[addr] = h
	if allowed {
		b.allowed.Add(h, addr)
	} else {
		b.other.Add(h, addr)
	}
}
