package aio

import (
	"context"
	"errors"
	"net/http"
	"time"

	"sallyport/api/aiotypes"
	"sallyport/internal/agentclient/bounded"
)

// APIError is aiotypes.APIError.
type APIError = aiotypes.APIError

// Client stands in for agentclient.Client.Health, whose package imports this one.
type Client struct{ endpoint bounded.Endpoint }

// NewClient returns a Client.
func NewClient(rt http.RoundTripper, baseURL string, header http.Header) *Client {
	return &Client{bounded.Endpoint{Transport: rt, BaseURL: baseURL, Header: header, MaxErrorBody: 64 << 10}}
}

// Close does nothing.
func (c *Client) Close() {}

// Sandbox is the health check.
func (c *Client) Sandbox(ctx context.Context) (reply SandboxReply, err error) {
	r := bounded.Request{Method: http.MethodGet, Route: "/v1/sandbox", Timeout: time.Minute, MaxReply: MaxSandboxReply}
	err = c.endpoint.Call(ctx, r, &reply)
	if e, ok := errors.AsType[*bounded.StatusError](err); ok {
		err = &APIError{Route: r.String(), Status: e.Status, Message: ErrorMessage(e.Body)}
	}
	return reply, err
}
