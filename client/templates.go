package client

import (
	"context"
	"net/http"

	"sallyport/api"
)

// Version returns the daemon's version. One of api.Level 1 answers with status 404.
func (c *Client) Version(ctx context.Context) (api.Version, error) {
	return call[api.Version](ctx, c, http.MethodGet, "/v1/version", nil)
}

// Templates returns the templates that the caller may name in a CreateRequest.
func (c *Client) Templates(ctx context.Context) ([]api.Template, error) {
	list, err := call[api.TemplateList](ctx, c, http.MethodGet, "/v1/templates", nil)
	return list.Templates, err
}

// Narrow takes from the sandbox's policy, and closes the connections that are no longer allowed.
// A client key may do so too. What would widen the policy fails with api.CodePolicyWidened.
func (s *Sandbox) Narrow(ctx context.Context, req api.NarrowRequest) (api.PolicyResult, error) {
	return post[api.PolicyResult](ctx, s, "/narrow", req)
}
