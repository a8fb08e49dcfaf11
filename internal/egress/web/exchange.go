package web

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"strings"
	"sync"
	"time"

	"sallyport/internal/allowlist"
	"sallyport/internal/egress/dial"
	"sallyport/internal/egress/gate"
	"sallyport/internal/egress/vault"
	"sallyport/internal/record"
	"sallyport/internal/splice"
)

const (
	// explainTime is how long a cut request has to be told why, before its reset.
	explainTime = 100 * time.Millisecond
	// lingerTime is how long a client may go on sending a body that has been answered.
	lingerTime   = 2 * time.Second
	deadInterval = 2 * time.Second
)

type exchangeKey struct{}

// exchange is one request and its response.
type exchange struct {
	session *session
	flow    *gate.Flow
	w       http.ResponseWriter
	client  context.Context // ends when the client stops sending
	head    []byte          // the request's, as far as it was seen
	path    string          // as the client spelled it
	via     *gate.Upstream  // set if the request is addressed to its parent
	interim *interim
	upload  *upload // nil if the request has no body

	sent      vault.Request     // as the client sent it
	request   allowlist.Request // likewise
	secrets   *vault.Vault      // that plan was made from
	plan      *vault.Plan       // nil unless the host has secrets
	inspected bool

	err       error          // why it did not end well
	truncated bool           // the client has part of a response
	unread    bool           // the reply began before the request's body ended
	switched  *http.Response // a 101, which goproxy must not write

	mu      sync.Mutex
	conn    *upstreamConn
	written bool // the whole request has gone upstream
	ended   bool // the client has half-closed
}

// serve answers r, whose context is the flow's, and ends the flow.
func (x *exchange) serve(r *http.Request) {
	// A cut must also end a write to a client that is not reading, and a read of
	// a body that it is not sending.
	stopCut := context.AfterFunc(x.flow.Context(), func() {
		time.AfterFunc(explainTime, func() { splice.Reset(x.session.client) })
	})
	stopWatch := context.AfterFunc(x.client, x.clientEnded)
	_ = http.NewResponseController(x.w).EnableFullDuplex() // HTTP/1 always can
	x.forward(r)
	stopWatch()

	if x.switched != nil {
		x.err = x.switchProtocols()
	}
	stopCut()
	x.flow.End(x.err)
	if x.truncated {
		splice.Abort(x.session.client)
		panic(http.ErrAbortHandler) // keeps net/http from writing the body's end
	}
	if x.unread { // net/http would wait for the rest for ever
		time.AfterFunc(lingerTime, func() { _ = x.session.client.SetReadDeadline(time.Now()) })
	}
}

// forward runs r through goproxy's handler chain.
func (x *exchange) forward(r *http.Request) {
	x.interim = newInterim(x.w, r)
	if r.ContentLength != 0 {
		x.upload = &upload{body: r.Body, interim: x.interim}
		if x.session.multiplexed {
			x.upload.stream = r.Body
		}
	}
	if r.URL = outboundURL(r, x.flow.Target); x.session.tls != nil {
		r.URL.Scheme = "https"
	}
	x.declare(r)
	x.session.server.chain.ServeHTTP(replyWriter{x.w, x}, r)
}

// admit returns the reply to a request that may not go on, or else nil.
func (x *exchange) admit() *http.Response {
	ss := x.session
	if err := x.flow.Admit(func() bool { return splice.Probe(ss.client) != splice.Alive }); err != nil {
		return x.fail(err)
	}
	if ss.pinned && x.flow.AllowedOnce() {
		ss.once.Store(true)
	}
	return nil
}

// roundTrip returns the origin's reply, or one that says why there is none.
func (x *exchange) roundTrip(r *http.Request) *http.Response {
	upgrade := upgradeTo(r.Header)
	out := r.WithContext(httptrace.WithClientTrace(r.Context(), &httptrace.ClientTrace{
		GotConn: x.gotConn,
		Got1xxResponse: func(status int, header textproto.MIMEHeader) error {
			x.plan.Header(http.Header(header))
			return x.interim.pass(status, header)
		},
		WroteRequest: func(httptrace.WroteRequestInfo) { x.passEnd(&x.written) },
	}))
	out.RequestURI, out.Header = "", outboundHeader(r.Header, upgrade)
	if out.Body = http.NoBody; x.upload != nil {
		out.Body = x.upload
	}
	if out.Host == "" || !gate.IsASCII(out.Host) {
		out.Host = x.authority()
	}
	if x.session.multiplexed {
		x.flow.Bytes.Up.Add(int64(len(r.RequestURI)))
		out.Body = meter(&x.flow.Bytes.Up, out.Header, out.Body)
	}
	if err := x.inspect(out); err != nil {
		return x.fail(err)
	}
	respell(out.Header, x.head)
	// Chosen only now, since the settings may have changed while the request was held.
	if u := x.session.server.gate.Upstream(); u.Parent.Carries(x.flow.Target) && r.URL.Scheme != "https" && upgrade == "" {
		x.via, out.URL = u, parentURL(r.URL, x.path)
		u.Parent.Authorize(out.Header)
	}

	resp, err := x.session.upstream().RoundTrip(out)
	x.interim.end()
	if bad, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		err = gate.BadCertificate(bad)
	}
	if err != nil {
		return x.fail(err)
	}
	_, writable := resp.Body.(splice.Conn)
	switch {
	case x.via != nil && resp.StatusCode == http.StatusProxyAuthRequired:
		_ = resp.Body.Close()
		return x.fail(gate.ParentFailed(x.flow.Target, &dial.StatusError{Status: resp.StatusCode}))
	case resp.StatusCode == http.StatusSwitchingProtocols && upgrade != "" && writable:
		x.plan.Header(resp.Header)
		respell(resp.Header, x.conn.head.stop())
		x.switched = resp
		resp = &http.Response{StatusCode: resp.StatusCode, Body: http.NoBody}
	case resp.StatusCode < http.StatusOK:
		_ = resp.Body.Close()
		return x.fail(errors.New("a switch of protocols that nobody asked for"))
	default:
		if x.session.multiplexed {
			resp.Body = meter(&x.flow.Bytes.Down, resp.Header, resp.Body)
		}
		if err := x.plan.Reply(resp); err != nil {
			_ = resp.Body.Close()
			return x.fail(err)
		}
		if prepareReply(resp.Header); x.inspected {
			delete(resp.Header, "Alt-Svc") // it would lead the client to QUIC, or to another name
		}
		respell(resp.Header, x.conn.head.stop())
		x.closeIfUnread(resp.Header)
		resp.Body = &replyBody{ReadCloser: resp.Body, x: x, sized: resp.ContentLength >= 0}
	}
	x.flow.Note(func(rec *record.Record) { rec.Status = resp.StatusCode })
	return resp
}

