package agentclient

import (
	"context"
	"io"
	"net/http"

	"sallyport/internal/agentproto/wire"
)

// SSHOffer is a tunnel that waits for a program to connect to SSHAgentSocket.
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
// The agent knocks with one byte and waits for it to come back, so that it never
// gives a connection to a tunnel that has died unnoticed.
func (o SSHOffer) Accept() error {
	knock := make([]byte, 1)
	_, err := io.ReadFull(o, knock)
	if err == nil {
		_, err = o.Write(knock)
	}
	return err
}
