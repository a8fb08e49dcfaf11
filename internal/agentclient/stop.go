package agentclient

import (
	"context"
	"net/http"
)

// Stop asks the agent to end the main command, and with it the sandbox. It does not wait for that.
func (c *Client) Stop(ctx context.Context) error { return c.call(ctx, http.MethodPut, "stop", nil) }
