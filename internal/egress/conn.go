package egress

import (
	"cmp"
	"context"
	"crypto/tls"
	"net/netip"

	"sallyport/internal/allowlist"
	"sallyport/internal/egress/gate"
	"sallyport/internal/egress/sniff"
	"sallyport/internal/egress/web"
	"sallyport/internal/splice"
)

// conn is one client connection, from its name to its record. This file is its whole
// life, in order: identify, preview, admit (judge and hold), dial, screen, decrypt, copy,
// record. refuse.go ends it early.
type conn struct {
	*gate.Client // the socket, the "once" answers, and the flow with its meter

	proxy   *Proxy
	target  allowlist.Target
	route   route
	connect *web.Connect  // the client's CONNECT, until it is answered
	opening sniff.Opening // the client's first bytes

	upstream gate.Dialled // set by dial
	pair     *splice.Pair // set by screen
	stopCut  func() bool  // set by screen
	tls      *tls.Conn    // set by decrypt
}

// route is how a connection's bytes travel. Every connection starts as a tunnel,
// and any step before decrypt may find that its requests must be read.
type route uint8

const (
	tunnel    route = iota // the bytes are spliced unread
	plainHTTP              // each request is judged by itself
	inspected              // likewise, inside TLS too, and no other protocol passes
)

// serveRedirected serves a connection to dst that the firewall redirected.
func (p *Proxy) serveRedirected(client *gate.Client, dst netip.AddrPort) {
	target, label, err := p.identify(dst)
	if err != nil {
		drop(client, target, err)
		return
	}
	client.Begin(target)
	c := &conn{Client: client, proxy: p, target: target}
	c.beginOpening(nil)
	if c.Over != nil {
		c.refuse(c.Over.About(target))
		return
	}
	_ = c.label(label) // admit judges it
	c.run(c.preview, c.admit, c.dial, c.screen, c.decrypt, c.copy)
}

// serveConnect serves a connection to the explicit proxy that has asked for a tunnel.
// Its other requests name their own targets, and go straight to the stages.
func (p *Proxy) serveConnect(client *gate.Client, request *web.Connect) {
	client.Begin(request.Target)
	c := &conn{Client: client, proxy: p, target: request.Target, connect: request}
	c.run(c.admit, c.dial, c.acceptConnect, c.screen, c.decrypt, c.copy)
}

// run takes the steps in order. The first error is told to the client and recorded.
func (c *conn) run(steps ...func() error) {
	for _, step := range steps {
		if err := step(); err != nil {
			c.refuse(err)
			return
		}
	}
}

// preview reads what a redirected client says at once, so that a wrong name is refused
// before anybody is asked and before anything is dialled.
func (c *conn) preview() error {
	verdict := c.Flow.Verdict()
	if !c.opening.NameMustHold && verdict != allowlist.Deny && c.isInspected() {
		// The address may serve other names too, and the opening says which is meant.
		c.opening.Await()
		_ = c.noteOpening() // admit judges it
	}
	if c.isInspected() {
		c.route = inspected
		return nil
	}
	if err := c.opening.Preview(verdict == allowlist.Allow); err != nil {
		return c.denialOr(err)
	}
	err := cmp.Or(c.opening.Check(), c.noteOpening())
	if c.isInspected() {
		c.route = inspected
	} else if c.opening.IsPlainHTTP() {
		c.route = plainHTTP
	}
	return err
}

// admit judges a tunnel, and holds it if the policy asks a person.
func (c *conn) admit() error {
	if c.route != tunnel {
		return nil
	}
	err := c.Flow.Admit(c.gone)
	if c.isInspected() { // a CONNECT named such a host, or the policy changed during the hold
		c.route = inspected
	}
	return err
}

// dial resolves a tunnel's name, checks the addresses and connects to one of them.
func (c *conn) dial() (err error) {
	if c.route != tunnel {
		return nil
	}
	c.upstream, err = c.Flow.Dial(nil)
	if err != nil && c.connect == nil {
		// Many parent proxies refuse CONNECT to a port on which they would serve plain HTTP.
		c.opening.ReadBriefly()
		if c.opening.IsPlainHTTP() && c.proxy.Gate.Upstream().Parent.Carries(c.target) {
			c.route = plainHTTP
			return nil
		}
	}
	return err
}

