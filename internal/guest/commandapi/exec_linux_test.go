package commandapi_test

import (
	"context"
	"errors"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"sallyport/api/commands"
	"sallyport/internal/agentclient"
	"sallyport/internal/agentproto"
	"sallyport/internal/guest/agenttest"
	"sallyport/internal/modeltext"
)

var (
	must      = agenttest.Must
	atOnce    = commands.Milliseconds(0)
	patiently = commands.Milliseconds(time.Minute)
)

type rig struct {
	*agenttest.Agent
	c *agentclient.Commands
	t testing.TB
}

func newRig(t testing.TB, d agentproto.Defaults) *rig {
	a := agenttest.Start(t, d)
	return &rig{a, agentclient.NewClient(a, a.URL, "").Commands(), t}
}

func (r *rig) ok(result commands.Result, err error) commands.Result {
	r.t.Helper()
	must(r.t, err)
	return result
}

func (r *rig) exec(req commands.ExecRequest) commands.Result {
	r.t.Helper()
	return r.ok(r.c.Exec(r.t.Context(), req))
}

// start returns the id of a command that is still running.
func (r *rig) start(command string) string {
	r.t.Helper()
	return r.exec(commands.ExecRequest{Command: command, YieldMS: atOnce}).ProcessID
}

func (r *rig) write(id string, req commands.WriteRequest) commands.Result {
	r.t.Helper()
	return r.ok(r.c.Write(r.t.Context(), id, req))
}

func (r *rig) want(got commands.Result, code int, output string) {
	r.t.Helper()
	if got.ExitCode == nil || *got.ExitCode != code || got.Output != output || got.ProcessID != "" {
		r.t.Errorf("got %.300q; want code %d and %q", modeltext.Result(got, 0), code, output)
	}
}

func wantError(t *testing.T, err error, code commands.Code, message string) {
	t.Helper()
	if e, ok := errors.AsType[*commands.Error](err); !ok || e.Code != code || !strings.Contains(e.Message, message) {
		t.Errorf("got %#v, want %s with %q", err, code, message)
	}
}

func TestExecSettings(t *testing.T) {
	r := newRig(t, agentproto.Defaults{Env: []string{"A=sandbox", "B=sandbox"}})
	must(t, os.Mkdir(r.Workspace+"/sub", 0o755))
	must(t, os.WriteFile(r.Workspace+"/.profile", []byte("C=login\n"), 0o644))
	home := map[string]string{"HOME": r.Workspace}
	for want, req := range map[string]commands.ExecRequest{
		r.Workspace + "\n":     {Command: "pwd"},
		r.Workspace + "/sub\n": {Command: "pwd", Dir: "sub"},
		"bash\n":               {Command: "echo $0"},
		"/bin/sh\n":            {Command: "echo $0", Shell: "/bin/sh"},
		"[login]\n":            {Command: `echo "[$C]"`, Shell: "sh", Login: true, Env: home},
		"[]\n":                 {Command: `echo "[$C]"`, Shell: "sh", Env: home},
		"sandbox call\n":       {Command: "echo $A $B", Env: map[string]string{"B": "call"}},
		"pipes\n":              {Command: "[ -t 0 ] || [ -t 1 ] || echo pipes"},
		"30 80\r\n":            {Command: "stty size >&2", Terminal: true, Rows: 30},
		"given":                {Command: "cat", Input: "given", CloseStdin: true},
	} {
		r.want(r.exec(req), 0, want)
	}
}

func TestExecAsAUser(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("needs root")
	}
	r := newRig(t, agentproto.Defaults{User: "ann"})
	r.want(r.exec(commands.ExecRequest{Command: "id -u; echo $HOME"}), 0, "4001\n/home/ann\n")
	r.want(r.exec(commands.ExecRequest{Command: "id -u; echo $HOME", User: "root"}), 0, "0\n/root\n")
	r.want(r.ok(r.c.RunBash(t.Context(), commands.RunBashRequest{Command: "id -u"})), 0, "4001\n")
}

