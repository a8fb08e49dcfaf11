package fileapi

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"time"

	"golang.org/x/sync/semaphore"

	"sallyport/api/files"
	"sallyport/internal/agentproto"
	"sallyport/internal/fileerr"
	"sallyport/internal/guest/account"
	"sallyport/internal/guest/fileops"
	"sallyport/internal/guest/safepath"
)

const (
	maxBody = 96 << 20 // of a JSON request: a file of 64 MiB in base64, and room to spare
	// A request that works in memory reserves its body's size, and at least minRequestMemory, of requestMemory.
	requestMemory    = 128 << 20
	minRequestMemory = 16 << 20
	// operationTimeout bounds a search or a read, which a huge tree or file could make endless.
	operationTimeout = time.Minute
)

// Sandbox is what the routes need to know about the sandbox.
type Sandbox struct {
	User account.User // the default user
	Dir  string       // where an unconfined relative path starts
	// Lookup finds the user that a request names.
	Lookup func(string) (account.User, error)

	// View confines Sallyport's own routes. These three are as in a fileops.Call.
	View   safepath.View
	Mounts []string
	State  *fileops.State
}

type server struct {
	sandbox func() (Sandbox, error)
	memory  *semaphore.Weighted
	undo    undoHistory // guarded by fileops.State.EditMu
}

// Register adds the routes to mux. sandbox is called for each request, and fails
// until the agent is configured.
func Register(mux *http.ServeMux, sandbox func() (Sandbox, error)) {
	s := &server{sandbox: sandbox, memory: semaphore.NewWeighted(requestMemory)}
	s.aioRoutes(mux)
	extFormat.Register(mux, s.extRoutes(agentproto.FilesPrefix, confined))
	extFormat.Register(mux, s.extRoutes(agentproto.WorkspaceFilesPrefix, confined))
	extFormat.Register(mux, s.extRoutes(agentproto.SandboxFilesPrefix, wholeSandbox))
	extFormat.Register(mux, s.workspaceRoutes())
	extFormat.Register(mux, s.copyRoutes())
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
	if err := s.memory.Acquire(r.Context(), max(size, minRequestMemory)); err != nil {
		return err
	}
	defer s.memory.Release(max(size, minRequestMemory))

	// A client that stalls must not keep the others waiting for ever.
	control := http.NewResponseController(w)
	_ = control.SetReadDeadline(time.Now().Add(10 * operationTimeout))
	body := bytes.NewBuffer(make([]byte, 0, max(r.ContentLength, 0)+bytes.MinRead))
	if n, err := body.ReadFrom(io.LimitReader(r.Body, maxBody+1)); err != nil {
		return fileerr.Errorf(files.InvalidRequest, "", "reading the request: %v", err)
	} else if n > maxBody {
		return tooLarge
	}
	_ = control.SetReadDeadline(time.Time{})
	_ = control.SetWriteDeadline(time.Now().Add(10 * operationTimeout))

	ctx, cancel := context.WithTimeout(r.Context(), operationTimeout)
	defer cancel()
	fn(ctx, body.Bytes())
	return nil
}

// extent says how far an operation may go.
type extent int

const (
	confined     extent = iota
	wholeSandbox        // files.ReachSandbox
	everywhere          // for AIO's routes and an admin's copy, whose relative paths start at Sandbox.Dir
)

// asUser runs fn with the rights of user, or else the default user's.
func (s *server) asUser(ctx context.Context, user string, r extent, fn func(*fileops.Call, *account.Thread) error) error {
	sandbox, err := s.sandbox()
	if err != nil {
		return err
	}
	if user != "" {
		if sandbox.User, err = sandbox.Lookup(user); err != nil {
			return fileerr.Errorf(files.InvalidRequest, "", "%.300v", err)
		}
	}
	c := &fileops.Call{View: sandbox.View, Mounts: sandbox.Mounts, State: sandbox.State, Context: ctx}
	switch r {
	case confined:
	case wholeSandbox:
		c.View = c.AsShell()
	case everywhere:
		c.View = safepath.Unconfined(sandbox.Dir)
	}
	return account.AsCommand(sandbox.User, func(t *account.Thread) error { return fn(c, t) })
}
