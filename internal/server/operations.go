package server

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"sync"

	"sallyport/api"
	"sallyport/api/commands"
	"sallyport/api/files"
	"sallyport/internal/agentclient"
	"sallyport/internal/agentproto"
	"sallyport/internal/store/snapshot"
)

const (
	// maxOperation bounds a body that carries a command or files. It is held in memory,
	// so a key may have only maxLarge of over largeBody at a time, and the rest wait.
	maxOperation = 48 << 20
	largeBody    = 1 << 20
	maxLarge     = 4
)

// operationRoutes are what an agent framework does in a sandbox.
func (s *Server) operationRoutes() []route {
	routes := []route{
		{pattern: "POST /v1/sandboxes/{id}/exec", handle: onCommands(s, runner.Exec)},
		{pattern: "POST /v1/sandboxes/{id}/exec/stream", handle: s.inSandbox(s.execStream)},
		{pattern: "POST /v1/sandboxes/{id}/run_bash", handle: onCommands(s, runner.RunBash)},
		{pattern: "POST /v1/sandboxes/{id}/run_python", handle: onCommands(s, runner.RunPython)},
		{pattern: "GET /v1/sandboxes/{id}/processes", handle: s.inSandbox(listProcesses)},
		{pattern: "POST /v1/sandboxes/{id}/processes/{process}/stdin", handle: s.inSandbox(s.writeStdin)},
		{pattern: "POST /v1/sandboxes/{id}/processes/{process}/stop", handle: s.inSandbox(s.stopProcess)},
		{pattern: "GET /v1/sandboxes/{id}/processes/{process}/stream", handle: s.inSandbox(s.followProcess)},
		{pattern: "GET /v1/sandboxes/{id}/network", handle: s.inSandbox(getNetwork)},
		{pattern: "POST /v1/sandboxes/{id}/ports", handle: s.inSandbox(s.exposePort)},

		{pattern: "POST /v1/sandboxes/{id}/files/read", handle: onFiles(s, (*agentclient.Files).Read)},
		{pattern: "POST /v1/sandboxes/{id}/files/stat", handle: onFiles(s, (*agentclient.Files).Stat)},
		{pattern: "POST /v1/sandboxes/{id}/files/exists", handle: onFiles(s, exists)},
		{pattern: "POST /v1/sandboxes/{id}/files/list", handle: onFiles(s, (*agentclient.Files).List)},
		{pattern: "POST /v1/sandboxes/{id}/files/glob", handle: onFiles(s, (*agentclient.Files).Glob)},
		{pattern: "POST /v1/sandboxes/{id}/files/grep", handle: onFiles(s, (*agentclient.Files).Grep)},
		{pattern: "POST /v1/sandboxes/{id}/files/delete", handle: onFiles(s, withoutResult((*agentclient.Files).Delete))},
		{pattern: "POST /v1/sandboxes/{id}/files/mkdir", handle: onFiles(s, withoutResult((*agentclient.Files).Mkdir))},
		{pattern: "POST /v1/sandboxes/{id}/files/create", handle: onFiles(s, (*agentclient.Files).Create)},
		{pattern: "POST /v1/sandboxes/{id}/files/edit", handle: onFiles(s, (*agentclient.Files).Edit)},
		{pattern: "POST /v1/sandboxes/{id}/files/patch", handle: onFiles(s, (*agentclient.Files).Patch)},
		{pattern: "POST /v1/sandboxes/{id}/files/image", handle: onFiles(s, (*agentclient.Files).Image)},
		{pattern: "POST /v1/sandboxes/{id}/files/upload", handle: onFiles(s, (*agentclient.Files).Upload)},
		{pattern: "POST /v1/sandboxes/{id}/files/download", handle: onFiles(s, (*agentclient.Files).Download)},
		{pattern: "GET /v1/sandboxes/{id}/files/content", handle: s.withFiles(getContent)},
		{pattern: "PUT /v1/sandboxes/{id}/files/content", handle: s.withFiles(putContent)},
		{pattern: "GET /v1/sandboxes/{id}/files/tar", handle: s.withFiles(getTar)},
		{pattern: "PUT /v1/sandboxes/{id}/files/tar", handle: s.withFiles(putTar)},
		{pattern: "POST /v1/sandboxes/{id}/manifest", handle: s.inSandbox(s.postManifest)},

		{pattern: "POST /v1/sandboxes/{id}/snapshots", handle: s.inSandbox(s.saveSnapshot)},
		{pattern: "POST /v1/sandboxes/{id}/restore", handle: s.inSandbox(s.restoreSnapshot)},
		{pattern: "POST /v1/sandboxes/{id}/resume", handle: s.resume},
		{pattern: "GET /v1/snapshots", handle: s.listSnapshots},
		{pattern: "GET /v1/snapshots/{name}", handle: s.downloadSnapshot},
		{pattern: "PUT /v1/snapshots/{name}", handle: s.uploadSnapshot},
		{pattern: "DELETE /v1/snapshots/{name}", handle: s.removeSnapshot},
	}
	for i, r := range routes {
		routes[i].handle, routes[i].access = withCodes(r.handle), clients
	}
	return append(routes, s.mcpRoutes()...)
}

