package commandapi_test

import (
	"bytes"
	"crypto/rand"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"sallyport/internal/agentclient"
	"sallyport/internal/agentproto"
	"sallyport/internal/aio"
	"sallyport/internal/guest/agenttest"
)

func (r *aioRig) bash(req aio.BashExecRequest) aio.BashExecResult {
	r.t.Helper()
	return data[aio.BashExecResult](r, "POST /v1/bash/exec", req)
}

func TestSandboxDescribesItself(t *testing.T) {
	r := newAIORig(t, agentproto.Defaults{User: "ann", Env: []string{"TZ=Europe/Oslo"}})
	status, info := call[aio.SandboxReply](r, "GET /v1/sandbox", "")
	system := info.Detail.System
	if status != http.StatusOK || info.HomeDir != "/home/ann" || info.Workspace != r.Workspace || system.User != "ann" || system.Timezone != "Europe/Oslo" ||
		!strings.HasPrefix(info.Version, "sallyport") || info.Detail.Runtime.NodeJS == nil || info.Detail.Utils == nil || len(system.OccupiedPorts) == 0 {
		t.Errorf("got %d, %+v", status, info)
	}
}

func TestAIOErrors(t *testing.T) {
	r := newAIORig(t, agentproto.Defaults{})
	r.wantRefusal("POST /v1/jupyter/execute", "{}", http.StatusNotFound, "Not Found")
	for _, route := range []string{"exec", "view", "wait", "write", "kill", "sessions/update"} {
		r.wantRefusal("POST /v1/shell/"+route, `{"id":"x","command":"true","input":"","press_enter":false}`, http.StatusNotFound, aio.MessageSessionNotFound)
	}
	for _, route := range []string{"output", "write", "kill"} {
		r.wantRefusal("POST /v1/bash/"+route, `{"session_id":"x","input":""}`, http.StatusNotFound, "Session x not found")
	}
	data[any](r, "POST /v1/bash/sessions/x/close", "")
	r.wantRefusal("POST /v1/bash/exec", `{"command":"true","env":{"A=B":""}}`, http.StatusBadRequest, "A=B")
	r.wantRefusal("POST /v1/bash/exec", `{"command":"true","exec_dir":"/missing"}`, http.StatusBadRequest, "/missing")
	r.wantRefusal("POST /v1/shell/exec", `{"command":"a\u0000b"}`, http.StatusBadRequest, "NUL")
	for _, body := range []string{`{}`, `{"command":null}`, `{"command":1}`, `{"command":"true","timeout":"x"}`, `[`} {
		if status, e := call[aio.ValidationError](r, "POST /v1/bash/exec", body); status != http.StatusUnprocessableEntity || len(e.Detail) != 1 {
			t.Errorf("%s: got %d, %+v", body, status, e)
		}
	}
}

func TestCommandRoutesNeedAndThenFixTheDefaults(t *testing.T) {
	r := &aioRig{agenttest.StartUnconfigured(t), t}
	for _, route := range []string{"GET /v1/sandbox", "POST /v1/shell/exec", "POST /v1/bash/exec"} {
		r.wantRefusal(route, `{"command":"true"}`, http.StatusInternalServerError, "default user")
	}
	must(t, r.Configure(t.Context(), agentproto.Defaults{Workspace: t.TempDir()}))
	r.bash(aio.BashExecRequest{Command: "true"})
	if err := r.Configure(t.Context(), agentproto.Defaults{Dir: "/usr"}); err == nil {
		t.Error("the defaults changed after a command had run")
	}
}

func TestSessionsRunAsTheDefaultUser(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("needs root")
	}
	r := newAIORig(t, agentproto.Defaults{User: "ann"})
	r.wantShell(r.newShell(), "id -u >/dev/stdout", 0, "4001\n")
	if got := r.bash(aio.BashExecRequest{Command: "id -u; " + bigHeredoc}); got.Stdout != "4001\n"+bigHeredocSize {
		t.Errorf("got %q, %q", got.Stdout, got.Stderr)
	}
}

