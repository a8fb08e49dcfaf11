package server

import (
	"bytes"
	"encoding/json"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"sallyport/internal/agent"
	"sallyport/internal/agent/commands"
	"sallyport/internal/aio"
)

const systemPath = "/usr/bin:/bin"

// apiRig is a rig with a workspace, for the command routes.
type apiRig struct {
	*rig
	ext       *commands.Client
	workspace string
}

type withToken struct{}

func (withToken) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	agent.Authorize(r.Header, token)
	return http.DefaultTransport.RoundTrip(r)
}

func newAPIRig(t testing.TB, d agent.Defaults) *apiRig {
	r := &apiRig{rig: unconfiguredRig(t), workspace: t.TempDir()}
	must(t, os.Chmod(filepath.Dir(r.workspace), 0o755))
	must(t, os.Chmod(r.workspace, 0o777))
	d.Workspace = r.workspace
	must(t, r.Configure(t.Context(), d))
	r.ext = commands.NewClient(withToken{}, r.url)
	return r
}

// eachShell runs test on an image that has bash, and on one whose only shell is dash.
func eachShell(t *testing.T, test func(*testing.T, *apiRig)) {
	t.Parallel()
	var both sync.WaitGroup // they mostly wait, so they need not count as two parallel tests
	defer both.Wait()
	for shell, name := range map[string]string{"bash": "bash", "dash": "sh"} {
		run := func(t *testing.T) {
			bin := t.TempDir()
			for _, tool := range []string{shell, "cat", "sleep", "wc", "yes", "head", "stty", "nohup"} {
				path, err := exec.LookPath(tool)
				if err != nil {
					t.Skip(err)
				}
				must(t, os.Symlink(path, filepath.Join(bin, strings.Replace(tool, shell, name, 1))))
			}
			test(t, newAPIRig(t, agent.Defaults{Env: []string{"PATH=" + bin}}))
		}
		both.Go(func() { t.Run(shell, run) })
	}
}

// call sends body, as it is if it is a string, and returns the status and the reply.
func call[T any](r *apiRig, route string, body any) (int, T) {
	r.t.Helper()
	method, path, _ := strings.Cut(route, " ")
	data, err := json.Marshal(body)
	must(r.t, err)
	if raw, ok := body.(string); ok {
		data = []byte(raw)
	}
	req, err := http.NewRequestWithContext(r.t.Context(), method, r.url+path, bytes.NewReader(data))
	must(r.t, err)
	resp, err := (&http.Client{Transport: withToken{}, Timeout: time.Minute}).Do(req)
	must(r.t, err)
	defer resp.Body.Close()
	var reply T
	must(r.t, json.NewDecoder(resp.Body).Decode(&reply))
	return resp.StatusCode, reply
}

// data returns the data of a call that must succeed.
func data[T any](r *apiRig, route string, body any) T {
	r.t.Helper()
	status, e := call[aio.Envelope[T]](r, route, body)
	if status != http.StatusOK || !e.Success {
		r.t.Fatalf("%s: status %d: %s", route, status, e.Message)
	}
	return e.Data
}

func (r *apiRig) wantRefusal(route string, body any, status int, message string) {
	r.t.Helper()
	got, e := call[aio.Envelope[any]](r, route, body)
	if got != status || e.Success || !strings.Contains(e.Message, message) {
		r.t.Errorf("%s: got %d %q, want %d %q", route, got, e.Message, status, message)
	}
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("still waiting until %s", what)
		}
	}
}

func pidIn(t testing.TB, output string) int {
	t.Helper()
	line, _, _ := strings.Cut(output, "\n")
	pid, err := strconv.Atoi(strings.TrimSpace(line))
	must(t, err)
	return pid
}

func awaitDeath(t testing.TB, pid int) {
	t.Helper()
	eventually(t, "the process is gone", func() bool {
		stat, err := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
		return unix.Kill(pid, 0) != nil || err == nil && bytes.Contains(stat, []byte(") Z "))
	})
}

func (r *apiRig) awaitFile(name string) string {
	r.t.Helper()
	var content []byte
	eventually(r.t, name+" is written", func() bool {
		content, _ = os.ReadFile(filepath.Join(r.workspace, name))
		return bytes.HasSuffix(content, []byte("\n"))
	})
	return string(content)
}

func codeOf(code *int) int {
	if code == nil {
		return -1000
	}
	return *code
}

// bigHeredoc is far past the kernel's limit on an argument, and prints bigHeredocSize.
var bigHeredoc = "wc -c <<'END'\n" + strings.Repeat("it's $(not) `run` \\ \"é\" 012345\n", 100_000) + "END"

const bigHeredocSize = "3200000\n"

// logsOnCue stands for a server: it outlives its command, and writes when the file "cue" appears.
const logsOnCue = `(until [ -e cue ]; do sleep 0.02; done; echo log && echo log >&2 && echo alive >after) &`

func (r *apiRig) wantServerAlive() {
	r.t.Helper()
	must(r.t, os.WriteFile(filepath.Join(r.workspace, "cue"), nil, 0o644))
	r.awaitFile("after")
}
