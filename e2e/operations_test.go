package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"strings"
	"syscall"
	"testing"

	"sallyport/api"
	"sallyport/e2e/lab"
)

// restClient is one key on clients_listen.
type restClient struct {
	t        *testing.T
	url, key string
}

// clientsHome starts a daemon that has two clients.
func clientsHome(t *testing.T, options ...lab.Option) (home *lab.Home, alice, bob restClient) {
	address := fmt.Sprintf("127.0.0.1:%d", unusedPort(t))
	alice, bob = restClient{t, "http://" + address, "the-key-of-alice-0"}, restClient{t, "http://" + address, "the-key-of-bob-000"}
	home = lab.NewHome(t, append(options, lab.Set("launcher.clients_listen", address),
		lab.Set("launcher.clients", []map[string]string{{"name": "alice", "key": alice.key}, {"name": "bob", "key": bob.key}}))...)
	home.List(t)
	return home, alice, bob
}

// call sends to a route under /v1/, and wants a status.
func (c restClient) call(want int, line, body string) string {
	c.t.Helper()
	method, route, _ := strings.Cut(line, " ")
	status, reply := callURL(c.t, method, c.url+"/v1/"+route, c.key, body)
	if status != want {
		c.t.Fatalf("%s: got %d %.500s, want %d", line, status, reply, want)
	}
	return reply
}

func (c restClient) command(route, body string) (result api.CommandResult) {
	c.t.Helper()
	lab.Check(c.t, json.Unmarshal([]byte(c.call(http.StatusOK, "POST sandboxes/"+route, body)), &result))
	return result
}

func TestAClientWorksThroughREST(t *testing.T) {
	t.Parallel()
	asked, denied := lab.NewHost(t, "asked"), lab.NewHost(t, "denied")
	home, alice, bob := clientsHome(t, lab.Set("sandbox.network.deny_domains", []string{denied.Name}))
	alice.call(201, "POST sandboxes", `{"id": "a", "manifest": {"environment": {"WORD": "set"}, "ephemeral": ["key"],
		"files": [{"path": "key", "content": "secret"}, {"path": "index.html", "content": "served"}]}}`)

	// A Python prompt, which appears only on a terminal.
	last := alice.command("a/exec", `{"command": "exec python3 -q", "terminal": true, "yield_ms": 0}`)
	stdin := "a/processes/" + last.ProcessID + "/stdin"
	converse := func(input, want string) {
		t.Helper()
		seen := ""
		if input == "" {
			seen = last.Output
		}
		lab.Eventually(t, "the prompt to say "+want, func() bool {
			typed, _ := json.Marshal(input)
			last, input = alice.command(stdin, fmt.Sprintf(`{"input": %s, "yield_ms": 50}`, typed)), ""
			seen += last.Output
			return strings.Contains(seen, want)
		})
	}
	converse("", ">>> ")
	converse("import os, time; n = 6 * 7\n", "\n>>> ")
	converse("print('a' + 'sleep'); time.sleep(600)\n", "asleep")
	converse("\x03", "KeyboardInterrupt\r\n>>> ")
	converse("print(n, os.environ['WORD'])\n", "42 set\r\n>>> ")
	if end := alice.command(stdin, `{"input": "exit(5)\n", "yield_ms": 60000}`); end.ExitCode == nil || *end.ExitCode != 5 {
		t.Errorf("the prompt ended with %+v", end)
	}

	result := alice.command("a/run_bash", fmt.Sprintf(`{"command": "curl -s http://%s/; curl -s https://%s/"}`, denied, asked))
	states := map[string]string{}
	for _, b := range result.Blocked {
		states[b.Host] = string(b.State)
	}
	if len(states) != 2 || states[asked.Name] != "waiting" || states[denied.Name] != "refused" || result.Incomplete {
		t.Errorf("blocked: %+v", result.BlockedList)
	}

	alice.command("a/run_bash", `{"command": "python3 -m http.server -b 127.0.0.1 3000 >/dev/null 2>&1 &"}`)
	var endpoint struct{ Address string }
	lab.Check(t, json.Unmarshal([]byte(alice.call(200, "POST sandboxes/a/ports", `{"port": 3000}`)), &endpoint))
	if page := awaitStatus(t, 200, "http://"+endpoint.Address+"/"); page != "served" {
		t.Errorf("the port serves %q", page)
	}

	// The agent forgets a manifest when it ends.
	s := lab.Sandbox{Home: home, ID: "a"}
	lab.Docker(t, "kill", string(s.Container(t, "sandbox")))
	awaitState(t, s, "stopped")
	home.Run(t, "start", "a").OK()
	if got := alice.command("a/run_bash", `{"command": "echo $WORD; cat key"}`).Output; got != "set\nsecret" {
		t.Errorf("after a start: %q", got)
	}
	alice.call(200, "POST sandboxes/a/snapshots", "")
	for _, line := range []string{"POST sandboxes/a/exec", "GET sandboxes/a/files/content?path=key", "POST sandboxes/a/resume", "GET snapshots/a"} {
		bob.call(404, line, `{"command": "cat key"}`)
	}
	alice.call(204, "DELETE sandboxes/a", "")
	bob.call(404, "POST sandboxes/a/resume", "")
	alice.call(200, "POST sandboxes/a/resume", "")
	if got := alice.command("a/run_bash", `{"command": "ls; echo $WORD"}`).Output; got != "index.html\n\n" {
		t.Errorf("the resumed sandbox has %q", got)
	}
}

