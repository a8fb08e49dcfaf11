package agentclient

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"sallyport/internal/agentclient/bounded"
	"sallyport/internal/agentproto"
)

// SocketOwner asks which program has the connection from a port. The first release's agent
// cannot tell. The reply's text is the sandbox's, and is not safe to print.
func (c *Client) SocketOwner(ctx context.Context, port uint16) (owner agentproto.SocketOwner, err error) {
	request := bounded.Request{Method: http.MethodGet, Route: fmt.Sprint("sockets/", port), Timeout: 3 * time.Second, MaxReply: 16 << 10}
	err = adminError(ctx, c.admin.Call(ctx, request, &owner))
	return owner, err
}
