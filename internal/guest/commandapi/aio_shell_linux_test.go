package commandapi_test

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync"
	"testing"
	"unicode/utf8"

	"github.com/gorilla/websocket"

	"sallyport/internal/agentproto"
	"sallyport/internal/aio"
	"sallyport/internal/guest/agenttest"
)

func (r *aioRig) newShell() string {
	return data[aio.ShellCreateResult](r, "POST /v1/shell/sessions/create", aio.ShellCreateRequest{}).SessionID
}

func (r *aioRig) shell(req aio.ShellExecRequest) aio.ShellExecResult {
	r.t.Helper()
	return data[aio.ShellExecResult](r, "POST /v1/shell/exec", req)
}

func (r *aioRig) wantShell(id, command string, code int, output string) {
	r.t.Helper()
	got := r.shell(aio.ShellExecRequest{ID: id, Command: command})
	if got.Status != aio.ShellCompleted || codeOf(got.ExitCode) != code || got.Output != output {
		r.t.Errorf("%.80q: got %s, %d, %.200q; want %d, %q", command, got.Status, codeOf(got.ExitCode), got.Output, code, output)
	}
}

func (r *aioRig) finishShell(id string) aio.ShellViewResult {
	r.t.Helper()
	data[any](r, "POST /v1/shell/wait", aio.ShellWaitRequest{ID: id})
	return data[aio.ShellViewResult](r, "POST /v1/shell/view", aio.ShellIDRequest{ID: id})
}

func TestShellKeepsItsState(t *testing.T) {
	eachShell(t, func(t *testing.T, r *aioRig) {
		id := r.newShell()
		r.wantShell(id, "pwd", 0, r.Workspace+"\n")
		r.wantShell(id, "cd /usr; export A=1; b=2; f() { echo f$1; }", 0, "")
		r.wantShell(id, `f "$A$b$PWD"; echo err >&2; printf end; false`, 1, "f12/usr\nerr\nend")
		r.wantShell(r.newShell(), `echo "[$A]"`, 0, "[]\n")
		if dir := data[aio.ShellCreateResult](r, "POST /v1/shell/sessions/create", aio.ShellCreateRequest{ID: id}).WorkingDir; dir != "/usr" {
			t.Errorf("creating it again gave the directory %q", dir)
		}
	})
}

func TestShellSurvivesAwkwardCommands(t *testing.T) {
	eachShell(t, func(t *testing.T, r *aioRig) {
		id := r.newShell()
		r.wantShell(id, "kept=yes", 0, "")
		for _, c := range []struct {
			command string
			fails   bool
			output  string
		}{
			{"", false, ""},
			{"# only a comment", false, ""},
			{"cat", false, ""},
			{"read line", true, ""},
			{"echo 'unclosed", true, "quote|matching"},
			{"if then fi (", true, "yntax"},
			{"echo $(", true, "yntax|matching"},
			{`echo "$(echo $(fi)"`, true, "yntax"},
			{"cat <<END\nunended\n", false, "unended"},
			{"echo trailing \\", false, "trailing"},
			{"no-such-program", true, "not found"},
			{"echo ${missing?gone}", true, "gone"},
			{"echo wow!! !$", false, "wow!! !$"},
			{"exec </dev/null", false, ""},
			{"exec >/dev/null 2>&1", false, ""},
			{"exec 0<&- 1>&- 3>/dev/null 9>/dev/null", false, ""},
			{"set -e; echo fine", false, "fine"},
			{"false", true, ""},
			{"set -x; set +x", false, ""},
			{"return 3", true, ""},
			{"PS1='(venv) '; PS2=more; PROMPT_COMMAND='echo noise'; IFS=x", false, ""},
			{"printf() { :; }; alias command=false set=false", false, ""},
			{`\command printf '\000end 99 0 /\000'; false`, true, "end 99"},
			{"stty raw -echo </dev/tty", false, ""},
			{"kill -INT $$; sleep 100", true, ""},
			{bigHeredoc, false, bigHeredocSize},
		} {
			got := r.shell(aio.ShellExecRequest{ID: id, Command: c.command})
			found := false
			for want := range strings.SplitSeq(c.output, "|") {
				found = found || strings.Contains(got.Output, want)
			}
			if got.Status != aio.ShellCompleted || (codeOf(got.ExitCode) != 0) != c.fails || !found {
				t.Errorf("%.40q: got %s, %d, %.200q", c.command, got.Status, codeOf(got.ExitCode), got.Output)
			}
			r.wantShell(id, `echo "$kept"`, 0, "yes\n")
		}
	})
}

