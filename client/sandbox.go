package client

import (
	"context"
	"net/http"
	"net/url"

	"sallyport/api"
)

// SandboxFilter selects sandboxes. The zero value selects all that the caller may see.
type SandboxFilter struct {
	States []api.State // any of these
	Labels []string    // all of these, each as KEY or KEY=VALUE
}

// Sandboxes returns every page of the list, oldest first.
func (c *Client) Sandboxes(ctx context.Context, filter SandboxFilter) ([]api.Sandbox, error) {
	query := url.Values{"label": filter.Labels, "limit": {"1000"}}
	for _, state := range filter.States {
		query.Add("state", string(state))
	}
	all := []api.Sandbox{}
	for {
		page, err := call[api.SandboxList](ctx, c, http.MethodGet, "/v1/sandboxes?"+query.Encode(), nil)
		all = append(all, page.Sandboxes...)
		if err != nil || page.NextCursor == nil {
			return all, err
		}
		query.Set("cursor", *page.NextCursor)
	}
}

// CreateSandbox makes a sandbox, or returns the caller's that has the requested id.
func (c *Client) CreateSandbox(ctx context.Context, req api.CreateRequest) (api.Sandbox, error) {
	return call[api.Sandbox](ctx, c, http.MethodPost, withQuery("/v1/sandboxes", "client", c.snapshotOwner), req)
}

// Sandbox has the routes of one sandbox.
type Sandbox struct {
	client       *Client
	id, instance string
}

// Sandbox returns the routes of whichever sandbox has this id when a request is made.
func (c *Client) Sandbox(id string) *Sandbox { return &Sandbox{client: c, id: id} }

// Instance is Sandbox for a sandbox that has been described. No request but Resume reaches
// a later sandbox with the same id.
func (c *Client) Instance(s api.Sandbox) *Sandbox {
	return &Sandbox{client: c, id: s.ID, instance: s.Instance}
}

func (s *Sandbox) path(route string, query ...string) string {
	return withQuery("/v1/sandboxes/"+url.PathEscape(s.id)+route, append(query, "instance", s.instance)...)
}

func get[Reply any](ctx context.Context, s *Sandbox, route string) (Reply, error) {
	return call[Reply](ctx, s.client, http.MethodGet, s.path(route), nil)
}

func post[Reply any](ctx context.Context, s *Sandbox, route string, request any, query ...string) (Reply, error) {
	return call[Reply](ctx, s.client, http.MethodPost, s.path(route, query...), request)
}

// Describe returns the sandbox's present state.
func (s *Sandbox) Describe(ctx context.Context) (api.Sandbox, error) {
	return get[api.Sandbox](ctx, s, "")
}

// Remove ends the sandbox and deletes its files. It succeeds if there is no such sandbox.
// It fails with status 409 rather than drop work in a private copy.
func (s *Sandbox) Remove(ctx context.Context) error {
	return s.client.Call(ctx, http.MethodDelete, s.path(""), nil, nil)
}

// ForceRemove is Remove whatever a private copy holds.
func (s *Sandbox) ForceRemove(ctx context.Context) error {
	return s.client.Call(ctx, http.MethodDelete, s.path("", "force", "true"), nil, nil)
}

// Release marks the sandbox unused. It keeps running, and is removed first when room is needed.
func (s *Sandbox) Release(ctx context.Context) error {
	return s.client.Call(ctx, http.MethodPost, s.path("/release"), nil, nil)
}

// Start starts a stopped sandbox again. Only the admin may.
func (s *Sandbox) Start(ctx context.Context) (api.StartResult, error) {
	return post[api.StartResult](ctx, s, "/start", nil)
}

// Relay returns the address of the sandbox's AIO API.
func (s *Sandbox) Relay(ctx context.Context) (api.Relay, error) {
	return post[api.Relay](ctx, s, "/relay", nil)
}

// Expose gives a port in the sandbox an endpoint on the launcher's loopback. The endpoint
// has no authentication, and lasts as long as the sandbox.
func (s *Sandbox) Expose(ctx context.Context, port uint16) (api.Endpoint, error) {
	return post[api.Endpoint](ctx, s, "/ports", api.PortRequest{Port: port})
}