func TestBashCommandsEnd(t *testing.T) {
	eachShell(t, func(t *testing.T, r *aioRig) {
		for _, c := range []struct {
			command, stdout string
			code            int
		}{
			{"cd /usr; export A=1; echo out; echo err >&2; exit 3", "out\n", 3},
			{`echo "$A$PWD"`, r.Workspace + "\n", 0},
			{"cat", "", 0},
			{"exec </dev/null; set -e; false; echo no", "", 1},
			{"echo 'unclosed", "", 2},
			{"--version", "", 127},
			{bigHeredoc, bigHeredocSize, 0},
			{agenttest.Server, "", 0},
		} {
			got := r.bash(aio.BashExecRequest{SessionID: "s", Command: c.command})
			if got.Status != aio.BashCompleted || codeOf(got.ExitCode) != c.code || got.Stdout != c.stdout {
				t.Errorf("%.40q: got %s, %d, %q, %q", c.command, got.Status, codeOf(got.ExitCode), got.Stdout, got.Stderr)
			}
		}
		data[any](r, "POST /v1/bash/sessions/s/close", "")
		r.WantServerAlive()
	})
}

func TestAIOCommandOfMegabytes(t *testing.T) {
	r := newAIORig(t, agentproto.Defaults{})
	command, output := agenttest.Heredoc(3 << 20)
	r.wantShell(r.newShell(), command, 0, output)
	if got := r.bash(aio.BashExecRequest{Command: command}); codeOf(got.ExitCode) != 0 || got.Stdout != output {
		t.Errorf("got %d, %q, %q", codeOf(got.ExitCode), got.Stdout, got.Stderr)
	}
}

func TestBashEnvironmentIsForOneCommandAndInNoProcessList(t *testing.T) {
	r := newAIORig(t, agentproto.Defaults{})
	secret := rand.Text()
	r.bash(aio.BashExecRequest{SessionID: "s", Command: `echo "$KEY" >seen; read wait`, Env: map[string]string{"KEY": secret}, AsyncMode: true})
	if got := r.AwaitFile("seen"); got != secret+"\n" {
		t.Errorf("the command saw %q", got)
	}
	lists, err := filepath.Glob("/proc/*/cmdline")
	must(t, err)
	for _, path := range lists {
		if args, _ := os.ReadFile(path); bytes.Contains(args, []byte(secret)) {
			t.Errorf("%s has the value", path)
		}
	}
	if got := r.bash(aio.BashExecRequest{SessionID: "s", Command: `echo "[$KEY]"`}); got.Stdout != "[]\n" {
		t.Errorf("the next command saw %q", got.Stdout)
	}
}

func TestBashOutputByOffset(t *testing.T) {
	r := newAIORig(t, agentproto.Defaults{})
	must(t, os.WriteFile(r.Workspace+"/rc", []byte("greeting=hi\n"), 0o644))
	data[any](r, "POST /v1/bash/sessions/create", aio.BashCreateRequest{SessionID: "s", SnapshotPath: r.Workspace + "/rc"})
	first := r.bash(aio.BashExecRequest{SessionID: "s", Command: "pwd", ExecDir: "/usr"})
	r.wantRefusal("POST /v1/bash/write", aio.BashWriteRequest{SessionID: "s", Input: "x"}, http.StatusBadRequest, "No running")
	second := r.bash(aio.BashExecRequest{SessionID: "s", Command: `read a; echo "$greeting $a $PWD"; read b; echo $b >&2; read c`, AsyncMode: true})
	poll := aio.BashOutputRequest{SessionID: "s", Offset: second.Offset, Wait: true}
	for _, step := range []struct{ input, stdout, stderr string }{{"ann\n", "hi ann /usr\n", ""}, {"bob\n", "", "bob\n"}} {
		data[any](r, "POST /v1/bash/write", aio.BashWriteRequest{SessionID: "s", Input: step.input})
		got := data[aio.BashOutputResult](r, "POST /v1/bash/output", poll)
		if got.Stdout != step.stdout || got.Stderr != step.stderr || got.Command.Status != aio.BashRunning {
			t.Errorf("got %+v, want %+v", got, step)
		}
		poll.Offset, poll.StderrOffset = got.Offset, got.StderrOffset
	}
	data[any](r, "POST /v1/bash/kill", aio.BashKillRequest{SessionID: "s"})
	if got := data[aio.BashOutputResult](r, "POST /v1/bash/output", poll); got.Command.Status != aio.BashKilled || got.Offset != 17 {
		t.Errorf("got %+v, %+v", got, got.Command)
	}
	if got := data[aio.BashOutputResult](r, "POST /v1/bash/output", aio.BashOutputRequest{SessionID: "s", CommandID: first.CommandID}); got.Stdout != "/usr\n" {
		t.Errorf("the first command gave %+v", got)
	}
}