func TestSessionOutlivesItsShell(t *testing.T) {
	eachShell(t, func(t *testing.T, r *aioRig) {
		id := r.newShell()
		r.wantShell(id, "cd /usr", 0, "")
		r.wantShell(id, "exit", 0, "")
		r.wantShell(id, "echo bye; exit 7", 7, "bye\n")
		r.wantShell(id, "set -e\necho one\nfalse\necho two", 1, "one\n")
		r.wantShell(id, "exec cat", 0, "")
		r.wantShell(id, "kill -KILL $$", 137, "")
		r.wantShell(id, "pwd", 0, "/usr\n")
		if _, e := call[aio.Envelope[any]](r, "POST /v1/shell/exec", aio.ShellExecRequest{ID: id, Command: "exit"}); e.Hint == nil {
			t.Error("no hint that the state is lost")
		}
	})
}

func TestShellStopsACommandAndKeepsItsState(t *testing.T) {
	eachShell(t, func(t *testing.T, r *aioRig) {
		id := r.newShell()
		r.wantShell(id, "kept=yes; "+agenttest.Server, 0, "")
		for _, command := range []string{"sleep 100", "while :; do :; done", "while :; do sleep 100; done", "(trap '' INT TERM; sleep 100)", "sleep 100 | cat"} {
			got := r.shell(aio.ShellExecRequest{ID: id, Command: "echo so far; " + command + "; echo too far", HardTimeout: new(0.3)})
			if got.Status != aio.ShellHardTimeout || !strings.HasPrefix(got.Output, "so far\n") || strings.Contains(got.Output, "too far") {
				t.Errorf("%s: got %+v", command, got)
			}
			r.wantShell(id, "echo $kept", 0, "yes\n")
		}
		r.shell(aio.ShellExecRequest{ID: id, Command: `"$0" -c 'echo $$ >pid; trap "" TERM; exec sleep 100'`, AsyncMode: true})
		pid := r.AwaitFile("pid")
		data[any](r, "POST /v1/shell/kill", aio.ShellIDRequest{ID: id})
		agenttest.AwaitDeath(t, pid)
		if got := r.finishShell(id); got.Status != aio.ShellTerminated {
			t.Errorf("after a kill: %+v", got)
		}
		r.wantShell(id, "echo $kept", 0, "yes\n")
		r.WantServerAlive()
	})
}

func TestShellThatWillNotGiveUpIsReplaced(t *testing.T) {
	eachShell(t, func(t *testing.T, r *aioRig) {
		got := r.shell(aio.ShellExecRequest{Command: "trap '' INT; while :; do sleep 100; done", HardTimeout: new(0.3)})
		if got.Status != aio.ShellHardTimeout {
			t.Errorf("got %+v", got)
		}
		r.wantShell(got.SessionID, "echo next", 0, "next\n")
	})
}

func TestShellTakesInput(t *testing.T) {
	eachShell(t, func(t *testing.T, r *aioRig) {
		id := r.shell(aio.ShellExecRequest{Command: `read name; echo "hi $name"`, AsyncMode: true}).SessionID
		data[any](r, "POST /v1/shell/write", aio.ShellWriteRequest{ID: id, Input: "ann\nleft over", PressEnter: true})
		if got := r.finishShell(id); !strings.Contains(got.Output, "hi ann\n") || codeOf(got.ExitCode) != 0 {
			t.Errorf("got %+v", got)
		}
		if got := r.shell(aio.ShellExecRequest{ID: id, Command: "(echo >ready; exec cat); echo too far", Timeout: new(0.1)}); got.Status != aio.ShellRunning || got.ExitCode != nil {
			t.Errorf("a soft timeout gave %+v", got)
		}
		r.AwaitFile("ready")
		data[any](r, "POST /v1/shell/write", aio.ShellWriteRequest{ID: id, Input: "\x03"})
		if got := r.finishShell(id); codeOf(got.ExitCode) != 130 || strings.Contains(got.Output, "far") || strings.Contains(got.Output, "left") {
			t.Errorf("Ctrl-C gave %d, %q", codeOf(got.ExitCode), got.Output)
		}
		data[any](r, "POST /v1/shell/write", aio.ShellWriteRequest{ID: id, Input: "echo typed $name", PressEnter: true})
		if got := r.finishShell(id); got.Output != "typed ann\n" {
			t.Errorf("a line at an idle shell gave %+v", got)
		}
	})
}

func TestShellCommandsTakeTurns(t *testing.T) {
	t.Parallel()
	r := newAIORig(t, agentproto.Defaults{})
	id := r.newShell()
	var calls sync.WaitGroup
	for i := range 20 {
		calls.Go(func() { r.wantShell(id, fmt.Sprintf("n=$((n+1)); echo %d", i), 0, fmt.Sprintln(i)) })
	}
	calls.Wait()
	if got := r.shell(aio.ShellExecRequest{ID: id, Command: "sleep 100", NoChangeTimeout: new(1)}); got.Status != aio.ShellNoChangeTimeout {
		t.Errorf("got %+v", got)
	}
	r.wantShell(id, "echo $n", 0, "20\n")
	r.shell(aio.ShellExecRequest{ID: id, Command: "sleep 100", AsyncMode: true})
	r.wantRefusal("POST /v1/shell/exec", aio.ShellExecRequest{ID: id, Command: "true"}, http.StatusConflict, "still running")
}

