package fileapi

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"net/http"

	"sallyport/api/files"
	"sallyport/internal/agentproto"
	"sallyport/internal/fileerr"
	"sallyport/internal/guest/account"
	"sallyport/internal/guest/fileops"
	"sallyport/internal/guest/safepath"
)

func (s *server) extRoutes(mux *http.ServeMux) {
	type call = fileops.Call
	extRoute(s, mux, "read", (*call).Read)
	extRoute(s, mux, "stat", (*call).Stat)
	extRoute(s, mux, "list", (*call).List)
	extRoute(s, mux, "glob", (*call).Glob)
	extRoute(s, mux, "grep", (*call).Grep)
	extRoute(s, mux, "image", (*call).Image)
	extRoute(s, mux, "download", (*call).Download)
	extRoute(s, mux, "upload", (*call).Upload)
	extRoute(s, mux, "create", (*call).Create)
	extRoute(s, mux, "edit", (*call).Edit)
	extRoute(s, mux, "patch", (*call).Patch)
	extRoute(s, mux, "mkdir", (*call).Mkdir)
	extRoute(s, mux, "delete", (*call).Delete)
	extRoute(s, mux, "manifest", (*call).Apply)
	s.streamRoutes(mux)
}

func extRoute[Request, Result any](s *server, mux *http.ServeMux, name string, op func(*fileops.Call, Request) (Result, error)) {
	mux.HandleFunc("POST "+agentproto.FilesPrefix+name, func(w http.ResponseWriter, r *http.Request) {
		err := s.buffered(w, r, func(ctx context.Context, body []byte) {
			var request Request
			var result Result
			var common struct{ User string }
			in := json.NewDecoder(bytes.NewReader(body))
			in.DisallowUnknownFields() // a misspelt or newer option must not be ignored
			if err := cmp.Or(in.Decode(&request), json.Unmarshal(body, &common)); err != nil {
				fail(w, fileerr.Errorf(files.InvalidRequest, "", "reading the request: %.300v", err))
				return
			}
			err := s.as(ctx, common.User, confined, func(c *fileops.Call, _ *account.Thread) (err error) {
				result, err = op(c, request)
				return err
			})
			answer(w, result, err)
		})
		if err != nil {
			fail(w, err)
		}
	})
}

// reach says how far an operation may go.
type reach bool

const (
	confined   reach = false
	everywhere reach = true
)

// as runs fn with the rights of user, or else the default user's.
func (s *server) as(ctx context.Context, user string, r reach, fn func(*fileops.Call, *account.Thread) error) error {
	box, err := s.sandbox()
	if err != nil {
		return err
	}
	if user != "" {
		if box.User, err = box.Lookup(user); err != nil {
			return fileerr.Errorf(files.InvalidRequest, "", "%.300v", err)
		}
	}
	c := &fileops.Call{View: box.View, Mounts: box.Mounts, State: box.State, Context: ctx}
	if r == everywhere {
		c.View = safepath.Everything(box.Dir)
	}
	return account.As(box.User, func(t *account.Thread) error { return fn(c, t) })
}

func answer(w http.ResponseWriter, result any, err error) {
	if err != nil {
		fail(w, err)
		return
	}
	writeJSON(w, http.StatusOK, result)
}

func fail(w http.ResponseWriter, err error) {
	e := fileerr.Classify("", err)
	writeJSON(w, e.Code.HTTPStatus(), e)
}
