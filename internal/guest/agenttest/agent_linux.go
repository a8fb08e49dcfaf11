package agenttest

import (
	"bytes"
	"crypto/sha256"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"sallyport/internal/agentclient"
	"sallyport/internal/agentproto"
	"sallyport/internal/guest/account"
	"sallyport/internal/guest/proc"
	"sallyport/internal/guest/server"
)

// Token is what an Agent accepts.
const Token = "test-token"

var reaper = sync.OnceValues(proc.NewReaper)

// Agent serves until its test ends. Its user database has root, and ann with uid 4001.
type Agent struct {
	*agentclient.Client
	URL       string
	Workspace string // anyone may write there

	t         testing.TB
	transport http.Transport
}

// Must ends the test at an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Start returns an agent that has the defaults d, in a workspace of its own.
func Start(t testing.TB, d agentproto.Defaults) *Agent {
	a := StartUnconfigured(t)
	d.Workspace = a.Workspace
	Must(t, a.Configure(t.Context(), d))
	return a
}

// StartUnconfigured returns an agent that has no defaults yet.
func StartUnconfigured(t testing.TB) *Agent {
	root := t.TempDir()
	a := &Agent{t: t, Workspace: t.TempDir()}
	Must(t, os.Chmod(filepath.Dir(a.Workspace), 0o755))
	Must(t, os.Chmod(a.Workspace, 0o777))
	Must(t, os.Mkdir(root+"/etc", 0o755))
	Must(t, os.WriteFile(root+"/etc/passwd", []byte("root:x:0:0::/root:/bin/sh\nann:x:4001:4002::/home/ann:/bin/sh\n"), 0o644))
	r, err := reaper()
	Must(t, err)
	l, err := server.Listen(netip.MustParseAddrPort("127.0.0.1:0"))
	Must(t, err)
	a.URL = "http://" + l.Addr().String()
	a.Client = agentclient.NewClient(&a.transport, a.URL, Token)
	var serving sync.WaitGroup
	serving.Go(func() {
		_, _ = server.Serve(l, server.Config{ // it ends with the listener's error
			TokenDigest: sha256.Sum256([]byte(Token)), Reaper: r,
			System: account.System{Root: root, Mounts: func() ([]string, error) { return nil, nil }},
			Dir:    "/", Stdout: os.Stderr, Stderr: os.Stderr, AttachTimeout: server.DefaultAttachTimeout,
		})
	})
	t.Cleanup(func() {
		a.transport.CloseIdleConnections()
		Must(t, l.Close())
		serving.Wait()
	})
	return a
}

// RoundTrip sends r with the token.
func (a *Agent) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	agentproto.Authorize(r.Header, Token)
	return a.transport.RoundTrip(r)
}

// AwaitFile returns a file of the workspace, once it ends in a newline.
func (a *Agent) AwaitFile(name string) string {
	a.t.Helper()
	var content []byte
	Eventually(a.t, name+" is written", func() bool {
		content, _ = os.ReadFile(filepath.Join(a.Workspace, name)) // it may not exist yet
		return bytes.HasSuffix(content, []byte("\n"))
	})
	return string(content)
}

// Server is a shell command that stands for a server left in the background.
const Server = `(i=0; until [ -e cue ] || [ $((i+=1)) = 1500 ]; do sleep 0.02; done; echo log && echo log >&2 && echo alive >after) &`

// WantServerAlive checks that a Server started in the workspace runs, and can write its log.
func (a *Agent) WantServerAlive() {
	a.t.Helper()
	Must(a.t, os.WriteFile(filepath.Join(a.Workspace, "cue"), nil, 0o644))
	a.AwaitFile("after")
}

// Heredoc returns a command of at least size bytes, and its output.
func Heredoc(size int) (command, output string) {
	const line = "it's $(not) `run` \\ \"é\" 012345\n"
	body := strings.Repeat(line, size/len(line)+1)
	return "wc -c <<'END'\n" + body + "END", strconv.Itoa(len(body)) + "\n"
}

// Eventually waits, generously, until holds does.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("still waiting until %s", what)
		}
	}
}

// AwaitDeath waits for the end of the process whose id is the first line of output.
func AwaitDeath(t testing.TB, output string) {
	t.Helper()
	line, _, _ := strings.Cut(output, "\n")
	pid, err := strconv.Atoi(strings.TrimSpace(line))
	Must(t, err)
	Eventually(t, "the process is gone", func() bool {
		stat, err := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
		return err != nil || bytes.Contains(stat, []byte(") Z "))
	})
}
