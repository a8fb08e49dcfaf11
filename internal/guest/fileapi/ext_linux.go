package fileapi

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"slices"

	"sallyport/api/files"
	"sallyport/internal/agentproto"
	"sallyport/internal/archive"
	"sallyport/internal/fileerr"
	"sallyport/internal/guest/account"
	"sallyport/internal/guest/fileops"
	"sallyport/internal/guest/httpjson"
	"sallyport/internal/splice"
	"sallyport/internal/text"
)

// extFormat is that of Sallyport's own file routes.
var extFormat httpjson.Format = func(result any, err error) (int, any) {
	if err == nil {
		return http.StatusOK, result
	}
	e := fileerr.Classify("", err)
	return e.Code.HTTPStatus(), e
}

// extRoutes are those that take paths, which may lead as far as reach.
func (s *server) extRoutes(prefix string, reach extent) map[string]httpjson.Route {
	get, post, put := "GET "+prefix, "POST "+prefix, "PUT "+prefix
	return map[string]httpjson.Route{
		post + "read":     extRoute(s, reach, (*fileops.Call).Read),
		post + "stat":     extRoute(s, reach, (*fileops.Call).Stat),
		post + "list":     extRoute(s, reach, (*fileops.Call).List),
		post + "glob":     extRoute(s, reach, (*fileops.Call).Glob),
		post + "grep":     extRoute(s, reach, (*fileops.Call).Grep),
		post + "image":    extRoute(s, reach, (*fileops.Call).Image),
		post + "download": extRoute(s, reach, (*fileops.Call).Download),
		post + "upload":   extRoute(s, reach, (*fileops.Call).Upload),
		post + "create":   extRoute(s, reach, (*fileops.Call).Create),
		post + "edit":     extRoute(s, reach, (*fileops.Call).Edit),
		post + "patch":    extRoute(s, reach, (*fileops.Call).Patch),
		post + "mkdir":    extRoute(s, reach, (*fileops.Call).Mkdir),
		post + "delete":   extRoute(s, reach, (*fileops.Call).Delete),
		post + "rename":   extRoute(s, reach, (*fileops.Call).Rename),

		get + "content": s.sendContent(reach),
		put + "content": s.receive(reach, func(c *fileops.Call, q query, body io.Reader) (any, error) {
			return c.Write(files.WriteRequest{Path: q.path(), Append: q.flag("append"), Mode: q.Get("mode")}, body)
		}),
		get + "tar": s.sendTar(reach, pack(archive.OwnersIfPermitted)),
		put + "tar": s.receive(reach, unpack),
	}
}

// workspaceRoutes are about the workspace as a whole.
func (s *server) workspaceRoutes() map[string]httpjson.Route {
	const get, post, put = "GET " + agentproto.FilesPrefix, "POST " + agentproto.FilesPrefix, "PUT " + agentproto.FilesPrefix
	return map[string]httpjson.Route{
		post + "manifest": extRoute(s, confined, (*fileops.Call).Apply),
		get + "snapshot": s.sendTar(confined, func(c *fileops.Call, q query, sink fileops.Sink) error {
			return c.Snapshot(files.SnapshotRequest{Gzip: q.flag("gzip")}, sink)
		}),
		put + "snapshot": s.receive(confined, func(c *fileops.Call, _ query, body io.Reader) (any, error) { return c.Restore(body) }),
	}
}

// copyRoutes are for an admin's copy. What goes to the host names no owners.
func (s *server) copyRoutes() map[string]httpjson.Route {
	return map[string]httpjson.Route{
		"GET " + agentproto.CopyRoute: s.sendTar(everywhere, pack(archive.DropOwners)),
		"PUT " + agentproto.CopyRoute: s.receive(everywhere, unpack),
	}
}

func pack(owners archive.Owners) func(*fileops.Call, query, fileops.Sink) error {
	return func(c *fileops.Call, q query, sink fileops.Sink) error {
		req := files.PackRequest{Path: q.path(), Follow: q.flag("follow"), Contents: q.flag("contents")}
		return c.Pack(req.Excluding(q.Values["exclude"]...), owners, sink)
	}
}

func unpack(c *fileops.Call, q query, body io.Reader) (any, error) {
	return c.Unpack(files.UnpackRequest{Path: q.path(), Name: files.Path(q.Get("name")), Owners: q.flag("owners")}, body)
}

