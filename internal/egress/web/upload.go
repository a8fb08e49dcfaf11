package web

import (
	"errors"
	"io"
	"maps"
	"net/http"
	"net/textproto"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/net/http/httpguts"
)

// continueTime is how long a client that expects a 100 waits for the origin's.
const continueTime = time.Second

// interim passes on the 1xx replies that come before the final one.
type interim struct {
	w http.ResponseWriter
	// released is closed once the request's body may be read. Before that, net/http
	// would take a read as its cue to send a 100 that the origin never did.
	released chan struct{}
	release  func()

	mu    sync.Mutex
	ended bool
}

func newInterim(w http.ResponseWriter, r *http.Request) *interim {
	i := &interim{w: w, released: make(chan struct{}), ended: !r.ProtoAtLeast(1, 1)}
	i.release = sync.OnceFunc(func() { close(i.released) })
	if i.ended || !httpguts.HeaderValuesContainsToken(r.Header["Expect"], "100-continue") {
		i.release()
	}
	return i
}

func (i *interim) pass(status int, header textproto.MIMEHeader) {
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.ended {
		return
	}
	h := i.w.Header()
	maps.Copy(h, header)
	stripHopByHop(h)
	i.w.WriteHeader(status)
	clear(h)
	if status == http.StatusContinue {
		i.release()
	}
}

// end leaves the ResponseWriter to the final reply.
func (i *interim) end() {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.ended = true
}

// upload is a request's body on its way to the origin.
type upload struct {
	body        io.ReadCloser
	interim     *interim
	started     bool
	complete    atomic.Bool
	multiplexed bool
}

func (u *upload) Read(p []byte) (int, error) {
	if !u.started {
		u.started = true
		unanswered := time.AfterFunc(continueTime, func() { u.interim.pass(http.StatusContinue, nil) })
		<-u.interim.released
		unanswered.Stop()
	}
	n, err := u.body.Read(p)
	if errors.Is(err, io.EOF) {
		u.complete.Store(true)
	}
	return n, err
}

// Close leaves an HTTP/1 body to the server. Closing it reads it to its end, which
// would hold up an error reply for as long as the client sends nothing. Closing a
// stream's body instead ends a Read, which the reply would otherwise wait for.
func (u *upload) Close() error {
	if !u.multiplexed {
		return nil
	}
	return u.body.Close()
}