func TestBashLimits(t *testing.T) {
	t.Parallel()
	r := newAIORig(t, agentproto.Defaults{Env: []string{"MAX_BASH_SESSIONS=1"}})
	got := r.bash(aio.BashExecRequest{Command: "sleep 100 & echo $!; wait", HardTimeout: new(0.5)})
	if got.Status != aio.BashTimedOut || codeOf(got.ExitCode) != -1 {
		t.Errorf("got %+v", got)
	}
	agenttest.AwaitDeath(t, got.Stdout)
	if got := r.bash(aio.BashExecRequest{Command: "seq 1000", MaxOutputLength: new(100)}); len(got.Stdout) > 100 || !strings.HasSuffix(got.Stdout, "1000\n") || got.Offset != 3893 {
		t.Errorf("got %+v", got)
	}
	if got := r.bash(aio.BashExecRequest{Command: "head -c 6000000 /dev/zero | tr '\\0' x", MaxOutputLength: new(0)}); len(got.Stdout) > 5<<20 || !strings.Contains(got.Stdout[:80], "dropped") {
		t.Errorf("got %d bytes", len(got.Stdout))
	}
	for range 8 {
		r.bash(aio.BashExecRequest{SessionID: "s", Command: "sleep 100", Timeout: new(0.0)})
	}
	r.wantRefusal("POST /v1/bash/exec", `{"command":"true","session_id":"s"}`, http.StatusTooManyRequests, "8 commands")
	r.wantRefusal("POST /v1/bash/exec", `{"command":"true"}`, http.StatusTooManyRequests, "sessions")
	if list := data[[]aio.BashSessionInfo](r, "GET /v1/bash/sessions", ""); len(list) != 1 || list[0].CommandCount != 8 {
		t.Errorf("got %+v", list)
	}
}

func TestRunningCommandsButNotIdleShellsMakeTheSandboxBusy(t *testing.T) {
	r := newAIORig(t, agentproto.Defaults{})
	await := func(want bool) {
		t.Helper()
		agenttest.Eventually(t, "Busy changes", func() bool {
			busy, err := agentclient.NewClient(r, r.URL, "").Commands().Busy(t.Context())
			must(t, err)
			return busy == want
		})
	}
	id := r.shell(aio.ShellExecRequest{Command: "sleep 100", AsyncMode: true}).SessionID
	await(true)
	data[any](r, "POST /v1/shell/kill", aio.ShellIDRequest{ID: id})
	await(false)
	r.bash(aio.BashExecRequest{SessionID: "s", Command: "sleep 100", AsyncMode: true})
	await(true)
	data[any](r, "POST /v1/bash/kill", aio.BashKillRequest{SessionID: "s"})
	await(false)
	must(t, r.Start(t.Context(), agentproto.Command{ID: "c", Args: []string{"sleep", "100"}}))
	await(true)
}
