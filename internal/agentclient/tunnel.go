package agentclient

import (
	"context"
	"io"
	"net/http"
	"strconv"

	"sallyport/internal/agentclient/bounded"
	"sallyport/internal/agentproto/wire"
)

// Conn is a connection to a program in the sandbox. Read returns io.EOF only if the
// other side closed cleanly. Close without CloseWrite resets the connection.
type Conn interface {
	io.ReadWriteCloser
	CloseWrite() error
}

// Dial connects to port on the sandbox's loopback: 127.0.0.1, or else ::1.
// ctx bounds only the opening.
func (c *Client) Dial(ctx context.Context, port uint16) (Conn, error) {
	conn, err := c.upgrade(ctx, "ports/"+strconv.Itoa(int(port)), http.Header{})
	if err != nil {
		return nil, err
	}
	return wire.NewTunnel(conn), nil
}

// SSHOffer is a tunnel that waits for a program to connect to agentproto.SSHAgentSocket.
type SSHOffer struct{ Conn }

// OfferSSHAgent opens such a tunnel. The first one makes the socket, which exists
// by the time this returns. ctx bounds only the opening.
func (c *Client) OfferSSHAgent(ctx context.Context) (SSHOffer, error) {
	conn, err := c.upgrade(ctx, "ssh-agent", http.Header{})
	if err != nil {
		return SSHOffer{}, err
	}
	return SSHOffer{wire.NewTunnel(conn)}, nil
}

// Accept blocks until a program has connected; the tunnel then carries its bytes.
// The agent sends one byte and waits for its echo, so that it never gives a
// connection to a tunnel that has died unnoticed.
func (o SSHOffer) Accept() error {
	ping := make([]byte, 1)
	_, err := io.ReadFull(o, ping)
	if err == nil {
		_, err = o.Write(ping)
	}
	return err
}

// upgrade returns a connection that outlives ctx. It adds to header.
func (c *Client) upgrade(ctx context.Context, route string, header http.Header) (io.ReadWriteCloser, error) {
	// The request's context must last as long as the connection does.
	connCtx, release := context.WithCancel(context.WithoutCancel(ctx))
	opening, cancel := context.WithTimeout(ctx, replyTimeout)
	defer cancel()
	defer context.AfterFunc(opening, release)()

	header.Set("Connection", "Upgrade")
	header.Set("Upgrade", wire.Protocol)
	resp, err := c.admin.Open(connCtx, bounded.Request{Method: http.MethodGet, Route: route, Header: header, Status: http.StatusSwitchingProtocols})
	if err == nil {
		if conn, ok := resp.Body.(io.ReadWriteCloser); ok && resp.Header.Get("Upgrade") == wire.Protocol {
			return upgraded{conn, release}, nil
		}
		_ = resp.Body.Close() // the status is the error to report
		err = &bounded.StatusError{Status: resp.StatusCode}
	}
	release()
	return nil, adminError(ctx, err)
}

type upgraded struct {
	io.ReadWriteCloser
	release context.CancelFunc
}

func (u upgraded) Close() error {
	defer u.release()
	return u.ReadWriteCloser.Close()
}
