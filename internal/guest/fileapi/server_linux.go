package fileapi

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"time"

	"golang.org/x/sync/semaphore"

	"sallyport/api/files"
	"sallyport/internal/fileerr"
	"sallyport/internal/guest/account"
	"sallyport/internal/guest/fileops"
	"sallyport/internal/guest/safepath"
)

const (
	maxBody = 96 << 20 // of a JSON request: a file of 64 MiB in base64, and room to spare
	// A request that works in memory takes its body's size, and at least minShare, out of memoryShares.
	memoryShares = 128 << 20
	minShare     = 16 << 20
	// patience bounds a search or a read, which a huge tree or file could make endless.
	patience = time.Minute
)

// Sandbox is what the routes need to know about the sandbox.
type Sandbox struct {
	User account.User // the default user
	Dir  string       // where an unconfined relative path starts
	// Lookup finds the user that a request names.
	Lookup func(string) (account.User, error)

	// View confines the extensions. These three are as in a fileops.Call.
	View   safepath.View
	Mounts []string
	State  *fileops.State
}

type server struct {
	sandbox func() (Sandbox, error)
	memory  *semaphore.Weighted
	undo    history // guarded by the state's Editing
}

// Register adds the routes to mux. sandbox is called for each request, and fails
// until the agent is configured.
func Register(mux *http.ServeMux, sandbox func() (Sandbox, error)) {
	s := &server{sandbox: sandbox, memory: semaphore.NewWeighted(memoryShares)}
	s.aioRoutes(mux)
	s.extRoutes(mux)
}

// buffered waits until there is memory for r, and runs fn with its body.
func (s *server) buffered(w http.ResponseWriter, r *http.Request, fn func(context.Context, []byte)) error {
	tooLarge := fileerr.Errorf(files.TooLarge, "", "a request has at most %d MiB; upload a larger file as a stream", maxBody>>20)
	size := r.ContentLength
	if size > maxBody {
		return tooLarge
	} else if size < 0 {
		size = maxBody
	}
	if err := s.memory.Acquire(r.Context(), max(size, minShare)); err != nil {
		return err
	}
	defer s.memory.Release(max(size, minShare))

	// A client that stalls must not keep the others waiting for ever.
	control := http.NewResponseController(w)
	_ = control.SetReadDeadline(time.Now().Add(10 * patience))
	body := bytes.NewBuffer(make([]byte, 0, max(r.ContentLength, 0)+bytes.MinRead))
	if n, err := body.ReadFrom(io.LimitReader(r.Body, maxBody+1)); err != nil {
		return fileerr.Errorf(files.InvalidRequest, "", "reading the request: %v", err)
	} else if n > maxBody {
		return tooLarge
	}
	_ = control.SetReadDeadline(time.Time{})
	_ = control.SetWriteDeadline(time.Now().Add(10 * patience))

	ctx, cancel := context.WithTimeout(r.Context(), patience)
	defer cancel()
	fn(ctx, body.Bytes())
	return nil
}

func writeJSON(w http.ResponseWriter, status int, v any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	out := json.NewEncoder(w)
	out.SetEscapeHTML(false)
	_ = out.Encode(v) // nobody is left to tell
}
