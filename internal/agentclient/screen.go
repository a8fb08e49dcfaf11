package agentclient

import (
	"context"
	"net/http"

	"sallyport/internal/agentclient/bounded"
	"sallyport/internal/agentproto"
)

// maxScreenReply is more than the scrollback and both screens of the largest terminal take.
const maxScreenReply = 8 << 20

// ScreenText returns the scrollback and the screen of the sandbox's session, which an honest agent gives
// as plain lines. Without a session the error is agentproto.ErrGone.
func (c *Client) ScreenText(ctx context.Context) (string, error) {
	var reply agentproto.ScreenText
	err := c.admin.Call(ctx, bounded.Request{
		Method: http.MethodGet, Route: commandRoute(agentproto.MainCommand) + "/screen", Timeout: replyTimeout, MaxReply: maxScreenReply,
	}, &reply)
	return reply.Text, adminError(ctx, err)
}
