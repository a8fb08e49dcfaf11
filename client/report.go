package client

import (
	"context"
	"net/http"

	"sallyport/api"
)

// Report says what the sandbox could read and what can have left it. It works after the sandbox
// is gone. Unless s names an instance, it is about the caller's latest sandbox with that id.
func (s *Sandbox) Report(ctx context.Context) (api.Report, error) {
	return get[api.Report](ctx, s, "/report")
}

// Lives lists the caller's latest sandboxes that have a report, removed ones too. Unless id is
// empty, it lists those that had that id. A limit of 0 is 100, and the most is api.MaxRecords.
func (c *Client) Lives(ctx context.Context, id string, limit int) (api.LifeList, error) {
	return call[api.LifeList](ctx, c, http.MethodGet, withQuery("/v1/reports", "sandbox", id, "limit", unlessZero(int64(limit))), nil)
}
