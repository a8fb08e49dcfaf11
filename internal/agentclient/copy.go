package agentclient

import (
	"context"
	"io"
	"net/http"

	"sallyport/internal/agentclient/bounded"
)

// Fill unpacks a private copy into the workspace, after SetUp and before any command. It may be repeated.
func (c *Client) Fill(ctx context.Context, tar io.Reader) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	resp, err := c.admin.Open(ctx, bounded.Request{Method: http.MethodPut, Route: "copy", Body: source{tar, cancel}, Status: http.StatusNoContent})
	if err != nil {
		return adminError(ctx, err)
	}
	return resp.Body.Close()
}
