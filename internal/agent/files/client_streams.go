package files

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"math"
	"net/http"
	"net/url"
	"strconv"
)

// Stream is a reply's content, which the caller closes. Its context bounds the reading.
// Read returns io.EOF only if the agent sent everything.
type Stream struct {
	// Size is what the sandbox claims, for a progress bar: a file's length, or for a tar
	// the Bytes of its Totals.
	Size int64
	// Skipped is how many devices, FIFOs and sockets it claims to leave out of a tar.
	Skipped int

	resp *http.Response
	room int64
}

// Read implements io.Reader.
func (s *Stream) Read(p []byte) (int, error) {
	n, err := s.resp.Body.Read(p)
	if s.room -= int64(n); s.room < 0 {
		return 0, Errorf(TooLarge, "", "the sandbox sent more than this operation allows")
	}
	switch {
	case err == nil:
		return n, nil
	case !errors.Is(err, io.EOF):
		return n, unreachable(s.resp.Request.Context(), err)
	}
	if failure := s.resp.Trailer.Get(ErrorTrailer); failure != "" {
		return n, parseError(http.StatusInternalServerError, []byte(failure))
	}
	return n, io.EOF
}

// Close implements io.Closer.
func (s *Stream) Close() error { return s.resp.Body.Close() }

// Open returns a file's content.
func (c *Client) Open(ctx context.Context, req Request) (*Stream, error) {
	return c.get(ctx, Prefix+"content", url.Values{"path": {string(req.Path)}, "user": {req.User}}, MaxStream)
}

// Write replaces a file with content, or appends to it. A replacement that fails
// leaves the file as it was, unless the user cannot write its directory.
//
// Like every method that takes a reader, it may return an error while a read of
// content is still under way.
func (c *Client) Write(ctx context.Context, req WriteRequest, content io.Reader) (WriteResult, error) {
	query := url.Values{"path": {string(req.Path)}, "user": {req.User}, "mode": {req.Mode}, "append": {strconv.FormatBool(req.Append)}}
	return put[WriteResult](ctx, c, Prefix+"content", query, content)
}

// Snapshot returns the workspace as a tar, without mounts and ephemeral paths.
func (c *Client) Snapshot(ctx context.Context, req SnapshotRequest) (*Stream, error) {
	return c.get(ctx, Prefix+"snapshot", url.Values{"user": {req.User}, "gzip": {strconv.FormatBool(req.Gzip)}}, MaxSnapshot)
}

// Restore replaces the workspace with a snapshot. A failure leaves it as it was.
func (c *Client) Restore(ctx context.Context, req RestoreRequest, snapshot io.Reader) (Totals, error) {
	return put[Totals](ctx, c, Prefix+"snapshot", url.Values{"user": {req.User}}, snapshot)
}

// Pack returns a file or directory as a tar.
func (c *Client) Pack(ctx context.Context, req PackRequest) (*Stream, error) {
	return c.get(ctx, Prefix+"tar", req.query(), MaxStream)
}

// Unpack unpacks a tar, which may be compressed with gzip.
func (c *Client) Unpack(ctx context.Context, req UnpackRequest, tar io.Reader) (Totals, error) {
	return put[Totals](ctx, c, Prefix+"tar", req.query(), tar)
}

// CopyOut is Pack for any path in the sandbox, and so for an admin only. A relative
// path starts at the working directory.
func (c *Client) CopyOut(ctx context.Context, req PackRequest) (*Stream, error) {
	return c.get(ctx, CopyRoute, req.query(), MaxStream)
}

// CopyIn is to Unpack as CopyOut is to Pack.
func (c *Client) CopyIn(ctx context.Context, req UnpackRequest, tar io.Reader) (Totals, error) {
	return put[Totals](ctx, c, CopyRoute, req.query(), tar)
}

func (r PackRequest) query() url.Values {
	return url.Values{"path": {string(r.Path)}, "user": {r.User}, "follow": {strconv.FormatBool(r.Follow)}}
}

func (r UnpackRequest) query() url.Values {
	return url.Values{"path": {string(r.Path)}, "user": {r.User}, "name": {string(r.Name)}}
}

func (c *Client) get(ctx context.Context, route string, query url.Values, limit int64) (*Stream, error) {
	resp, err := c.send(ctx, http.MethodGet, route+"?"+query.Encode(), "", nil)
	if err != nil {
		return nil, err
	}
	expected := Totals{Bytes: resp.ContentLength}
	_ = json.Unmarshal([]byte(resp.Header.Get(TotalsHeader)), &expected) // only a tar has one
	return &Stream{Size: min(max(expected.Bytes, 0), MaxStream), Skipped: min(max(expected.Skipped, 0), math.MaxInt32), resp: resp, room: limit}, nil
}

// source remembers why a request's body failed, which is no fault of the sandbox's.
type source struct {
	io.Reader
	failed context.CancelCauseFunc
}

func (s source) Read(p []byte) (int, error) {
	n, err := s.Reader.Read(p)
	if err != nil && err != io.EOF { // only a bare EOF ends a reader
		s.failed(err)
	}
	return n, err
}

func put[Result any](ctx context.Context, c *Client, route string, query url.Values, body io.Reader) (result Result, err error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	resp, err := c.send(ctx, http.MethodPut, route+"?"+query.Encode(), "application/octet-stream", source{body, cancel})
	if err != nil {
		return result, err
	}
	return decode[Result](resp, smallReply, nil)
}
