package web

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net/http"
	"net/http/httptrace"
	"strings"
	"sync"
	"time"

	"sallyport/internal/egress/dial"
	"sallyport/internal/egress/gate"
	"sallyport/internal/egress/relay"
	"sallyport/internal/record"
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

	err       error          // why it did not end well
	truncated bool           // the client has part of a response
	unread    bool           // the reply began before the request's body ended
	switched  *http.Response // a 101, which goproxy must not write

	mu      sync.Mutex
	conn    *upstreamConn
	written bool // the whole request has gone upstream
	ended   bool // the client has half-closed
}

// serve runs r, whose context is the flow's, through goproxy's handler chain,
// and ends the flow.
func (x *exchange) serve(r *http.Request) {
	// A cut must also end a write to a client that is not reading, and a read of
	// a body that it is not sending.
	stopCut := context.AfterFunc(x.flow.Context(), func() {
		time.AfterFunc(explainTime, func() { relay.Reset(x.session.client) })
	})
	stopWatch := context.AfterFunc(x.client, x.clientEnded)
	_ = http.NewResponseController(x.w).EnableFullDuplex() // HTTP/1 always can

	x.interim = newInterim(x.w, r)
	if r.ContentLength != 0 {
		x.upload = &upload{body: r.Body, interim: x.interim}
	}
	r.URL = outboundURL(r, x.flow.Target)
	x.session.server.chain.ServeHTTP(replyWriter{x.w, x}, r)
	stopWatch()

	if x.switched != nil {
		x.err = x.switchProtocols()
	}
	stopCut()
	x.flow.End(x.err)
	if x.truncated {
		relay.Abort(x.session.client)
		panic(http.ErrAbortHandler) // keeps net/http from writing the body's end
	}
	if x.unread { // net/http would wait for the rest for ever
		time.AfterFunc(lingerTime, func() { _ = x.session.client.SetReadDeadline(time.Now()) })
	}
}

// admit returns the reply to a request that may not go on, or else nil.
func (x *exchange) admit() *http.Response {
	ss := x.session
	if err := x.flow.Admit(func() bool { return relay.Probe(ss.client) != relay.Alive }); err != nil {
		return x.fail(err)
	}
	ss.once = ss.pinned && x.flow.AllowedOnce()
	return nil
}

// roundTrip returns the origin's reply, or one that says why there is none.
func (x *exchange) roundTrip(r *http.Request) *http.Response {
	upgrade := upgradeTo(r.Header)
	out := r.WithContext(httptrace.WithClientTrace(r.Context(), &httptrace.ClientTrace{
		GotConn:        x.gotConn,
		Got1xxResponse: x.interim.pass,
		WroteRequest:   func(httptrace.WroteRequestInfo) { x.passEnd(&x.written) },
	}))
	out.RequestURI, out.Header = "", outboundHeader(r.Header, upgrade)
	respell(out.Header, x.head)
	if x.upload != nil {
		out.Body = x.upload
	}
	if out.Host == "" || !gate.IsASCII(out.Host) {
		out.Host = strings.TrimSuffix(x.flow.Target.String(), ":80")
	}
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
	_, writable := resp.Body.(relay.Conn)
	switch {
	case x.via != nil && resp.StatusCode == http.StatusProxyAuthRequired:
		_ = resp.Body.Close()
		return x.fail(gate.ParentFailed(x.flow.Target, &dial.StatusError{Status: resp.StatusCode}))
	case resp.StatusCode == http.StatusSwitchingProtocols && upgrade != "" && writable:
		respell(resp.Header, x.conn.head.stop())
		x.switched = resp
		resp = &http.Response{StatusCode: resp.StatusCode, Body: http.NoBody}
	case resp.StatusCode < http.StatusOK:
		_ = resp.Body.Close()
		return x.fail(errors.New("a switch of protocols that nobody asked for"))
	default:
		prepareReply(resp.Header)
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
	conn.count.Store(&x.flow.Bytes)
	conn.head.start()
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
	if x.closeIfUnread(header); x.flow.Context().Err() != nil {
		header.Set("Connection", "close")
	}
	return &http.Response{StatusCode: refusal.Status, Header: header, Body: io.NopCloser(strings.NewReader(body))}
}

// closeIfUnread makes a reply that overtakes its request's body the last on the
// connection, so that the rest of that body is never read as a request.
func (x *exchange) closeIfUnread(reply http.Header) {
	if x.unread = x.upload != nil && !x.upload.complete.Load(); x.unread {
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
	for !x.session.broken.Load() && relay.Probe(x.session.client) != relay.Dead {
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
	resp, client := x.switched, x.session.client
	upstream := switchedConn{resp.Body.(relay.Conn), x.conn.Conn}
	stop := context.AfterFunc(x.flow.Context(), func() { relay.Reset(upstream) })
	defer stop()

	early, err := x.session.hijack(x.w)
	if err == nil {
		var head strings.Builder
		head.WriteString("HTTP/1.1 101 Switching Protocols\r\n")
		_ = resp.Header.Write(&head)
		_, err = io.WriteString(client, head.String()+"\r\n")
	}
	if err != nil {
		relay.Reset(client)
		relay.Reset(upstream)
		return gate.ErrClientGone
	}
	done := make(chan error, 1)
	// The upstream connection does the counting.
	relay.Start(client, upstream, new(relay.Counters)).Release(early, nil, func(err error) { done <- err })
	return <-done
}

// switchedConn moves bytes through net/http, which may have read some already,
// but ends as its socket does, so that a reset is passed on as one.
type switchedConn struct {
	relay.Conn
	socket dial.Conn
}

func (c switchedConn) Close() error                  { return c.socket.Close() }
func (c switchedConn) SetDeadline(t time.Time) error { return c.socket.SetDeadline(t) }

func (c switchedConn) SetLinger(sec int) error {
	if l, ok := c.socket.(interface{ SetLinger(int) error }); ok {
		return l.SetLinger(sec)
	}
	return nil
}