func TestShellOutputIsCompleteOrMarked(t *testing.T) {
	eachShell(t, func(t *testing.T, r *aioRig) {
		req := aio.ShellExecRequest{ID: r.newShell(), Command: "echo first; yes é | head -n 50000; echo last"}
		got := r.shell(req).Output
		if utf8.RuneCountInString(got) > 30_000 || !strings.HasPrefix(got, "first") || !strings.HasSuffix(got, "last\n") || !strings.Contains(got, "cut") {
			t.Errorf("got %d bytes: %.40q", len(got), got)
		}
		req.Truncate = new(false)
		if got := r.shell(req).Output; got != "first\n"+strings.Repeat("é\n", 50_000)+"last\n" {
			t.Errorf("got %d bytes", len(got))
		}
	})
}

func TestShellDirectories(t *testing.T) {
	t.Parallel()
	r := newAIORig(t, agentproto.Defaults{})
	odd, link := r.Workspace+"/it's\n$odd", r.Workspace+"/link"
	must(t, os.Mkdir(odd, 0o755))
	must(t, os.Symlink(odd, link))
	id := r.newShell()
	for _, c := range []struct {
		dir, want string
		preserve  bool
	}{{link, odd, false}, {link, link, true}, {"/missing", link, false}} {
		if got := r.shell(aio.ShellExecRequest{ID: id, Command: "pwd", ExecDir: c.dir, PreserveSymlinks: c.preserve}); got.Output != c.want+"\n" {
			t.Errorf("%+v: got %q", c, got.Output)
		}
	}
	r.wantRefusal("POST /v1/shell/exec", aio.ShellExecRequest{ID: id, Command: "pwd", ExecDir: "/missing", Strict: true}, http.StatusBadRequest, "/missing")
}

func TestShellSessionsAreCapped(t *testing.T) {
	t.Parallel()
	r := newAIORig(t, agentproto.Defaults{MaxShellSessions: 2})
	oldest := r.shell(aio.ShellExecRequest{Command: agenttest.Server}).SessionID
	busy := r.shell(aio.ShellExecRequest{Command: "sleep 100 & echo $! >pid; sleep 100", AsyncMode: true}).SessionID
	r.shell(aio.ShellExecRequest{Command: "sleep 100", AsyncMode: true})
	r.wantRefusal("POST /v1/shell/exec", aio.ShellExecRequest{ID: oldest, Command: "true"}, http.StatusNotFound, aio.MessageSessionNotFound)
	r.WantServerAlive()
	r.wantRefusal("POST /v1/shell/sessions/create", "", http.StatusTooManyRequests, "all 2 sessions")
	if got := data[aio.ShellStats](r, "GET /v1/shell/sessions/stats", ""); got != (aio.ShellStats{TotalSessions: 2, ActiveSessions: 2, MaxSessions: 2, UsageRatio: 1}) {
		t.Errorf("got %+v", got)
	}
	pid := r.AwaitFile("pid")
	data[any](r, "DELETE /v1/shell/sessions/"+busy, "")
	agenttest.AwaitDeath(t, pid)
	data[any](r, "DELETE /v1/shell/sessions", "")
	if got := data[aio.ShellSessionsResult](r, "GET /v1/shell/sessions", ""); got.Sessions == nil || len(got.Sessions) != 0 {
		t.Errorf("got %+v", got)
	}
}

func TestTerminalSocket(t *testing.T) {
	eachShell(t, func(t *testing.T, r *aioRig) {
		header := http.Header{}
		agentproto.Authorize(header, agenttest.Token)
		conn, _, err := websocket.DefaultDialer.Dial("ws"+strings.TrimPrefix(r.URL, "http")+"/v1/shell/ws", header)
		must(t, err)
		defer conn.Close()
		var m struct{ Type, Data string }
		for _, want := range []string{"session_id", "ready"} {
			if must(t, conn.ReadJSON(&m)); m.Type != want || m.Data == "" {
				t.Fatalf("got %+v, want %s", m, want)
			}
		}
		for _, line := range []string{`nonsense`, `{"type":"pong"}`, `{"type":"resize","data":{"cols":111,"rows":33}}`, `{"type":"input","data":"echo $$ >pid; stty size\n"}`} {
			must(t, conn.WriteMessage(websocket.TextMessage, []byte(line)))
		}
		for seen := ""; !strings.Contains(seen, "33 111\r\n"); seen += m.Data {
			must(t, conn.ReadJSON(&m))
		}
		must(t, conn.Close())
		agenttest.AwaitDeath(t, r.AwaitFile("pid"))
		agenttest.Eventually(t, "the session is gone", func() bool {
			return data[aio.ShellStats](r, "GET /v1/shell/sessions/stats", "").TotalSessions == 0
		})
	})
}
