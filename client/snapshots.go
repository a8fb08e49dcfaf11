package client

import (
	"context"
	"io"
	"net/http"
	"net/url"

	"sallyport/api"
	"sallyport/api/files"
)

// WithSnapshotOwner returns a copy of c that lists, saves and restores the snapshots of
// the named client. This has an effect only for the admin.
func (c *Client) WithSnapshotOwner(name string) *Client {
	copied := *c
	copied.snapshotOwner = name
	return &copied
}

// Save saves the sandbox's workspace, in place of any snapshot with the same name.
func (s *Sandbox) Save(ctx context.Context, req api.SaveRequest) (api.Snapshot, error) {
	return post[api.Snapshot](ctx, s, "/snapshots", req, "client", s.client.snapshotOwner)
}

// Restore replaces the sandbox's workspace by a snapshot, or fails and leaves it as it was.
func (s *Sandbox) Restore(ctx context.Context, req api.RestoreRequest) (files.Totals, error) {
	return post[files.Totals](ctx, s, "/restore", req, "client", s.client.snapshotOwner)
}

// Resume returns the sandbox if it exists, and otherwise makes it from its latest snapshot.
func (s *Sandbox) Resume(ctx context.Context) (api.ResumeResult, error) {
	return post[api.ResumeResult](ctx, s, "/resume", nil, "client", s.client.snapshotOwner)
}

// Snapshots returns the caller's snapshots, or for the admin everyone's, oldest first.
func (c *Client) Snapshots(ctx context.Context) ([]api.Snapshot, error) {
	list, err := call[api.SnapshotList](ctx, c, http.MethodGet, withQuery("/v1/snapshots", "client", c.snapshotOwner), nil)
	return list.Snapshots, err
}

// DownloadSnapshot streams a snapshot's archive, which is as hostile as the sandbox that
// it came from. The caller must close it.
func (c *Client) DownloadSnapshot(ctx context.Context, name string) (io.ReadCloser, error) {
	return c.Stream(ctx, http.MethodGet, c.snapshotPath(name), nil)
}

// UploadSnapshot stores an archive as a snapshot, once the daemon has verified it.
func (c *Client) UploadSnapshot(ctx context.Context, name string, archive io.Reader) (api.Snapshot, error) {
	return call[api.Snapshot](ctx, c, http.MethodPut, c.snapshotPath(name), archive)
}

// RemoveSnapshot deletes a snapshot.
func (c *Client) RemoveSnapshot(ctx context.Context, name string) error {
	return c.Call(ctx, http.MethodDelete, c.snapshotPath(name), nil, nil)
}

func (c *Client) snapshotPath(name string) string {
	return withQuery("/v1/snapshots/"+url.PathEscape(name), "client", c.snapshotOwner)
}
