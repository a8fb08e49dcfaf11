package localclient

import (
	"context"
	"io"
	"net/http"

	"sallyport/api"
)

// ScanCopy returns the function that reads the private copy of s. Its replies are hostile.
func (c *Client) ScanCopy(s api.Sandbox) func(context.Context, io.Reader) (io.ReadCloser, error) {
	return func(ctx context.Context, request io.Reader) (io.ReadCloser, error) {
		return c.Stream(ctx, http.MethodPost, "/local/sandboxes/"+instancePath(s)+"/scan", request)
	}
}
