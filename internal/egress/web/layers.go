package web

import (
	"context"
	"crypto/tls"
	"io"
	"time"

	"sallyport/internal/egress/gate"
	"sallyport/internal/splice"
)

// Handshake answers the TLS hello that client has sent with leaf. It ends when the client's
// flow is cut, and returns the connection even with an error.
func (s *Server) Handshake(client *gate.Client, hello []byte, leaf *tls.Certificate) (*tls.Conn, error) {
	conn := tls.Server(&replayed{Client: client, early: hello}, &tls.Config{
		Certificates: []tls.Certificate{*leaf}, MinVersion: tls.VersionTLS12,
		NextProtos: []string{"h2", "http/1.1"}, SessionTicketsDisabled: true,
	})
	ctx, cancel := context.WithTimeout(client.Flow.Context(), s.HandshakeTimeout)
	defer cancel()
	return conn, conn.HandshakeContext(ctx)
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

// layeredConn moves bytes through a layer above its socket: crypto/tls, or net/http after a
// 101. It closes as the socket does, since a layer would make a cut stream look complete.
type layeredConn struct {
	splice.NetConn // the socket
	in             io.Reader
	out            splice.Conn
}

func (c *layeredConn) Read(p []byte) (int, error)  { return c.in.Read(p) }
func (c *layeredConn) Write(p []byte) (int, error) { return c.out.Write(p) }
func (c *layeredConn) CloseWrite() error           { return c.out.CloseWrite() }
func (c *layeredConn) SetLinger(sec int) error     { return splice.SetLinger(c.NetConn, sec) }

// spliceEnd returns the client as one end of a splice.
func (ss *session) spliceEnd() splice.Conn {
	if ss.tls == nil {
		return ss.client
	}
	return &layeredConn{ss.client, ss.tls, ss}
}
