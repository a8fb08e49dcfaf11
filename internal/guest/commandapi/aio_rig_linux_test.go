package commandapi_test

import (
	"bytes"
	"encoding/json"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"sallyport/internal/agentproto"
	"sallyport/internal/aio"
	"sallyport/internal/guest/agenttest"
)

var (
	bigHeredoc, bigHeredocSize = agenttest.Heredoc(256 << 10) // twice the kernel's limit on an argument
)

type aioRig struct {
	*agenttest.Agent
	t *testing.T
}

func newAIORig(t *testing.T, d agentproto.Defaults) *aioRig { return &aioRig{agenttest.Start(t, d), t} }

// eachShell runs test on an image that has bash, and on one whose only shell is dash.
func eachShell(t *testing.T, test func(*testing.T, *aioRig)) {
	t.Parallel()
	var both sync.WaitGroup // they mostly wait, so they need not count as two parallel tests
	defer both.Wait()
	for shell, name := range map[string]string{"bash": "bash", "dash": "sh"} {
		run := func(t *testing.T) {
			bin := t.TempDir()
			for _, tool := range []string{shell, "cat", "sleep", "wc", "yes", "head", "stty", "nohup"} {
				path, err := exec.LookPath(tool)
				if err != nil {
					t.Skipf("%s is not installed", tool)
				}
				must(t, os.Symlink(path, filepath.Join(bin, strings.Replace(tool, shell, name, 1))))
			}
			test(t, newAIORig(t, agentproto.Defaults{Env: []string{"PATH=" + bin}}))
		}
		both.Go(func() { t.Run(shell, run) })
	}
}

// call sends body, as it is if it is a string, and returns the status and the reply.
func call[T any](r *aioRig, route string, body any) (int, T) {
	r.t.Helper()
	method, path, _ := strings.Cut(route, " ")
	data, err := json.Marshal(body)
	must(r.t, err)
	if raw, ok := body.(string); ok {
		data = []byte(raw)
	}
	req, err := http.NewRequestWithContext(r.t.Context(), method, r.URL+path, bytes.NewReader(data))
	must(r.t, err)
	resp, err := (&http.Client{Transport: r, Timeout: time.Minute}).Do(req)
	must(r.t, err)
	defer resp.Body.Close()
	var reply T
	must(r.t, json.NewDecoder(resp.Body).Decode(&reply))
	return resp.StatusCode, reply
}

// data returns the data of a call that must succeed.
func data[T any](r *aioRig, route string, body any) T {
	r.t.Helper()
	status, e := call[aio.Envelope[T]](r, route, body)
	if status != http.StatusOK || !e.Success {
		r.t.Fatalf("%s: status %d: %s", route, status, e.Message)
	}
	return e.Data
}

func (r *aioRig) wantRefusal(route string, body any, status int, message string) {
	r.t.Helper()
	got, e := call[aio.Envelope[any]](r, route, body)
	if got != status || e.Success || !strings.Contains(e.Message, message) {
		r.t.Errorf("%s: got %d %q, want %d %q", route, got, e.Message, status, message)
	}
}

func codeOf(code *int) int {
	if code == nil {
		return -1000
	}
	return *code
}
