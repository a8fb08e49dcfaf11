// Package stream carries whole connections: those that the firewall redirected,
// and those that follow a CONNECT. It checks the client's first bytes against
// the name before any of them is forwarded, and hands HTTP on to be judged
// request by request.
package stream

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"time"

	"sallyport/internal/allowlist"
	"sallyport/internal/egress/gate"
	"sallyport/internal/egress/sniff"
	"sallyport/internal/record"
	"sallyport/internal/splice"
)

// How long a silent client is awaited before its connection is judged anyway.
const (
	webPatience   = time.Second            // on ports 80 and 443, where clients speak first
	otherPatience = 200 * time.Millisecond // elsewhere, and only to explain a refusal or label a prompt
)

// Handoff is a connection that has turned out to speak HTTP/1, or TLS to an inspected host.
type Handoff struct {
	Client *gate.Client
	Early  []byte // read from Client already
	Target allowlist.Target
	Once   bool      // a person allowed this connection
	Spare  gate.Link // an unused connection to Target, if there is one
	// Certificate is set if Early is a TLS hello, which is to be answered with it.
	Certificate *tls.Certificate
}

// Server serves streams. Each of its methods takes over the connections it is given.
type Server struct {
	Gate *gate.Gate
	HTTP func(Handoff)
	// Leaf returns the certificate with which to answer for an inspected host.
	Leaf func(allowlist.Host) (*tls.Certificate, error)
	// Handshake is how long a client may take to name a host.
	Handshake time.Duration
}

// session is one client connection until its relay starts.
type session struct {
	server *Server
	client *gate.Client
	flow   *gate.Flow
	in     opening
	named  bool // the name must hold
}

func (s *Server) newSession(c *gate.Client, f *gate.Flow, early []byte) *session {
	ss := &session{server: s, client: c, flow: f, in: opening{conn: c, timeout: s.Handshake}, named: f.NameMustHold()}
	ss.in.add(early)
	return ss
}

// Serve handles a redirected connection to t. label is the name that t's address
// is known by, if it is a literal with one.
func (s *Server) Serve(c *gate.Client, t allowlist.Target, label allowlist.Host) {
	f := s.Gate.Begin(record.Connection, t)
	ss := s.newSession(c, f, nil)
	if c.Over != nil {
		over := *c.Over
		over.Target = t
		ss.refuse(&over)
		return
	}
	_ = f.Label(label) // judged by Admit
	if ss.inspected() && f.Peek() != allowlist.Deny && !ss.named {
		// The address may serve other names too, and the opening says which is meant.
		if ss.in.awaitSettled(); ss.in.Certainty == sniff.Settled {
			_ = ss.check() // only labels the flow
		}
	}
	if ss.inspected() {
		ss.intercept()
		return
	}

	// Elsewhere an allowed connection is dialled at once: the server may speak first.
	if web := t.Port == 80 || t.Port == 443; web || f.Peek() != allowlist.Allow {
		if web {
			ss.in.await(webPatience)
		} else {
			ss.in.await(otherPatience)
		}
		if ss.named && ss.in.Certainty == sniff.Partial ||
			ss.in.err != nil && (ss.strict() || len(ss.in.buf) == 0 && f.Peek() != allowlist.Allow) {
			ss.refuse(f.Unasked(ss.incomplete()))
			return
		}
	}
	if ss.in.Certainty == sniff.Settled {
		if err := ss.check(); err != nil {
			ss.refuse(err)
			return
		} else if ss.inspected() {
			ss.intercept()
			return
		} else if ss.isHTTP() {
			ss.handOff(gate.Link{})
			return
		}
	}
	ss.connect()
}

func (ss *session) connect() {
	if err := ss.flow.Admit(ss.gone); err != nil {
		ss.refuse(err)
		return
	}
	if ss.inspected() { // it has become so while it was held
		ss.intercept()
		return
	}
	link, err := ss.flow.Dial()
	if err == nil {
		ss.tunnel(link)
		return
	}
	// Many parents refuse CONNECT to a port that they would serve plain HTTP on.
	if ss.in.await(otherPatience); ss.isHTTP() && ss.server.Gate.Upstream().Parent.Carries(ss.flow.Target) {
		ss.handOff(gate.Link{})
		return
	}
	ss.refuse(err)
}

// Tunnel handles a connection whose CONNECT has been admitted and answered. link is
// zero if it was not dialled, because the host is inspected.
func (s *Server) Tunnel(c *gate.Client, early []byte, f *gate.Flow, link gate.Link) {
	if ss := s.newSession(c, f, early); link.Conn == nil {
		ss.intercept()
	} else {
		ss.tunnel(link)
	}
}