// extRoute serves an operation that has JSON both ways. It replies inside buffered, so that
// the result counts against the memory for requests.
func extRoute[Request, Result any](s *server, reach extent, op func(*fileops.Call, Request) (Result, error)) httpjson.Route {
	return func(w http.ResponseWriter, r *http.Request) (any, error) {
		return httpjson.Sent{}, s.buffered(w, r, func(ctx context.Context, body []byte) {
			var request Request
			var result Result
			var common struct{ User string }
			err := cmp.Or(httpjson.Decode(bytes.NewReader(body), &request), json.Unmarshal(body, &common))
			if err != nil {
				err = fileerr.Errorf(files.InvalidRequest, "", "reading the request: %.300v", err)
			} else {
				err = s.asUser(ctx, common.User, reach, func(c *fileops.Call, _ *account.Thread) (err error) {
					c.Base64 = r.Header.Get(agentproto.EncodingHeader) == files.Base64
					result, err = op(c, request)
					return err
				})
			}
			extFormat.Write(w, result, err)
		})
	}
}

type query struct{ url.Values }

func (q query) path() files.Path      { return files.Path(q.Get("path")) }
func (q query) flag(name string) bool { return q.Get(name) == "true" }

// streaming is asUser for a request whose fields are in its query. A misspelt "append"
// would overwrite a file, so nothing unknown is let through.
func (s *server) streaming(r *http.Request, extent extent, fn func(*fileops.Call, query, *account.Thread) error) error {
	values, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return fileerr.Errorf(files.InvalidRequest, "", "reading the query: %.300v", err)
	}
	for name, value := range values {
		isFlag := slices.Contains([]string{"append", "follow", "gzip", "contents", "owners"}, name) && (value[0] == "true" || value[0] == "false")
		if !isFlag && !slices.Contains([]string{"path", "user", "mode", "name", "exclude"}, name) {
			return fileerr.Errorf(files.InvalidRequest, "", "%.40q is not a parameter, or is neither true nor false", name)
		}
	}
	return s.asUser(r.Context(), values.Get("user"), extent, func(c *fileops.Call, t *account.Thread) error { return fn(c, query{values}, t) })
}

func (s *server) sendContent(extent extent) httpjson.Route {
	return func(w http.ResponseWriter, r *http.Request) (any, error) {
		var d download
		err := s.streaming(r, extent, func(c *fileops.Call, q query, _ *account.Thread) (err error) {
			d, err = openDownload(c.View, q.path())
			return err
		})
		if err == nil {
			d.send(w, false)
		}
		return httpjson.Sent{}, err
	}
}

func (s *server) receive(extent extent, op func(*fileops.Call, query, io.Reader) (any, error)) httpjson.Route {
	return func(_ http.ResponseWriter, r *http.Request) (result any, err error) {
		err = s.streaming(r, extent, func(c *fileops.Call, q query, t *account.Thread) (err error) {
			body := io.Reader(r.Body)
			if !q.flag("append") { // as the launcher does
				body = splice.Gathered(body)
			}
			result, err = op(c, q, bulk{t.Reader(body)})
			return err
		})
		return result, err
	}
}

// bulk is copied in large pieces, since each read changes the thread's ids twice.
type bulk struct{ io.Reader }

func (b bulk) WriteTo(w io.Writer) (int64, error) { return splice.Copy(w, b.Reader) }

func (s *server) sendTar(extent extent, op func(*fileops.Call, query, fileops.Sink) error) httpjson.Route {
	return func(w http.ResponseWriter, r *http.Request) (any, error) {
		begun := false
		err := s.streaming(r, extent, func(c *fileops.Call, q query, t *account.Thread) error {
			return op(c, q, func(expected files.Totals) io.Writer {
				begun = true
				w.Header().Set("Content-Type", "application/octet-stream")
				w.Header().Set("Trailer", agentproto.ErrorTrailer)
				w.Header().Set(agentproto.TotalsHeader, headerJSON(expected))
				w.WriteHeader(http.StatusOK)
				return t.Writer(w)
			})
		})
		if err != nil && begun {
			// Clients take a trailer of at most 4 KiB, and a byte may grow sixfold.
			e := fileerr.Classify("", err)
			e.Path, e.Message = files.Path(text.Clip(string(e.Path), 300)), text.Clip(e.Message, 300)
			w.Header().Set(agentproto.ErrorTrailer, headerJSON(e))
			err = nil
		}
		return httpjson.Sent{}, err
	}
}

func headerJSON(v any) string {
	encoded, _ := json.Marshal(v) // of our own plain types
	return text.ASCIIJSON(encoded)
}
