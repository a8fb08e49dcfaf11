// Package names remembers which name an address stands for, so that a connection
// to an address reveals the name that the program looked up.
package names

import (
	"container/list"
	"crypto/sha256"
	"encoding/binary"
	"net/netip"
	"sync"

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

// Book hands out synthetic addresses. An address never comes to mean another name.
type Book struct {
	bound func(allowlist.Binding)

	mu             sync.Mutex
	byHost         map[allowlist.Host]*entry
	byAddr         map[netip.Addr]*entry
	allowed, other list.List // of *entry, most recently used first
	taken          [slots/64 + 1]uint64
	used           int
}

type entry struct {
	allowlist.Binding
	list    *list.List
	element *list.Element
}

// NewBook returns an empty book that calls bound, which must not block, for every new binding.
func NewBook(bound func(allowlist.Binding)) *Book {
	return &Book{bound: bound, byHost: map[allowlist.Host]*entry{}, byAddr: map[netip.Addr]*entry{}}
}

// Assign returns the address of h. It fails only when the range is used up.
func (b *Book) Assign(h allowlist.Host, allowed bool) (netip.Addr, bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if e, ok := b.byHost[h]; ok {
		b.touchLocked(e, allowed)
		return e.Addr, true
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
	var raw [4]byte
	binary.BigEndian.PutUint32(raw[:], base+slot)
	binding := allowlist.Binding{Host: h, Addr: netip.AddrFrom4(raw)}
	b.addLocked(binding, allowed)
	b.bound(binding)
	return binding.Addr, true
}

// Restore adopts an earlier book's bindings, oldest first, where they are free.
func (b *Book) Restore(bindings []allowlist.Binding) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, binding := range bindings {
		if !Range.Contains(binding.Addr) {
			continue
		}
		slot := binary.BigEndian.Uint32(binding.Addr.AsSlice()) - base
		if slot < slots && b.takeLocked(slot) {
			if old, ok := b.byHost[binding.Host]; ok {
				b.removeLocked(old)
			}
			b.addLocked(binding, true)
		}
	}
}

// Name returns the name that addr stands for.
func (b *Book) Name(addr netip.Addr) (allowlist.Host, bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	e, ok := b.byAddr[addr]
	if !ok {
		return allowlist.Host{}, false
	}
	e.list.MoveToFront(e.element)
	return e.Host, true
}

// takeLocked claims a slot. Addresses that end in 0 or 255 are left out, as
// some programs refuse them.
func (b *Book) takeLocked(slot uint32) bool {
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

func (b *Book) addLocked(binding allowlist.Binding, allowed bool) {
	e := &entry{Binding: binding}
	b.byHost[e.Host], b.byAddr[e.Addr] = e, e
	b.touchLocked(e, allowed)
}

func (b *Book) touchLocked(e *entry, allowed bool) {
	to := &b.other
	if allowed {
		to = &b.allowed
	}
	if e.list == to {
		to.MoveToFront(e.element)
		return
	}
	if e.list != nil {
		e.list.Remove(e.element)
	}
	e.list, e.element = to, to.PushFront(e)
	if to.Len() > MaxLive {
		b.removeLocked(to.Back().Value.(*entry))
	}
}

func (b *Book) removeLocked(e *entry) {
	e.list.Remove(e.element)
	delete(b.byHost, e.Host)
	delete(b.byAddr, e.Addr)
}