// acceptConnect comes after the dial, so that a refusal can say what went wrong.
// The name check is decided only now, since the mode may have changed during the hold.
func (c *conn) acceptConnect() error {
	c.beginOpening(c.connect.Early)
	c.connect = nil
	return web.AcceptConnect(c.Client)
}

// screen lets a tunnel's server speak, but holds the client's bytes back until the
// name in them has passed. From here on, a cut of the flow resets both sockets.
func (c *conn) screen() error {
	if c.route != tunnel {
		return nil
	}
	if err := c.Flow.UpdateFacts(func(f *gate.Facts) { f.Opaque = true }); err != nil {
		return err
	}
	client, upstream := c.Client, c.upstream.Conn // an idle tunnel must not keep c in memory
	c.stopCut = context.AfterFunc(c.Flow.Context(), func() {
		splice.Reset(client)
		splice.Reset(upstream)
	})
	c.pair = splice.Start(client, upstream, &c.Flow.Meter)
	err := c.opening.Screen(c.pair.Send)
	if err == nil {
		err = c.noteOpening()
	}
	if err == nil && !c.opening.IsPlainHTTP() {
		return nil
	}

	// It is no tunnel after all. Its first request may have the upstream, if that is unused.
	c.stopCut()
	upstreamEnded := c.pair.Detach()
	up, down := c.Flow.Meter.Bytes()
	if err != nil || upstreamEnded || up+down > 0 {
		c.resetUpstream()
	}
	switch {
	case err == nil:
		c.route = plainHTTP
	case c.isInspected() && up+down == 0 && c.Flow.Context().Err() == nil:
		// The opening named an inspected host, and nothing has passed yet.
		c.route = inspected
		_ = c.Flow.UpdateFacts(func(f *gate.Facts) { f.Opaque = false }) // decrypt judges it
	default:
		return err
	}
	return nil
}

// decrypt answers an inspected host's TLS with the sandbox's own authority. It lets
// plain HTTP/1 through to be read as it is, and refuses every other protocol.
//
// The connection becomes one to the inspected name, whatever address it was headed for.
// Each request resolves that name, so the client cannot choose where a secret goes.
func (c *conn) decrypt() error {
	if c.route != inspected {
		return nil
	}
	c.target, _ = c.Flow.Inspected()
	if c.Flow.Verdict() == allowlist.Deny {
		return c.denialOr(gate.Uninspectable(c.target))
	}
	if err := c.opening.AwaitInspected(); err != nil {
		return c.denialOr(err)
	}
	if err := c.opening.CheckInspected(c.target); err != nil || c.opening.Protocol != sniff.TLS {
		return err
	}
	if err := c.Flow.Admit(c.gone); err != nil {
		return err
	}
	leaf, err := c.proxy.issuer.Load().Leaf(c.target.Host)
	if err != nil {
		return gate.Forbid(c.target, allowlist.ReasonUninspectable, err.Error(), "create the sandbox again")
	}
	_ = c.Flow.UpdateFacts(func(f *gate.Facts) { *f = gate.Facts{Target: c.target} }) // each request is judged anew
	c.noteProtocol()
	c.tls, err = c.proxy.web.Handshake(c.Client, c.opening.Bytes(), leaf)
	if err != nil {
		return c.denialOr(gate.ClientHandshakeFailed(err))
	}
	return nil
}

// copy splices a tunnel, and records it when both directions have ended. On the other
// routes the requests take over: each passes the stages, and has a record of its own.
func (c *conn) copy() error {
	if c.route == tunnel {
		flow, stopCut := c.Flow, c.stopCut
		first, filter := c.opening.Rest()
		c.pair.Release(first, filter, func(err error) {
			stopCut()
			flow.End(err)
		})
		return nil
	}
	c.HandOver()
	c.proxy.web.ServePinned(c.Client, web.Pinned{Target: c.target, TLS: c.tls, Early: c.opening.Bytes(), Predialed: c.upstream})
	return nil
}
