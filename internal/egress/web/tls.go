package web

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"time"

	"sallyport/internal/egress/gate"
	"sallyport/internal/splice"
)

// Handshake answers the TLS hello that client has sent with leaf. It ends when the client's flow is cut.
func (s *Server) Handshake(client *gate.Client, hello []byte, leaf *tls.Certificate) (*tls.Conn, error) {
	conn := tls.Server(&replayed{Client: client, early: hello}, &tls.Config{
		Certificates: []tls.Certificate{*leaf}, MinVersion: tls.VersionTLS12,
		NextProtos: []string{"h2", "http/1.1"}, SessionTicketsDisabled: true,
	})
	ctx, cancel := context.WithTimeout(client.Flow.Context(), s.HandshakeTimeout)
	defer cancel()
	return conn, conn.HandshakeContext(ctx)
}

// securedConn is a client's TLS connection as one end of a splice. It closes as its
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

// spliceEnd returns the client as one end of a splice.
func (ss *session) spliceEnd() splice.Conn {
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
