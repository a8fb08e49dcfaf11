package web

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"time"

	"sallyport/internal/egress/gate"
	"sallyport/internal/egress/sniff"
	"sallyport/internal/record"
	"sallyport/internal/splice"
)

const (
	// maxStreams bounds the requests on one HTTP/2 connection, and maxAllStreams
	// those on all of them. Each may cost a connection upstream.
	maxStreams    = 100
	maxAllStreams = 4096
	// streamWindow is how much of an HTTP/2 reply may wait here for a slow client.
	// With net/http's 4 MiB, one connection's streams could fill a sidecar's memory.
	streamWindow = 1 << 20
)

// newHTTP2Server serves sessions that have chosen HTTP/2. They come decrypted, so
// to net/http they are HTTP/2 without TLS.
func (s *Server) newHTTP2Server() *http.Server {
	h2 := s.newHTTPServer(func(c net.Conn, state http.ConnState) {
		if state == http.StateClosed {
			c.(*session).release()
		}
	})
	h2.Protocols = new(http.Protocols)
	h2.Protocols.SetUnencryptedHTTP2(true)
	h2.HTTP2 = &http.HTTP2Config{MaxConcurrentStreams: maxStreams, MaxReadFrameSize: 64 << 10}
	h2.ErrorLog = log.New(io.Discard, "", 0) // it would quote the client's frames
	return h2
}

// secure answers the session's TLS hello with leaf, and serves what is inside.
func (s *Server) secure(ss *session, leaf *tls.Certificate) {
	conn := tls.Server(&replayed{Client: ss.client, early: ss.early}, &tls.Config{
		Certificates: []tls.Certificate{*leaf}, MinVersion: tls.VersionTLS12,
		NextProtos: []string{"h2", "http/1.1"}, SessionTicketsDisabled: true,
	})
	ss.early = nil
	f := s.gate.Begin(record.Connection, ss.target)
	if f.Note(func(r *record.Record) { r.Protocol = string(sniff.TLS) }); ss.once.Load() {
		f.InheritOnce()
	}
	ctx, cancel := context.WithTimeout(f.Context(), s.streams.Handshake)
	defer cancel()
	if err := conn.HandshakeContext(ctx); err != nil {
		splice.Close(ss.client)
		f.End(f.Unasked(gate.Distrusted(err)))
		return
	}
	f.Drop()
	ss.tls, ss.multiplexed = conn, conn.ConnectionState().NegotiatedProtocol == "h2"
	s.serve(ss)
}

// replayed is a client whose first bytes have been read already.
type replayed struct {
	*gate.Client
	early []byte
}

func (c *replayed) Read(p []byte) (int, error) {
	if len(c.early) == 0 {
		c.early = nil
		return c.Client.Read(p)
	}
	n := copy(p, c.early)
	c.early = c.early[n:]
	return n, nil
}

// securedConn is a client's TLS connection as one end of a relay. It closes as its
// socket does: crypto/tls would send a close_notify first, after which a cut stream
// would look complete.
type securedConn struct {
	net.Conn // hides the other methods of tls
	tls      *tls.Conn
	socket   *gate.Client
}

func (c securedConn) Close() error            { return c.socket.Close() }
func (c securedConn) SetLinger(sec int) error { return c.socket.SetLinger(sec) }

func (c securedConn) CloseWrite() error {
	return errors.Join(c.tls.CloseWrite(), c.socket.CloseWrite())
}

// end returns the client as one end of a relay.
func (ss *session) end() splice.Conn {
	if ss.tls == nil {
		return ss.client
	}
	return securedConn{ss.tls, ss.tls, ss.client}
}

// closeNotify tells a TLS client that the end of the connection is meant.
func (ss *session) closeNotify() {
	if ss.tls != nil {
		// A write that is stuck would hold up the alert for ever.
		stuck := time.AfterFunc(lingerTime, func() { splice.Reset(ss.client) })
		defer stuck.Stop()
		_ = ss.tls.CloseWrite()
	}
}