// withCodes replies to the errors of commands, files and snapshots.
func withCodes(next handler) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		err := next(w, r)
		if err == nil {
			return nil
		}
		status, p := statusOf(err), api.Error{Message: err.Error()}
		if e, ok := errors.AsType[*files.Error](err); ok {
			status, p.Code, p.Path = e.Code.HTTPStatus(), string(e.Code), e.Path
		} else if e, ok := errors.AsType[*commands.Error](err); ok {
			status, p.Code = e.Code.HTTPStatus(), string(e.Code)
		}
		switch {
		case errors.Is(err, snapshot.ErrNotFound):
			status, p.Code = http.StatusNotFound, api.CodeSnapshotNotFound
		case errors.Is(err, snapshot.ErrFull):
			status, p.Code = http.StatusInsufficientStorage, api.CodeSnapshotQuota
		case errors.Is(err, snapshot.ErrName):
			status = http.StatusBadRequest
		case errors.Is(err, agentproto.ErrUnreachable), errors.Is(err, agentproto.ErrGone):
			status = http.StatusBadGateway
		}
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(status)
		_ = json.NewEncoder(w).Encode(p)
		return nil
	}
}

// largeBodies has each client's turns at sending one.
type largeBodies struct{ turns sync.Map }

// take waits for one of the caller's turns. release may be repeated.
func (l *largeBodies) take(r *http.Request) (release func(), err error) {
	client, _ := caller(r)
	stored, _ := l.turns.LoadOrStore(client.Name, make(chan struct{}, maxLarge))
	turns := stored.(chan struct{})
	select {
	case turns <- struct{}{}:
		return sync.OnceFunc(func() { <-turns }), nil
	case <-r.Context().Done():
		return nil, r.Context().Err()
	}
}

// pass gives a request to a handler that reads the body itself, in a turn if that is large.
func (l *largeBodies) pass(w http.ResponseWriter, r *http.Request, next http.Handler) error {
	size := r.ContentLength
	if size < 0 {
		head := new(bytes.Buffer)
		size, _ = head.ReadFrom(io.LimitReader(r.Body, largeBody+1)) // next meets any error again
		r.Body = io.NopCloser(io.MultiReader(head, r.Body))
	}
	if size > largeBody {
		release, err := l.take(r)
		if err != nil {
			return err
		}
		defer release()
	}
	next.ServeHTTP(w, r)
	return nil
}

// read decodes a request's body, which may be empty or large, and runs then.
func (l *largeBodies) read(w http.ResponseWriter, r *http.Request, into any, then func() error) error {
	if r.ContentLength < 0 || r.ContentLength > largeBody {
		release, err := l.take(r)
		if err != nil {
			return err
		}
		defer release()
		counted := &countingBody{ReadCloser: r.Body}
		r.Body = counted
		if err := decodeAll(w, r, into); err != nil {
			return err
		} else if counted.n <= largeBody { // it only had no length
			release()
		}
	} else if r.ContentLength > 0 {
		if err := decodeAll(w, r, into); err != nil {
			return err
		}
	}
	return then()
}

// decodeAll reads to the body's end, since only then does net/http notice a hang-up.
func decodeAll(w http.ResponseWriter, r *http.Request, into any) error {
	err := decode(w, r, maxOperation, into)
	if err == nil {
		_, _ = io.CopyN(io.Discard, r.Body, maxBody)
	}
	return err
}

type countingBody struct {
	io.ReadCloser
	n int
}

func (b *countingBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	b.n += n
	return n, err
}

// abort breaks off a reply that has begun, so that it cannot be taken for whole.
func abort() { panic(http.ErrAbortHandler) }
