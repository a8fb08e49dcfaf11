package lab

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"testing"

	"sallyport/internal/home"
	"sallyport/internal/localclient"
)

// DaemonPID returns the process id of the Home's daemon, which it starts if need be.
func (h *Home) DaemonPID(t testing.TB) int {
	t.Helper()
	c := localclient.New(home.Dir(h.Dir))
	about, err := c.Describe(t.Context())
	if err != nil {
		h.Run(t, "ls").OK()
		about, err = c.Describe(t.Context())
	}
	Check(t, err)
	return about.PID
}

// KillDaemon ends the Home's daemon as a crash would.
func (h *Home) KillDaemon(t testing.TB) {
	t.Helper()
	Check(t, syscall.Kill(h.DaemonPID(t), syscall.SIGKILL))
}

// Kill kills the Home's running containers in a role, and returns how many there were.
// It calls the engine itself, since the docker command is too slow to hit a short operation.
func (h *Home) Kill(t testing.TB, role string) (killed int) {
	t.Helper()
	transport := socketTransport(h.lab.socket)
	defer transport.CloseIdleConnections()
	engine := http.Client{Transport: transport, Timeout: patience}
	mine := fmt.Sprintf(`{"name": [%q], "label": [%q]}`, "^"+h.prefix, "sallyport.role="+role)
	listing, err := engine.Get("http://docker/containers/json?filters=" + url.QueryEscape(mine))
	Check(t, err)
	defer listing.Body.Close()
	var found []struct{ ID string }
	Check(t, json.NewDecoder(listing.Body).Decode(&found))
	for _, c := range found {
		reply, err := engine.Post("http://docker/containers/"+c.ID+"/kill", "", nil)
		Check(t, err)
		Check(t, reply.Body.Close())
		if reply.StatusCode == http.StatusNoContent { // it may have ended meanwhile
			killed++
		}
	}
	return killed
}

// BuildOther builds the three programs as another version, and returns the launcher's path.
func BuildOther(t testing.TB, version string) string {
	t.Helper()
	dir := filepath.Join(current(t).dir, Unique("bin"))
	// The build id makes each program differ, even one that does not mention its version.
	Check(t, goBuild(dir, "-buildid="+version+" -X sallyport/internal/version.Version="+version, "sallyport/cmd/..."))
	return filepath.Join(dir, "launcher")
}

// Interruptible sets a hook, and returns a function that makes the engine seem to go
// away: every open call ends, and the socket is missing until restore is called.
func (e *Engine) Interruptible(t testing.TB) (interrupt func() (restore func())) {
	var mu sync.Mutex
	up, cut := context.WithCancel(context.Background())
	e.SetHook(func(w http.ResponseWriter, r *http.Request) bool {
		if IsPull(r) {
			return false
		}
		ctx, cancel := context.WithCancel(r.Context())
		defer cancel()
		mu.Lock()
		until := up
		mu.Unlock()
		defer context.AfterFunc(until, cancel)()
		if until.Err() != nil {
			panic(http.ErrAbortHandler)
		}
		e.proxy.ServeHTTP(w, r.WithContext(ctx))
		return true
	})
	return func() func() {
		Check(t, os.Rename(e.Socket, e.Socket+".away"))
		cut()
		return func() {
			mu.Lock()
			up, cut = context.WithCancel(context.Background())
			mu.Unlock()
			Check(t, os.Rename(e.Socket+".away", e.Socket))
		}
	}
}
