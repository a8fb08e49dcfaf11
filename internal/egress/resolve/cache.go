package resolve

import (
	"context"
	"net/netip"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/miekg/dns"
	"golang.org/x/sync/singleflight"
)

const (
	maxCached    = 4096
	maxAddresses = 16 // of each family, for one name
	maxTTL       = time.Hour
	// ipv6Wait is how long IPv4 addresses wait for IPv6 ones (RFC 8305, section 3).
	ipv6Wait      = 50 * time.Millisecond
	lookupTimeout = 10 * time.Second
)

// AskFunc sends one question upstream, as Client.Ask does.
type AskFunc func(ctx context.Context, name string, qtype uint16) (*dns.Msg, error)

// Cache looks up addresses. It keeps them for their TTL, never keeps a failure,
// and merges concurrent lookups of one name. It holds addresses, not verdicts:
// each is checked again whenever it is dialled.
type Cache struct {
	ask     AskFunc
	flights singleflight.Group
	entries *lru.Cache[string, entry]
}

type entry struct {
	addrs   []netip.Addr
	expires time.Time
	err     error
}

// NewCache returns an empty cache in front of ask.
func NewCache(ask AskFunc) *Cache {
	entries, _ := lru.New[string, entry](maxCached) // it fails only for a size below one
	return &Cache{ask: ask, entries: entries}
}

// Lookup returns the addresses of name, IPv4 first. The caller must not change them.
func (c *Cache) Lookup(ctx context.Context, name string) ([]netip.Addr, error) {
	e, ok := c.entries.Get(name)
	if ok && time.Now().Before(e.expires) {
		return e.addrs, nil
	}
	select {
	case result := <-c.flights.DoChan(name, func() (any, error) { return c.refresh(name), nil }):
		e = result.Val.(entry)
		return e.addrs, e.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// refresh has a context of its own, since it serves callers that come and go.
func (c *Cache) refresh(name string) entry {
	ctx, cancel := context.WithTimeout(context.Background(), lookupTimeout)
	defer cancel()
	pending := make(chan entry, 1)
	go func() { pending <- c.family(ctx, name, dns.TypeAAAA) }()
	e := c.family(ctx, name, dns.TypeA)

	var ipv6Deadline <-chan time.Time
	if len(e.addrs) > 0 {
		ipv6Deadline = time.After(ipv6Wait)
	}
	select {
	case v6 := <-pending:
		if len(v6.addrs) > 0 && v6.expires.Before(e.expires) {
			e.expires = v6.expires
		}
		e.addrs = append(e.addrs, v6.addrs...)
	case <-ipv6Deadline:
	}
	switch {
	case len(e.addrs) > 0:
		e.err = nil
		c.entries.Add(name, e)
	case e.err == nil:
		e.err = ErrNoAddress
	}
	return e
}

// family asks for one type of address. After a failure the entry is already expired.
func (c *Cache) family(ctx context.Context, name string, qtype uint16) entry {
	reply, err := c.ask(ctx, name, qtype)
	if err != nil {
		return entry{err: err}
	}
	var e entry
	ttl := maxTTL
	for _, rr := range reply.Answer {
		ttl = min(ttl, time.Duration(rr.Header().Ttl)*time.Second)
		if addr, ok := Address(rr); ok && rr.Header().Rrtype == qtype && len(e.addrs) < maxAddresses {
			e.addrs = append(e.addrs, addr)
		}
	}
	e.expires = time.Now().Add(ttl)
	return e
}
