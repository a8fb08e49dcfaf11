package client

import (
	"context"
	"net/http"
	"net/url"

	"sallyport/api"
)

// Policy returns what the sandbox may reach.
func (s *Sandbox) Policy(ctx context.Context) (api.Policy, error) {
	return get[api.Policy](ctx, s, "/policy")
}

// Network returns the sandbox's policy and the destinations that wait for an answer.
func (s *Sandbox) Network(ctx context.Context) (api.Network, error) {
	return get[api.Network](ctx, s, "/network")
}

// Allow grants the sandbox a rule. Like every change of policy, it is for the admin only,
// and is in force when it returns.
func (s *Sandbox) Allow(ctx context.Context, req api.AllowRequest) (api.PolicyResult, error) {
	return post[api.PolicyResult](ctx, s, "/allow", req)
}

// Revoke takes a rule from the sandbox, and closes the connections that it allowed.
func (s *Sandbox) Revoke(ctx context.Context, req api.RevokeRequest) (api.PolicyResult, error) {
	return post[api.PolicyResult](ctx, s, "/revoke", req)
}

// SetMode changes the sandbox's mode.
func (s *Sandbox) SetMode(ctx context.Context, mode api.Mode) (api.PolicyResult, error) {
	return call[api.PolicyResult](ctx, s.client, http.MethodPut, s.path("/mode"), api.ModeRequest{Mode: mode})
}

// Prompts returns the prompts that wait for an answer. Prompts and grants are for the admin only.
func (c *Client) Prompts(ctx context.Context) ([]api.Prompt, error) {
	list, err := call[api.PromptList](ctx, c, http.MethodGet, "/v1/prompts", nil)
	return list.Prompts, err
}

// Answer answers the prompt with this id. The status is 409 if someone else was first.
func (c *Client) Answer(ctx context.Context, id string, answer api.Answer) error {
	return c.Call(ctx, http.MethodPost, "/v1/prompts/"+url.PathEscape(id)+"/answer", answer, nil)
}

// Grants returns every standing approval and denial.
func (c *Client) Grants(ctx context.Context) ([]api.Grant, error) {
	list, err := call[api.GrantList](ctx, c, http.MethodGet, "/v1/grants", nil)
	return list.Grants, err
}

// RemoveGrant takes a grant back, and closes the connections that only it allowed.
func (c *Client) RemoveGrant(ctx context.Context, id string) error {
	return c.Call(ctx, http.MethodDelete, "/v1/grants/"+url.PathEscape(id), nil, nil)
}
