package gate

import (
	"context"
	"crypto/x509"
	"errors"
	"net/netip"
	"time"

	"sallyport/internal/allowlist"
	"sallyport/internal/egress/dial"
)

// connectTimeout covers resolving a name and dialling all its addresses.
const connectTimeout = 30 * time.Second

// Upstream is how allowed flows reach the outside.
type Upstream struct {
	Lookup func(ctx context.Context, name string) ([]netip.Addr, error)
	Dial   dial.Func
	// DialHost connects to a port on the loopback of the user's machine.
	DialHost func(ctx context.Context, port uint16) (dial.Conn, error)
	// Own reports whether an address is the proxy's own, which no policy opens.
	Own    func(netip.AddrPort) bool
	Parent *dial.Parent   // nil to dial directly
	Roots  *x509.CertPool // for TLS that the proxy itself starts; nil for the system's
}

// SetUpstream changes how flows are dialled from now on.
func (g *Gate) SetUpstream(u *Upstream) { g.upstream.Store(u) }

// Upstream returns the current settings, or nil if there are none yet.
func (g *Gate) Upstream() *Upstream { return g.upstream.Load() }

// Link is an upstream connection and the checked address that it leads to.
type Link struct {
	dial.Conn
	// Addr is zero if a parent proxy or the launcher did the dialling.
	Addr netip.AddrPort
}

// Dial connects an admitted flow to its target. Its error is a *Refusal.
func (f *Flow) Dial() (Link, error) { return f.dial(f.gate.Upstream(), true) }

// DialParent connects an admitted flow to u's parent proxy itself, for a plain
// HTTP request that names its target. u is what the request was addressed by, so
// that a change of settings cannot bring the parent's credentials to another.
func (f *Flow) DialParent(u *Upstream) (Link, error) { return f.dial(u, false) }

func (f *Flow) dial(u *Upstream, tunnel bool) (Link, error) {
	f.mu.Lock()
	admitted, t := f.admitted, f.Target
	if t.Host.IsZero() && f.label != allowlist.HostGateway &&
		f.gate.Policy().Mode() == allowlist.Open && allowlist.Classify(t.Addr) == allowlist.Public {
		t.Host = f.label // for a parent, which may want names
	}
	f.mu.Unlock()
	if !admitted || f.ctx.Err() != nil {
		return Link{}, f.Explain(errRevoked)
	}
	ctx, cancel := context.WithTimeout(f.ctx, connectTimeout)
	defer cancel()

	var link Link
	var err error
	switch {
	case f.Target.Host == allowlist.HostGateway:
		if link.Conn, err = u.DialHost(ctx, t.Port); err != nil {
			err = unreachable(f.Target, netip.Addr{}, err)
		}
	case u.Parent.Carries(t):
		link.Conn, err = f.dialParent(ctx, u, t, tunnel)
	default:
		link, err = f.dialDirect(ctx, u)
	}
	if err != nil {
		return Link{}, f.Explain(err)
	}
	// The policy may have changed during the dial.
	if err := f.Use(link.Addr); err != nil {
		_ = link.Close()
		return Link{}, err
	}
	return link, nil
}

func (f *Flow) dialParent(ctx context.Context, u *Upstream, t allowlist.Target, tunnel bool) (dial.Conn, error) {
	if !t.Host.IsZero() {
		t.Addr = netip.Addr{}
	}
	conn, err := u.Parent.Open(ctx, u.Lookup, func(ctx context.Context, dst netip.AddrPort) (dial.Conn, error) {
		if u.Own(dst) {
			return nil, errors.New("upstream_proxy names this proxy itself")
		}
		return u.Dial(ctx, dst)
	})
	if err == nil && tunnel {
		err = u.Parent.Tunnel(ctx, conn, t)
	}
	if err != nil {
		return nil, ParentFailed(f.Target, err)
	}
	return conn, nil
}

// dialDirect resolves once and dials only addresses that passed the check, so
// a name that changes its answer gains nothing.
func (f *Flow) dialDirect(ctx context.Context, u *Upstream) (Link, error) {
	t := f.Target
	addrs := []netip.Addr{t.Addr}
	if !t.Host.IsZero() {
		var err error
		if addrs, err = u.Lookup(ctx, t.Host.String()); err == nil && len(addrs) == 0 {
			err = errors.New("the name has no address")
		}
		if err != nil {
			return Link{}, unresolved(t, err)
		}
	}
	policy := f.gate.Policy()
	var checked []netip.Addr
	for _, addr := range addrs {
		dst := netip.AddrPortFrom(addr, t.Port)
		if policy.DecideAddr(dst).Verdict == allowlist.Allow && !u.Own(dst) {
			checked = append(checked, addr)
		}
	}
	if len(checked) == 0 {
		if u.Own(netip.AddrPortFrom(addrs[0], t.Port)) {
			return Link{}, ownAddress(t, addrs[0])
		}
		return Link{}, deniedAddress(t, addrs[0])
	}
	conn, dst, err := u.Dial.First(ctx, checked, t.Port)
	if err != nil {
		return Link{}, unreachable(t, dst.Addr(), err)
	}
	return Link{conn, dst}, nil
}
