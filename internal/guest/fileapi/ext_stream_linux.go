package fileapi

import (
	"bufio"
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"slices"

	"sallyport/api/files"
	"sallyport/internal/agentproto"
	"sallyport/internal/fileerr"
	"sallyport/internal/guest/account"
	"sallyport/internal/guest/fileops"
	"sallyport/internal/text"
)

func (s *server) streamRoutes(mux *http.ServeMux) {
	mux.HandleFunc("GET "+agentproto.FilesPrefix+"content", s.getContent)
	mux.Handle("PUT "+agentproto.FilesPrefix+"content", s.receive(confined, func(c *fileops.Call, q query, body io.Reader) (any, error) {
		return c.Write(files.WriteRequest{Path: q.path(), Append: q.flag("append"), Mode: q.Get("mode")}, body)
	}))
	mux.Handle("GET "+agentproto.FilesPrefix+"snapshot", s.sendTar(confined, func(c *fileops.Call, q query, sink fileops.Sink) error {
		return c.Snapshot(files.SnapshotRequest{Gzip: q.flag("gzip")}, sink)
	}))
	mux.Handle("PUT "+agentproto.FilesPrefix+"snapshot", s.receive(confined, func(c *fileops.Call, _ query, body io.Reader) (any, error) {
		return c.Restore(body)
	}))
	for route, reach := range map[string]reach{agentproto.FilesPrefix + "tar": confined, agentproto.CopyRoute: everywhere} {
		mux.Handle("GET "+route, s.sendTar(reach, func(c *fileops.Call, q query, sink fileops.Sink) error {
			return c.Pack(files.PackRequest{Path: q.path(), Follow: q.flag("follow")}, sink)
		}))
		mux.Handle("PUT "+route, s.receive(reach, func(c *fileops.Call, q query, body io.Reader) (any, error) {
			return c.Unpack(files.UnpackRequest{Path: q.path(), Name: files.Path(q.Get("name"))}, body)
		}))
	}
}

type query struct{ url.Values }

func (q query) path() files.Path      { return files.Path(q.Get("path")) }
func (q query) flag(name string) bool { return q.Get(name) == "true" }

// streaming is as for a request whose fields are in its query. A misspelt "append"
// would overwrite a file, so nothing unknown is let through.
func (s *server) streaming(r *http.Request, reach reach, fn func(*fileops.Call, query, *account.Thread) error) error {
	values, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return fileerr.Errorf(files.InvalidRequest, "", "reading the query: %.300v", err)
	}
	for name, value := range values {
		isFlag := slices.Contains([]string{"append", "follow", "gzip"}, name) && (value[0] == "true" || value[0] == "false")
		if !isFlag && !slices.Contains([]string{"path", "user", "mode", "name"}, name) {
			return fileerr.Errorf(files.InvalidRequest, "", "%.40q is not a parameter, or is neither true nor false", name)
		}
	}
	return s.as(r.Context(), values.Get("user"), reach, func(c *fileops.Call, t *account.Thread) error { return fn(c, query{values}, t) })
}

func (s *server) getContent(w http.ResponseWriter, r *http.Request) {
	var d download
	err := s.streaming(r, confined, func(c *fileops.Call, q query, _ *account.Thread) (err error) {
		d, err = openDownload(c.View, q.path())
		return err
	})
	if err != nil {
		fail(w, err)
		return
	}
	d.send(w, false)
}

func (s *server) receive(reach reach, op func(*fileops.Call, query, io.Reader) (any, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var result any
		err := s.streaming(r, reach, func(c *fileops.Call, q query, t *account.Thread) (err error) {
			result, err = op(c, q, bufio.NewReaderSize(t.Reader(r.Body), 256<<10))
			return err
		})
		answer(w, result, err)
	}
}

func (s *server) sendTar(reach reach, op func(*fileops.Call, query, fileops.Sink) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		begun := false
		err := s.streaming(r, reach, func(c *fileops.Call, q query, t *account.Thread) error {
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
		} else if err != nil {
			fail(w, err)
		}
	}
}

func headerJSON(v any) string {
	encoded, _ := json.Marshal(v) // of our own plain types
	return text.ASCIIJSON(encoded)
}
