// Package web serves HTTP/1: the explicit proxy's requests, and connections to a
// name that turn out to speak HTTP. For an inspected host it also ends the client's
// TLS, and serves HTTP/1 or HTTP/2 inside. Every request is a flow of its own.
package web

import (
	"context"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/elazarl/goproxy"

	"sallyport/internal/egress/gate"
	"sallyport/internal/egress/stream"
	"sallyport/internal/egress/vault"
)

const (
	// MaxHeader bounds the head of a request, and of a response.
	MaxHeader = 128 << 10
	// idleTimeout closes a connection between requests, never during one.
	idleTimeout = 15 * time.Minute
)

// Server serves the connections that it is handed.
type Server struct {
	gate    *gate.Gate
	streams *stream.Server
	chain   *goproxy.ProxyHttpServer
	http    *http.Server
	queue   *queue
	vault   atomic.Pointer[vault.Vault]

	http2       *http.Server
	queue2      *queue
	streamCount atomic.Int64

	mu       sync.Mutex
	sessions map[*session]struct{}
}

type sessionKey struct{}

// NewServer returns a running server. It gives tunnels to streams.
func NewServer(g *gate.Gate, streams *stream.Server) *Server {
	s := &Server{gate: g, streams: streams, chain: newChain(), queue: newQueue(), queue2: newQueue(), sessions: map[*session]struct{}{}}
	s.http = s.newHTTPServer(func(c net.Conn, state http.ConnState) { c.(*session).changed(state) })
	s.http2 = s.newHTTP2Server()
	go s.http.Serve(s.queue)   //nolint:errcheck // it fails only when closed
	go s.http2.Serve(s.queue2) //nolint:errcheck // likewise
	return s
}

func (s *Server) newHTTPServer(changed func(net.Conn, http.ConnState)) *http.Server {
	return &http.Server{
		Handler:                      http.HandlerFunc(s.serveHTTP),
		ReadHeaderTimeout:            s.streams.Handshake,
		IdleTimeout:                  idleTimeout,
		MaxHeaderBytes:               MaxHeader,
		DisableGeneralOptionsHandler: true,
		ConnContext: func(ctx context.Context, c net.Conn) context.Context {
			return context.WithValue(ctx, sessionKey{}, c)
		},
		ConnState: changed,
	}
}

// SetVault changes the secrets. The next change of policy cuts the requests that v
// would not have let through.
func (s *Server) SetVault(v *vault.Vault) { s.vault.Store(v) }

// Vault returns the secrets in force.
func (s *Server) Vault() *vault.Vault { return s.vault.Load() }

// newChain builds goproxy without its constructor, whose defaults allow every
// request and follow proxy variables. It has no transport and never sees a
// CONNECT, so it cannot dial by itself.
func newChain() *goproxy.ProxyHttpServer {
	chain := &goproxy.ProxyHttpServer{Logger: log.New(io.Discard, "", 0), KeepHeader: true, KeepDestinationHeaders: true}
	chain.OnRequest().DoFunc(func(r *http.Request, ctx *goproxy.ProxyCtx) (*http.Request, *http.Response) {
		x := r.Context().Value(exchangeKey{}).(*exchange)
		ctx.RoundTripper = goproxy.RoundTripperFunc(func(r *http.Request, _ *goproxy.ProxyCtx) (*http.Response, error) {
			return x.roundTrip(r), nil
		})
		return r, x.admit()
	})
	return chain
}

// ServeExplicit takes over a connection to the explicit proxy.
func (s *Server) ServeExplicit(c *gate.Client) { s.serve(&session{client: c}) }

// ServePinned takes over a connection whose requests must all be for one target.
func (s *Server) ServePinned(h stream.Handoff) {
	ss := &session{client: h.Client, early: h.Early, pinned: true, target: h.Target, spare: h.Spare}
	ss.once.Store(h.Once)
	if h.Certificate != nil {
		s.secure(ss, h.Certificate)
	} else {
		s.serve(ss)
	}
}

func (s *Server) serve(ss *session) {
	ss.server, ss.Conn = s, ss.client
	queue := s.queue
	if ss.tls != nil {
		ss.Conn = ss.tls
	}
	if ss.multiplexed {
		queue = s.queue2
		ss.life, ss.die = context.WithCancel(context.Background())
	}
	s.mu.Lock()
	s.sessions[ss] = struct{}{}
	s.mu.Unlock()
	if ss.client.Over != nil { // it must not keep its place for long
		time.AfterFunc(time.Second, func() { _ = ss.client.Close() })
	}
	if !queue.push(ss) {
		_ = ss.Close()
		ss.release()
	}
}

// CloseIdle closes the upstream connections that no request is using. Call it
// when the policy or the way upstream has changed.
func (s *Server) CloseIdle() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for ss := range s.sessions {
		ss.closeIdle()
	}
}

// Close closes every connection that has not become a tunnel.
func (s *Server) Close() error {
	return errors.Join(s.queue.Close(), s.queue2.Close(), s.http.Close(), s.http2.Close())
}

// queue is a listener for connections that were accepted elsewhere.
type queue struct {
	conns  chan net.Conn
	closed chan struct{}
	once   sync.Once
}

func newQueue() *queue { return &queue{conns: make(chan net.Conn), closed: make(chan struct{})} }

func (q *queue) push(c net.Conn) bool {
	select {
	case q.conns <- c:
		return true
	case <-q.closed:
		return false
	}
}

func (q *queue) Accept() (net.Conn, error) {
	select {
	case c := <-q.conns:
		return c, nil
	case <-q.closed:
		return nil, net.ErrClosed
	}
}

func (q *queue) Close() error {
	q.once.Do(func() { close(q.closed) })
	return nil
}

func (*queue) Addr() net.Addr { return &net.TCPAddr{} }
