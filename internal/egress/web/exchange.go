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
	explainTime  = 100 * time.Millisecond
	deadInterval = 2 * time.Second
)

type exchangeKey struct{}

// exchange is one request and its response.
type exchange struct {
	session *session
	flow    *gate.Flow
	w       http.ResponseWriter
	client  context.Context // ends when the client stops sending
	parent  *dial.Parent    // set if the request is addressed to one

	err       error          // why it did not end well
	truncated bool           // the client has part of a response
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

	if u := x.session.server.gate.Upstream(); u != nil && u.Parent.Carries(x.flow.Target) &&
		r.URL.Scheme != "https" && upgradeTo(r.Header) == "" {
		x.parent = u.Parent
	}
	r.URL = outboundURL(r, x.flow.Target, x.parent != nil)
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
}

// admit returns the reply to a request that may not go on, or else nil.
func (x *exchange) admit(r *http.Request) *http.Response {
	ss := x.session
	if err := x.flow.Admit(func() bool { return relay.Probe(ss.client) != relay.Alive }); err != nil {
		return x.fail(r, err)
	}
	ss.once = ss.pinned && x.flow.AllowedOnce()
	return nil
}

// roundTrip returns the origin's reply, or one that says why there is none.
func (x *exchange) roundTrip(r *http.Request) *http.Response {
	upgrade := upgradeTo(r.Header)
	out := r.WithContext(httptrace.WithClientTrace(r.Context(), &httptrace.ClientTrace{
		GotConn:      x.gotConn,
		WroteRequest: func(httptrace.WroteRequestInfo) { x.passEnd(&x.written) },
	}))
	out.RequestURI, out.Header = "", outboundHeader(r.Header, upgrade)
	if out.Host == "" {
		out.Host = strings.TrimSuffix(x.flow.Target.String(), ":80")
	}
	if x.parent != nil {
		x.parent.Authorize(out.Header)
	}

	resp, err := x.session.upstream().RoundTrip(out)
	if bad, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		err = gate.BadCertificate(bad)
	}
	if err != nil {
		return x.fail(r, err)
	}
	_, writable := resp.Body.(relay.Conn)
	switch {
	case x.parent != nil && resp.StatusCode == http.StatusProxyAuthRequired:
		_ = resp.Body.Close()
		return x.fail(r, gate.ParentFailed(x.flow.Target, &dial.StatusError{Status: resp.StatusCode}))
	case resp.StatusCode == http.StatusSwitchingProtocols && upgrade != "" && writable:
		x.switched = resp
		resp = &http.Response{StatusCode: resp.StatusCode, Body: http.NoBody}
	case resp.StatusCode < http.StatusOK:
		_ = resp.Body.Close()
		return x.fail(r, errors.New("a switch of protocols that nobody asked for"))
	default:
		prepareReply(resp.Header)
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
	if x.flow.Use(conn.Addr) != nil {
		_ = conn.Close()
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	x.conn, x.written = conn, false
}

func (x *exchange) fail(r *http.Request, err error) *http.Response {
	refusal := x.flow.Explain(err)
	x.err = refusal
	x.flow.Note(func(rec *record.Record) { rec.Status = refusal.Status })
	header, body := refusal.Reply()
	if r.ContentLength != 0 || x.flow.Context().Err() != nil {
		header.Set("Connection", "close")
	}
	return &http.Response{StatusCode: refusal.Status, Header: header, Body: io.NopCloser(strings.NewReader(body))}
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
	upstream := resp.Body.(relay.Conn)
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