// gotConn runs before the request is written. The connection may be an old one,
// so its address is checked against today's policy.
func (x *exchange) gotConn(info httptrace.GotConnInfo) {
	raw := info.Conn
	if secured, ok := raw.(*tls.Conn); ok {
		raw = secured.NetConn()
	}
	conn := raw.(*upstreamConn)
	if !x.session.multiplexed {
		conn.count.Store(&x.flow.Bytes)
	}
	if raw == info.Conn { // there are no spellings to be seen in TLS
		conn.head.start()
	}
	if x.flow.Use(conn.Addr) != nil {
		_ = conn.Close()
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	x.conn, x.written = conn, false
}

func (x *exchange) fail(err error) *http.Response {
	refusal := x.flow.Explain(err)
	x.err = refusal
	x.flow.Note(func(rec *record.Record) { rec.Status = refusal.Status })
	header, body := refusal.Reply()
	if x.closeIfUnread(header); x.flow.Context().Err() != nil && !x.session.multiplexed {
		header.Set("Connection", "close")
	}
	return &http.Response{StatusCode: refusal.Status, Header: header, Body: io.NopCloser(strings.NewReader(body))}
}

// closeIfUnread makes a reply that overtakes its request's body the last on the
// connection, so that the rest of that body is never read as a request.
func (x *exchange) closeIfUnread(reply http.Header) {
	if x.unread = !x.session.multiplexed && x.upload != nil && !x.upload.complete.Load(); x.unread {
		reply.Set("Connection", "close")
	}
}

// clientEnded runs when the client stops sending. It may have half-closed and be
// waiting for the reply, so only a reset, now or later, abandons the request.
func (x *exchange) clientEnded() {
	if !x.session.broken.Load() {
		x.passEnd(&x.ended)
	}
	tick := time.NewTicker(deadInterval)
	defer tick.Stop()
	for !x.session.broken.Load() && splice.Probe(x.session.client) != splice.Dead {
		select {
		case <-x.flow.Context().Done():
			return
		case <-tick.C:
		}
	}
	x.flow.Abandon()
}

// passEnd sets one of the two conditions for passing a half-close on to the origin.
func (x *exchange) passEnd(condition *bool) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if *condition = true; x.written && x.ended {
		conn := x.conn
		// net/http reports a request as written just before its last flush.
		time.AfterFunc(explainTime, func() { _ = conn.CloseWrite() })
	}
}

// switchProtocols passes on the origin's 101, and relays raw bytes until both ends are done.
func (x *exchange) switchProtocols() error {
	resp, client := x.switched, x.session.end()
	upstream := switchedConn{resp.Body.(splice.Conn), x.plan.Messages(resp.Body), x.conn.Conn}
	stop := context.AfterFunc(x.flow.Context(), func() { splice.Reset(upstream) })
	defer stop()

	early, err := x.session.hijack(x.w)
	if err == nil {
		var head strings.Builder
		head.WriteString("HTTP/1.1 101 Switching Protocols\r\n")
		_ = resp.Header.Write(&head)
		_, err = io.WriteString(client, head.String()+"\r\n")
	}
	if err != nil {
		splice.Reset(client)
		splice.Reset(upstream)
		return gate.ErrClientGone
	}
	done := make(chan error, 1)
	// The upstream connection does the counting.
	splice.Start(client, upstream, new(splice.Counters)).Release(early, nil, func(err error) { done <- err })
	return <-done
}

// switchedConn moves bytes through net/http, which may have read some already,
// but ends as its socket does, so that a reset is passed on as one.
type switchedConn struct {
	splice.Conn
	in     io.Reader // Conn, or what is left of it after scrubbing
	socket dial.Conn
}

func (c switchedConn) Read(p []byte) (int, error)    { return c.in.Read(p) }
func (c switchedConn) Close() error                  { return c.socket.Close() }
func (c switchedConn) SetDeadline(t time.Time) error { return c.socket.SetDeadline(t) }

func (c switchedConn) SetLinger(sec int) error {
	if l, ok := c.socket.(interface{ SetLinger(int) error }); ok {
		return l.SetLinger(sec)
	}
	return nil
}