func TestExecRefusals(t *testing.T) {
	r := newRig(t, agentproto.Defaults{})
	for message, c := range map[string]struct {
		req  commands.ExecRequest
		code commands.Code
	}{
		"empty":      {commands.ExecRequest{Command: " "}, commands.CodeInvalid},
		"NUL":        {commands.ExecRequest{Command: "a\x00"}, commands.CodeInvalid},
		"1A":         {commands.ExecRequest{Command: "true", Env: map[string]string{"1A": ""}}, commands.CodeInvalid},
		"in a file":  {commands.ExecRequest{Command: "true", Env: map[string]string{"A": strings.Repeat("x", 200_000)}}, commands.CodeInvalid},
		"yield_ms":   {commands.ExecRequest{Command: "true", YieldMS: new(int64(-1))}, commands.CodeInvalid},
		"timeout_ms": {commands.ExecRequest{Command: "true", TimeoutMS: 1 << 62}, commands.CodeInvalid},
		"nobody":     {commands.ExecRequest{Command: "true", User: "nobody"}, commands.CodeCannotStart},
		"/missing":   {commands.ExecRequest{Command: "true", Dir: "/missing"}, commands.CodeCannotStart},
		"not found":  {commands.ExecRequest{Command: "true", Shell: "nosh"}, commands.CodeCannotStart},
	} {
		_, err := r.c.Exec(t.Context(), c.req)
		wantError(t, err, c.code, message)
	}
	resp, err := (&http.Client{Transport: r}).Post(r.URL+agentproto.CommandsPrefix+"exec", "", strings.NewReader(`{"command":"true","usr":"ann"}`))
	must(t, err)
	if resp.Body.Close(); resp.StatusCode != http.StatusBadRequest {
		t.Errorf("an unknown field gave %s", resp.Status)
	}
}

func TestYieldLeavesTheProcessRunning(t *testing.T) {
	t.Parallel()
	r := newRig(t, agentproto.Defaults{})
	first := r.exec(commands.ExecRequest{Command: "read a; echo $a; cat >&2; exit 4", YieldMS: commands.Milliseconds(50 * time.Millisecond)})
	id := first.ProcessID
	if id == "" || first.ExitCode != nil || first.WallTimeMS < 50 {
		t.Fatalf("got %+v", first)
	}
	if busy, err := r.c.Busy(t.Context()); !busy || err != nil {
		t.Errorf("Busy gave %v, %v", busy, err)
	}
	got := r.write(id, commands.WriteRequest{Input: "one\n"})
	for got.Output == "" {
		got = r.write(id, commands.WriteRequest{})
	}
	if got.Stdout != "one\n" || got.ProcessID != id {
		t.Errorf("got %+v", got)
	}
	got = r.write(id, commands.WriteRequest{Input: "two", CloseStdin: true, YieldMS: patiently})
	if r.want(got, 4, "two"); got.Stderr != "two" || got.Stdout != "" {
		t.Errorf("got %+v", got)
	}
	for _, id := range []string{id, "never", "../exec"} {
		_, err := r.c.Write(t.Context(), id, commands.WriteRequest{})
		wantError(t, err, commands.CodeUnknownProcess, id)
	}
}

func TestOutputInterleavesTheStreams(t *testing.T) {
	r := newRig(t, agentproto.Defaults{})
	got := r.exec(commands.ExecRequest{Command: "echo a; echo b >&2; echo c"})
	lines := strings.Fields(got.Output)
	slices.Sort(lines) // two pipes keep no order between writes this close
	if got.Stdout != "a\nc\n" || got.Stderr != "b\n" || !slices.Equal(lines, []string{"a", "b", "c"}) {
		t.Errorf("got %+v", got)
	}
}

func TestStdinNeverBlocksTheCaller(t *testing.T) {
	t.Parallel()
	r := newRig(t, agentproto.Defaults{})
	id, much := r.start("sleep 100"), strings.Repeat("x", 5<<20)
	r.write(id, commands.WriteRequest{Input: much, YieldMS: atOnce})
	_, err := r.c.Write(t.Context(), id, commands.WriteRequest{Input: much})
	wantError(t, err, commands.CodeBusy, "8 MiB")
	r.write(id, commands.WriteRequest{CloseStdin: true, YieldMS: atOnce})
	_, err = r.c.Write(t.Context(), id, commands.WriteRequest{Input: "x"})
	wantError(t, err, commands.CodeStdinClosed, "closed")
}

