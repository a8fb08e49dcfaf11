package files

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
)

// Client talks to one agent. It is safe for concurrent use.
//
// A failed operation is an *Error. A failure on the way matches agent.ErrUnreachable,
// and a sandbox that no longer exists agent.ErrGone.
type Client struct {
	rt   http.RoundTripper
	base string
}

// NewClient returns a client for the agent at baseURL, which may have a path. rt adds
// the token, and must bound a reply's headers as http.Transport does.
func NewClient(rt http.RoundTripper, baseURL string) *Client {
	return &Client{rt: rt, base: strings.TrimRight(baseURL, "/")}
}

// Read returns a file's content, or a part of it.
func (c *Client) Read(ctx context.Context, req ReadRequest) (ReadResult, error) {
	limit := MaxText
	if req.MaxBytes > 0 {
		limit = min(req.MaxBytes, MaxText)
	}
	return call(ctx, c, "read", req, encoded(limit), func(r *ReadResult) bool {
		data, err := r.Bytes()
		return err == nil && len(data) <= limit
	})
}

// Stat describes a file.
func (c *Client) Stat(ctx context.Context, req StatRequest) (Info, error) {
	return call[Info](ctx, c, "stat", req, smallReply, nil)
}

// Exists reports whether Stat finds a file.
func (c *Client) Exists(ctx context.Context, req StatRequest) (bool, error) {
	_, err := c.Stat(ctx, req)
	if errors.Is(err, NotFound) || errors.Is(err, NotDirectory) {
		return false, nil
	}
	return err == nil, err
}

// List lists a directory, in order of path.
func (c *Client) List(ctx context.Context, req ListRequest) (Listing, error) {
	return call(ctx, c, "list", req, listReply, func(r *Listing) bool { return within(&r.Entries, req.MaxResults) })
}

// Glob finds paths, outside .git, node_modules and the like.
func (c *Client) Glob(ctx context.Context, req GlobRequest) (Listing, error) {
	return call(ctx, c, "glob", req, listReply, func(r *Listing) bool { return within(&r.Entries, req.MaxResults) })
}

// Grep finds lines, outside .git, node_modules and the like.
func (c *Client) Grep(ctx context.Context, req GrepRequest) (GrepResult, error) {
	return call(ctx, c, "grep", req, listReply, func(r *GrepResult) bool { return within(&r.Matches, req.MaxResults) })
}

// within reports whether a list is no longer than was asked for, and makes it non-nil.
func within[T any](list *[]T, asked int) bool {
	if *list == nil {
		*list = []T{}
	}
	return len(*list) <= MaxResults && (asked <= 0 || len(*list) <= asked)
}

// Delete removes a file or directory.
func (c *Client) Delete(ctx context.Context, req DeleteRequest) error {
	_, err := call[struct{}](ctx, c, "delete", req, smallReply, nil)
	return err
}

// Mkdir makes a directory.
func (c *Client) Mkdir(ctx context.Context, req MkdirRequest) error {
	_, err := call[struct{}](ctx, c, "mkdir", req, smallReply, nil)
	return err
}

// Create makes a new file, or fails with Exists.
func (c *Client) Create(ctx context.Context, req CreateRequest) (WriteResult, error) {
	return call[WriteResult](ctx, c, "create", req, smallReply, nil)
}

// Edit replaces a string, or fails with NoMatch, ManyMatches or NotFound.
func (c *Client) Edit(ctx context.Context, req EditRequest) (EditResult, error) {
	return call[EditResult](ctx, c, "edit", req, smallReply, nil)
}

// Patch applies a patch. If any part of it does not fit, nothing is changed.
func (c *Client) Patch(ctx context.Context, req PatchRequest) (PatchResult, error) {
	return call(ctx, c, "patch", req, listReply, func(r *PatchResult) bool { return within(&r.Applied, MaxBatchFiles) })
}

// Image returns a picture, or fails with NotFound, NotFile, TooLarge or NotImage.
func (c *Client) Image(ctx context.Context, req Request) (Image, error) {
	return call(ctx, c, "image", req, MaxImage/3*4+smallReply, func(r *Image) bool {
		return len(r.Data) <= MaxImage && r.MIMEType != "" && r.MIMEType == ImageType(r.Data)
	})
}

// ImageType returns the MIME type of a PNG, JPEG, GIF, WebP or BMP picture, or else "".
func ImageType(data []byte) string {
	kind := http.DetectContentType(data)
	if slices.Contains([]string{"image/png", "image/jpeg", "image/gif", "image/webp", "image/bmp"}, kind) {
		return kind
	}
	return ""
}

// Upload writes several files.
func (c *Client) Upload(ctx context.Context, req UploadRequest) (UploadResult, error) {
	return call(ctx, c, "upload", req, listReply, func(r *UploadResult) bool {
		return slices.EqualFunc(r.Files, req.Files, func(got Uploaded, asked File) bool {
			got.Error.tame()
			return got.Path == asked.Path
		})
	})
}

// Download reads several files. Each result has the path that was asked for.
func (c *Client) Download(ctx context.Context, req DownloadRequest) (DownloadResult, error) {
	return call(ctx, c, "download", req, encoded(MaxBatchBytes), func(r *DownloadResult) bool {
		return slices.EqualFunc(r.Files, req.Paths, func(got Downloaded, asked Path) bool {
			got.Error.tame()
			_, err := got.Bytes()
			return got.Path == asked && err == nil
		})
	})
}

// Apply puts a manifest in place. All of it is checked before anything is written.
func (c *Client) Apply(ctx context.Context, m Manifest) error {
	_, err := call[struct{}](ctx, c, "manifest", m, smallReply, nil)
	return err
}