// tunnel lets the server speak at once, and the client once its opening has passed.
func (ss *session) tunnel(link gate.Link) {
	f, client, upstream := ss.flow, ss.client, link.Conn
	if err := f.Opaque(); err != nil {
		splice.Reset(upstream)
		ss.refuse(err)
		return
	}
	stop := context.AfterFunc(f.Context(), func() {
		splice.Reset(client)
		splice.Reset(upstream)
	})
	pair := splice.Start(client, upstream, &f.Bytes)

	sent, err := ss.screen(upstream)
	if err != nil || ss.isHTTP() {
		stop()
		if untouched := pair.Detach(); err != nil || !untouched || sent > 0 {
			splice.Reset(upstream)
			link = gate.Link{}
		}
		switch {
		case err == nil:
			ss.handOff(link)
		case ss.inspected() && sent == 0 && f.Bytes.Down.Load() == 0 && f.Context().Err() == nil:
			f.Readable() // the opening has named an inspected host
			ss.intercept()
		default:
			ss.refuse(err)
		}
		return
	}
	first, filter := ss.in.buf[sent:], io.Reader(nil)
	if ss.named && ss.in.Protocol == sniff.H2C {
		first, filter = nil, filterH2C(f.Target, io.MultiReader(bytes.NewReader(ss.in.buf), client))
		_, _ = io.CopyN(io.Discard, filter, int64(sent)) // an error comes again
	}
	pair.Release(first, filter, func(err error) {
		stop()
		if errors.Is(err, sniff.ErrBadH2C) {
			err = gate.Forbid(f.Target, gate.ReasonProtocol, "its HTTP/2 request is malformed or names no host", "")
		}
		f.End(err)
	})
}

func filterH2C(t allowlist.Target, r io.Reader) io.Reader {
	return sniff.FilterH2C(r, func(authority string) error { return gate.CheckName(t, "Host", authority) })
}

// screen reads until the client's opening is settled, and checks it. It returns
// how much of the opening it has forwarded already.
//
// A raw protocol can send a few letters and wait for a reply, and those letters
// could also begin a request line. After a pause they are forwarded, but the
// screening goes on, so the part that would carry a name is still held back.
func (ss *session) screen(upstream io.Writer) (sent int, err error) {
	in := &ss.in
	for in.Certainty != sniff.Settled {
		switch {
		case ss.strict():
			in.awaitSettled()
		case sent == len(in.buf):
			if in.read(time.Time{}) {
				continue // what arrived has not had its time yet
			}
		case sent == 0 || in.Certainty == sniff.Partial: // only the first letters wait for a pause
			in.await(0)
		default:
			in.paused = true
		}
		long, ended := errors.Is(in.err, errTooLong), errors.Is(in.err, io.EOF)
		switch {
		case in.Certainty == sniff.Settled:
		case ss.strict() && len(in.buf) > 0,
			ss.named && (in.Certainty == sniff.Partial || long && in.mayHideName()):
			return sent, ss.incomplete()
		case ss.named && ended && in.endsRequestLine():
			return sent, gate.BadRequest("the request was unfinished", "")
		case ended || long && !ss.named:
			in.Result = sniff.Result{Protocol: sniff.Raw, Certainty: sniff.Settled}
			if ss.strict() {
				return sent, nil // nothing but the end of the stream
			}
		case in.err != nil && !long || ss.strict():
			return sent, ss.incomplete()
		case in.paused || long:
			n, err := upstream.Write(in.buf[sent:])
			if ss.flow.Bytes.Up.Add(int64(n)); err != nil {
				return sent, err
			}
			if long {
				in.shorten()
			}
			sent = len(in.buf)
		}
	}
	return sent, ss.check()
}

func (ss *session) isHTTP() bool {
	return ss.named && ss.in.Certainty == sniff.Settled && ss.in.Protocol == sniff.HTTP && ss.flow.Target.Port != 443
}

func (ss *session) handOff(spare gate.Link) {
	h := Handoff{Client: ss.client, Early: ss.in.buf, Target: ss.flow.Target, Once: ss.flow.AllowedOnce(), Spare: spare}
	ss.flow.Drop()
	ss.server.HTTP(h)
}

// gone reports whether a held client has given up. A raw client that has said
// something may half-close and still await the reply; no other can.
func (ss *session) gone() bool {
	state := splice.Probe(ss.client)
	spoke := len(ss.in.buf) > 0 && (ss.in.Protocol == sniff.Raw || ss.in.Certainty < sniff.Partial)
	return state == splice.Dead || state == splice.HalfClosed && !spoke
}