func TestCtrlCGives130(t *testing.T) {
	for _, terminal := range []bool{false, true} {
		r := newRig(t, agentproto.Defaults{})
		id := r.exec(commands.ExecRequest{Command: "(echo >ready; exec sleep 100); echo too far", Terminal: terminal, YieldMS: atOnce}).ProcessID
		r.AwaitFile("ready")
		got := r.write(id, commands.WriteRequest{Input: commands.CtrlC, YieldMS: patiently})
		got.Output = strings.TrimPrefix(got.Output, "^C")
		r.want(got, 130, "")
	}
}

func TestStopIsTermAndThenKill(t *testing.T) {
	t.Parallel()
	r := newRig(t, agentproto.Defaults{})
	id := r.start("trap 'echo tidy; exit 9' TERM; echo >polite; read wait")
	r.AwaitFile("polite")
	r.want(r.ok(r.c.Stop(t.Context(), id)), 9, "tidy\n")

	id = r.start("trap '' TERM; sleep 100 & echo $! >stubborn; wait")
	child := r.AwaitFile("stubborn")
	r.want(r.ok(r.c.Stop(t.Context(), id)), 137, "")
	agenttest.AwaitDeath(t, child)
}

func TestTimeoutKillsAllThatTheCommandStarted(t *testing.T) {
	t.Parallel()
	// The child ignores SIGTERM, outlives its parent and, by set -m, leaves its group.
	const command = `set -m; (trap '' TERM; exec sleep 100) & echo $!; read wait || sleep 100`
	check := func(got commands.Result) {
		t.Helper()
		if !got.TimedOut || got.ExitCode == nil || *got.ExitCode == 0 {
			t.Errorf("got %+v", got)
		}
		agenttest.AwaitDeath(t, got.Stdout)
	}
	r := newRig(t, agentproto.Defaults{})
	check(r.exec(commands.ExecRequest{Command: command, TimeoutMS: 700}))
	r = newRig(t, agentproto.Defaults{CommandTimeout: 700 * time.Millisecond})
	check(r.ok(r.c.RunBash(t.Context(), commands.RunBashRequest{Command: command})))
}

func TestServerInTheBackgroundDoesNotDelayTheResult(t *testing.T) {
	r := newRig(t, agentproto.Defaults{})
	r.want(r.exec(commands.ExecRequest{Command: agenttest.Server + " echo started"}), 0, "started\n")
	r.WantServerAlive()
}

func TestCommandOfMegabytes(t *testing.T) {
	r := newRig(t, agentproto.Defaults{})
	command, output := agenttest.Heredoc(3 << 20)
	for _, shell := range []string{"bash", "sh"} {
		r.want(r.exec(commands.ExecRequest{Command: command + "\ncat", Shell: shell, Input: "stdin", CloseStdin: true}), 0, output+"stdin")
	}
}

func TestCallerThatLeavesWithoutAnIDEndsItsCommand(t *testing.T) {
	r := newRig(t, agentproto.Defaults{})
	ctx, cancel := context.WithCancel(t.Context())
	failed := make(chan error)
	go func() {
		_, err := r.c.RunBash(ctx, commands.RunBashRequest{Command: "echo $$ >pid; sleep 100"})
		failed <- err
	}()
	pid := r.AwaitFile("pid")
	cancel()
	if err := <-failed; !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	agenttest.AwaitDeath(t, pid)
}

func TestProcessesAreBounded(t *testing.T) {
	r := newRig(t, agentproto.Defaults{})
	var last string
	for range commands.MaxProcesses {
		last = r.start("read wait")
	}
	_, err := r.c.Exec(t.Context(), commands.ExecRequest{Command: "true"})
	wantError(t, err, commands.CodeTooMany, "64")
	r.ok(r.c.Stop(t.Context(), last))
	r.start("until [ -e go ]; do sleep 0.01; done")
	must(t, os.WriteFile(r.Workspace+"/go", nil, 0o644))
	agenttest.Eventually(t, "one has ended unread", func() bool {
		list, err := r.c.Processes(t.Context())
		must(t, err)
		return !list.Processes[commands.MaxProcesses-1].Running
	})
	r.want(r.exec(commands.ExecRequest{Command: "true"}), 0, "")
}

func BenchmarkExecTrue(b *testing.B) {
	r := newRig(b, agentproto.Defaults{})
	for b.Loop() {
		r.want(r.exec(commands.ExecRequest{Command: "true"}), 0, "")
	}
}
