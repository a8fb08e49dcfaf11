package aio

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"

	protocol "sallyport/internal/aio"

	"sallyport/api/aiotypes"
	"sallyport/api/files"
)

const (
	defaultListDepth = 2
	maxListEntries   = 500
	maxPath          = 4096

	// MaxDownload is the size of the largest file that Download fetches.
	MaxDownload = 100 << 20
)

// ReadFile returns the lines first to last of a text file, counted from 1 and
// inclusive. Zero leaves that end open.
func (c *Client) ReadFile(ctx context.Context, file string, first, last int) (string, error) {
	if err := checkPath(file); err != nil {
		return "", err
	}
	if first < 0 || last < 0 || (last > 0 && last < first) {
		return "", fmt.Errorf("lines %d to %d: count from 1, and put the lower number first", first, last)
	}
	req := protocol.FileReadRequest{File: file}
	if first > 0 || last > 0 {
		req.StartLine = new(max(first-1, 0))
	}
	if last > 0 {
		req.EndLine = &last
	}
	var reply protocol.FileReadResult
	err := c.call(ctx, post("/v1/file/read", req), &reply)
	return reply.Content, err
}

// WriteFile creates or replaces a file. The data may be text or binary.
func (c *Client) WriteFile(ctx context.Context, file string, data []byte) error {
	return c.write(ctx, protocol.FileWriteRequest{File: file}, data)
}

// AppendFile adds data to the end of a file.
func (c *Client) AppendFile(ctx context.Context, file string, data []byte) error {
	return c.write(ctx, protocol.FileWriteRequest{File: file, Append: true}, data)
}

func (c *Client) write(ctx context.Context, req protocol.FileWriteRequest, data []byte) error {
	if err := checkPath(req.File); err != nil {
		return err
	}
	encoded := files.DataOf(data) // AIO has the same name for base64
	req.Content, req.Encoding = encoded.Content, encoded.Encoding
	return c.call(ctx, post("/v1/file/write", req), nil)
}

// List returns what is in dir, down to depth levels (0 means 2), sorted by
// path. Of more than 500 entries it keeps the shallowest.
func (c *Client) List(ctx context.Context, dir string, depth int) (Found[aiotypes.FileInfo], error) {
	var found Found[aiotypes.FileInfo]
	if err := checkPath(dir); err != nil {
		return found, err
	}
	if depth < 0 {
		return found, fmt.Errorf("the depth is %d; it must be at least 1", depth)
	}
	dir, depth = path.Clean(dir), cmp.Or(depth, defaultListDepth)
	var reply fileList
	if err := c.call(ctx, post("/v1/file/list", protocol.FileListRequest{Path: dir, Recursive: depth > 1, MaxDepth: &depth}), &reply); err != nil {
		return found, err
	}
	for _, entry := range reply.Files.items {
		rel, err := relativePath(entry.Path, dir, reply.Path)
		if err != nil {
			return Found[aiotypes.FileInfo]{}, err
		}
		// AIO does not say whether its max_depth counts from 0 or 1.
		if rel != "" && strings.Count(rel, "/") < depth {
			entry.Path, entry.Name = path.Join(dir, rel), path.Base(rel)
			found.Items = append(found.Items, entry)
		}
	}
	slices.SortFunc(found.Items, func(a, b aiotypes.FileInfo) int {
		return cmp.Or(strings.Count(a.Path, "/")-strings.Count(b.Path, "/"), strings.Compare(a.Path, b.Path))
	})
	found.limit(maxListEntries, reply.Files.cut)
	slices.SortFunc(found.Items, func(a, b aiotypes.FileInfo) int { return strings.Compare(a.Path, b.Path) })
	return found, nil
}

// fileList is the part of a FileListResult or FileGlobResult that is used.
type fileList struct {
	Path      string                         `json:"path"`
	Files     boundedList[aiotypes.FileInfo] `json:"files"`
	Truncated bool                           `json:"truncated"`
}

// Download streams a file that lies under one of roots to w, and returns the
// number of bytes written. After an error, those are only a part of the file.
// The check is on the name: links are the sandbox's to resolve.
func (c *Client) Download(ctx context.Context, w io.Writer, file string, roots []string) (written int64, err error) {
	if err := checkDownload(file, roots); err != nil {
		return 0, err
	}
	ctx, done, err := c.beginCall(ctx)
	if err != nil {
		return 0, err
	}
	defer done()
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	r := request{Method: http.MethodGet, Route: "/v1/file/download", Query: url.Values{"path": {file}}}
	resp, err := c.endpoint.Open(ctx, r)
	if err == nil {
		defer resp.Body.Close()
		written, err = copyDownload(w, resp)
	}
	return written, callError(ctx, r, err)
}

func copyDownload(w io.Writer, resp *http.Response) (int64, error) {
	tooLarge := fmt.Errorf("the file is %w (over %d MiB); split or compress it", ErrTooLarge, MaxDownload>>20)
	if resp.ContentLength > MaxDownload {
		return 0, tooLarge
	}
	written, err := io.Copy(w, io.LimitReader(resp.Body, MaxDownload))
	if err != nil {
		return written, err
	}
	extra, err := io.Copy(io.Discard, io.LimitReader(resp.Body, 1))
	if extra > 0 {
		return written, tooLarge
	}
	return written, err
}

func checkDownload(file string, roots []string) error {
	if slices.Contains(strings.Split(strings.ReplaceAll(file, `\`, "/"), "/"), "..") {
		return fmt.Errorf(`path %.200q: a download's path may not contain ".."`, file)
	}
	if err := checkPath(file); err != nil {
		return err
	}
	for _, root := range roots {
		if _, ok := cutRoot(path.Clean(file), root); ok {
			return nil
		}
	}
	return fmt.Errorf("path %.200q: downloads are permitted only under %q", file, roots)
}

func checkPath(p string) error {
	if !path.IsAbs(p) || !isText(p) || len(p) > maxPath {
		return fmt.Errorf("path %.200q: it must be absolute, UTF-8 without NUL, and at most %d bytes", p, maxPath)
	}
	return nil
}

// cutRoot returns the part of the clean path p after root; empty for root itself.
func cutRoot(p, root string) (rel string, ok bool) {
	if !path.IsAbs(root) {
		return "", false
	}
	root = path.Clean(root)
	if p == root {
		return "", true
	}
	return strings.CutPrefix(p, strings.TrimSuffix(root, "/")+"/")
}

// relativePath returns a path from a reply relative to the root that was asked for.
// The server may use another name for that root, having resolved its links.
func relativePath(p, root, alias string) (string, error) {
	if p != "" && len(p) <= maxPath {
		full := path.Clean(p)
		if !path.IsAbs(p) {
			full = path.Join(root, p)
		}
		for _, dir := range []string{root, alias} {
			if rel, ok := cutRoot(full, dir); ok {
				return rel, nil
			}
		}
	}
	return "", fmt.Errorf("the sandbox answered with %.200q, which is not a path under %.200q", p, root)
}
