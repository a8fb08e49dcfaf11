package agentclient

import (
	"context"
	"net/http"
)

// Withdraw has the agent take its own files out of a sandbox that is about to become an
// image: the certificates of Trust, and sudo.
func (c *Client) Withdraw(ctx context.Context) error {
	return c.call(ctx, http.MethodPut, "withdraw", nil)
}
