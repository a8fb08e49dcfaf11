package web

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"sallyport/internal/allowlist"
	"sallyport/internal/egress/gate"
	"sallyport/internal/egress/stream"
	"sallyport/internal/record"
	"sallyport/internal/splice"
)

// session is one client connection, as net/http sees it. It has upstream
// connections of its own, which end with it, so no client can disturb another's
// and authentication that is tied to a connection works.
type session struct {
	net.Conn
	server *Server
	client *gate.Client
	early  []byte
	broken atomic.Bool // a read failed, as opposed to ending

	// A pinned session came for target, and may ask for nothing else.
	pinned bool
	target allowlist.Target
	once   atomic.Bool

	tls *tls.Conn // set if the client's TLS ends here
	// multiplexed is set for HTTP/2, whose requests run at once and leave head, served and unserved alone.
	multiplexed bool
	// life ends with the client's connection, and is set only if that is multiplexed.
	life context.Context
	die  context.CancelFunc

	head     tap  // of the next request
	served   bool // a handler has run
	unserved bool // bytes have arrived that no handler has seen

	mu        sync.Mutex
	transport *http.Transport
	roots     *x509.CertPool // that transport verifies with
	spare     gate.Link
}

func (ss *session) Read(p []byte) (int, error) {
	if len(ss.early) > 0 {
		n := copy(p, ss.early)
		ss.head.note(p[:n])
		if ss.early = ss.early[n:]; len(ss.early) == 0 {
			ss.early = nil
		}
		return n, nil
	}
	n, err := ss.Conn.Read(p)
	ss.head.note(p[:n])
	if err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, os.ErrDeadlineExceeded) {
		ss.broken.Store(true)
	}
	return n, err
}

func (ss *session) CloseWrite() error { return ss.end().CloseWrite() }

func (ss *session) Close() error {
	ss.closeNotify()
	splice.Close(ss.client)
	return nil
}

// changed follows net/http's state, on the connection's own goroutine.
func (ss *session) changed(state http.ConnState) {
	switch state {
	case http.StateNew, http.StateIdle:
		ss.head.start()
	case http.StateActive:
		ss.unserved = true
	case http.StateClosed:
		if g := ss.server.gate; ss.client.Over != nil && !ss.served {
			g.Begin(record.Connection, ss.target).End(ss.client.Over)
		} else if ss.unserved || len(bytes.TrimSpace(ss.head.stop())) > 0 { // net/http refused it by itself
			g.Begin(record.Request, ss.target).End(gate.BadRequest("the request was malformed, unfinished or too large", ""))
		}
		ss.release()
	case http.StateHijacked:
		ss.release()
	}
}

func (ss *session) release() {
	ss.server.mu.Lock()
	delete(ss.server.sessions, ss)
	ss.server.mu.Unlock()
	if ss.closeIdle(); ss.multiplexed {
		ss.die()
	}
}

// hijack takes the connection from net/http, with whatever was read past the request.
func (ss *session) hijack(w http.ResponseWriter) ([]byte, error) {
	_, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return nil, err
	}
	unread, _ := buffered.Peek(buffered.Reader.Buffered())
	return append(append([]byte(nil), unread...), ss.early...), nil
}

func (ss *session) closeIdle() {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	if ss.transport != nil {
		ss.transport.CloseIdleConnections()
	}
	if ss.spare.Conn != nil {
		splice.Close(ss.spare.Conn)
		ss.spare = gate.Link{}
	}
}

// upstream returns the session's transport. It follows no proxy variable and no
// redirect, decompresses nothing, and dials only through the request's flow.
func (ss *session) upstream() *http.Transport {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	if roots := ss.server.gate.Upstream().Roots; ss.transport == nil || roots != ss.roots {
		if ss.transport != nil {
			ss.transport.CloseIdleConnections()
		}
		ss.roots, ss.transport = roots, &http.Transport{
			DialContext:            ss.dial,
			TLSClientConfig:        &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12},
			TLSHandshakeTimeout:    stream.HandshakeTimeout,
			DisableCompression:     true,
			MaxIdleConns:           4,
			MaxIdleConnsPerHost:    1,
			IdleConnTimeout:        90 * time.Second,
			MaxResponseHeaderBytes: 2 * MaxHeader,
		}
		if ss.multiplexed { // an HTTP/1 client keeps to HTTP/1, which alone can switch protocols
			ss.transport.ForceAttemptHTTP2, ss.transport.MaxIdleConns, ss.transport.MaxIdleConnsPerHost = true, 16, 16
			ss.transport.HTTP2 = &http.HTTP2Config{MaxReceiveBufferPerStream: streamWindow}
		}
	}
	return ss.transport
}

// dial ignores the address that net/http derived from the URL.
func (ss *session) dial(ctx context.Context, _, _ string) (net.Conn, error) {
	x := ctx.Value(exchangeKey{}).(*exchange)
	ss.mu.Lock()
	link := ss.spare
	ss.spare = gate.Link{}
	ss.mu.Unlock()

	var err error
	switch {
	case x.via != nil:
		if link.Conn != nil {
			splice.Close(link.Conn)
		}
		link, err = x.flow.DialParent(x.via)
	case link.Conn == nil:
		link, err = x.flow.Dial()
	}
	if err != nil {
		return nil, err
	}
	c := &upstreamConn{Link: link}
	if c.count.Store(&x.flow.Bytes); ss.multiplexed {
		c.count.Store(new(splice.Counters)) // its streams count for themselves
		// The transport would keep it, counted by no limit, if its streams end after the client does.
		c.unwatch = context.AfterFunc(ss.life, func() { splice.Close(link.Conn) })
	}
	return c, nil
}

// upstreamConn counts its bytes towards the request that is using it.
type upstreamConn struct {
	gate.Link
	count   atomic.Pointer[splice.Counters]
	head    tap         // of the next reply
	unwatch func() bool // nil unless the session is multiplexed
}

func (c *upstreamConn) Read(p []byte) (int, error) {
	n, err := c.Link.Read(p)
	c.head.note(p[:n])
	c.count.Load().Down.Add(int64(n))
	return n, err
}

func (c *upstreamConn) Write(p []byte) (int, error) {
	// Counted first: the reply, and with it the record, can overtake Write's return.
	up := &c.count.Load().Up
	up.Add(int64(len(p)))
	n, err := c.Link.Write(p)
	up.Add(int64(n - len(p)))
	return n, err
}

func (c *upstreamConn) Close() error {
	if c.unwatch != nil {
		c.unwatch()
	}
	splice.Close(c.Conn)
	return nil
}
