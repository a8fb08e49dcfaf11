package agentclient

import (
	"context"
	"net/http"

	"sallyport/internal/agentclient/bounded"
	"sallyport/internal/agentproto"
)

// StartDocker starts the image's engine, after Trust, and returns once that answers. It may be repeated.
func (c *Client) StartDocker(ctx context.Context) error {
	request := bounded.Request{Method: http.MethodPut, Route: "docker", Status: http.StatusNoContent, Timeout: agentproto.DockerTimeout + replyTimeout}
	return adminError(ctx, c.admin.Call(ctx, request, nil))
}