const (
	oddTree = `mkdir -p empty 'a b/ü' && chmod 750 'a b' && echo run >run.sh && chmod 755 run.sh && echo p >private && chmod 600 private &&
		ln -s run.sh link && ln -s /etc/passwd outside && ln -s nowhere dangling && ln run.sh hard &&
		echo n >$'new\nline' && echo x >$'\xff\xfe' && echo d >./-dash && echo l >"a b/ü/$(printf 'n%.0s' {1..200})"`
	describeTree = `find . -mindepth 1 -printf '%y %m %p %l\n' -type f -exec cat {} + | LC_ALL=C sort`
)

func TestSnapshotsFromTheCommandLine(t *testing.T) {
	t.Parallel()
	home := lab.NewHome(t)
	s := home.NewSandbox(t)
	tree := s.Sh(t, "cd /workspace && %s && %s", oddTree, describeTree).OK().WantText("d 755 ./empty", "f 600 ./private", "./\xff\xfe").Stdout
	home.Run(t, "snapshot", "save", s.ID, "work").OK().WantStdout("work\n")
	home.Run(t, "snapshot", "ls").OK().WantText("work", s.ID)

	home.Run(t, "snapshot", "restore", "work", "--name", "copy").OK().WantStdout("copy\n")
	restored := lab.Sandbox{Home: home, ID: "copy"}
	restored.Sh(t, "cd /workspace && [ hard -ef run.sh ] && %s", describeTree).OK().WantStdout(tree)
	s.Sh(t, "cd /workspace && rm -r empty run.sh && echo new >new").OK()
	home.Run(t, "snapshot", "restore", "work", s.ID).OK()
	s.Sh(t, "cd /workspace && %s", describeTree).WantStdout(tree)

	changed := s.Sh(t, "cd /workspace && rm link && echo new >new && %s", describeTree).OK().Stdout
	path := home.Dir + "/snapshots/admin/work.snapshot"
	whole, err := os.ReadFile(path)
	lab.Check(t, err)
	flipped := []byte(string(whole))
	flipped[len(whole)-40] ^= 1
	for _, damaged := range [][]byte{whole[:len(whole)-40], flipped} {
		lab.Check(t, os.WriteFile(path, damaged, 0o600))
		home.Run(t, "snapshot", "restore", "work", s.ID).WantCode(1).WantText("archive")
		s.Sh(t, "cd /workspace && %s", describeTree).WantStdout(changed)
	}
	home.Run(t, "snapshot", "restore", "work").WantCode(1).WantStdout("")
	if ids := home.List(t); len(ids) != 2 {
		t.Errorf("a failed restore left one of %q", ids)
	}
	home.Run(t, "snapshot", "rm", "work").OK()
	home.Run(t, "snapshot", "ls", "--json").WantStdout("[]\n")
}

func TestExecScopesAndTimeouts(t *testing.T) {
	t.Parallel()
	s := lab.NewHome(t).NewSandbox(t)
	in := func(scope string, args ...string) []string {
		return append([]string{"exec", "--scope", scope, s.ID}, args...)
	}
	s.Home.Run(t, in("a", "--", "cd", "/tmp")...).OK()
	s.Home.Run(t, in("a", "--", "export", "X=it's $kept")...).OK()
	s.Home.Run(t, in("b", "--", "echo x$X; (exit 3)")...).WantCode(3).WantStdout("x\n")
	s.Home.Run(t, in("a", "--timeout", "1", "--", "echo begun; sleep 600")...).WantCode(124).WantText("begun", "--timeout")
	p := s.Home.Start(t, in("a", "--", "echo streamed; sleep 600")...)
	p.Await("streamed")
	p.Signal(syscall.SIGINT)
	p.Wait().WantCode(130)
	s.Home.Run(t, in("a", "--", `echo "$PWD $X"`)...).OK().WantStdout("/tmp it's $kept\n")

	s.Home.Run(t, "exec", "--timeout", "60", s.ID, "--", "bash", "-c", "exit 9").WantCode(9)
	for _, stubborn := range []string{"trap '' TERM; sleep 612 & echo begun; wait", "(trap '' TERM; exec sleep 612) & echo begun; wait"} {
		s.Home.Run(t, "exec", "--timeout", "2s", s.ID, "--", "bash", "-c", stubborn).WantCode(124).WantStdout("begun\n")
		lab.Eventually(t, "the group to be gone", func() bool { return s.Sh(t, `cat /proc/*/cmdline | tr '\0' ' ' | grep -q 'sleep 61[2]'`).Code == 1 })
	}
	s.Home.Run(t, "exec", "--timeout", "soon", s.ID, "--", "true").WantCode(ownFailure).WantText("write seconds")
}
