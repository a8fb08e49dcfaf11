package aio

import (
	"net/http"
	"strings"
	"testing"
	"time"

	protocol "sallyport/internal/aio"
)

func TestExecRequestAndResult(t *testing.T) {
	f := newFake(t)
	wantSame(t, f.run(Command{Line: "make"}), Result{Output: "ok", ExitCode: new(0)})
	f.wantSent(routeExec, object{"command": "make", "no_change_timeout": 600, "hard_timeout": 600})
	f.run(Command{Timeout: time.Hour})
	f.wantSent(routeExec, object{"no_change_timeout": 3600, "hard_timeout": 3600})
}

func TestShellRecovery(t *testing.T) {
	type replies = []http.HandlerFunc
	lost, broken := refuse(404, "Shell SESSION Not Found: x"), printed("Command failed: "+brokenShellOutput)
	ended := func(status protocol.ShellStatus) replies {
		return replies{succeed(protocol.ShellExecResult{Status: status})}
	}
	const replaced, dropped = "exec 1, delete 1, create 2, exec 2", "exec 1, delete 1"
	for name, c := range map[string]struct {
		create, exec, info replies
		history, err       string
		timedOut           bool
	}{
		"lost":             {exec: replies{lost}, history: replaced},
		"lost twice":       {exec: replies{lost, lost}, history: replaced + ", delete 2", err: "Not Found"},
		"broken":           {exec: replies{broken}, history: replaced},
		"broken twice":     {exec: replies{broken, broken}, history: replaced + ", delete 2", err: "twice"},
		"lost then broken": {exec: replies{lost, broken}, history: replaced + ", delete 2", err: "shell server"},
		"no replacement":   {exec: replies{lost}, create: replies{refuse(500, "full")}, history: dropped + ", create 2, delete 2", err: "full"},
		"bad replacement":  {exec: replies{broken, refuse(400, "no")}, history: replaced + ", delete 2", err: "400"},
		"another 404":      {exec: replies{refuse(404, "Not Found")}, history: "exec 1", err: "404"},
		"not a 404":        {exec: replies{refuse(500, "session not found")}, history: dropped, err: "500"},
		"printed under the agent": {
			exec: replies{broken}, info: replies{verbatim(200, `{"home_dir":"/root","version":"sallyport-1"}`)}, history: "exec 1",
		},
		"killed in time": {exec: ended(protocol.ShellHardTimeout), history: "exec 1", timedOut: true},
		"still busy":     {exec: ended(protocol.ShellNoChangeTimeout), history: dropped, timedOut: true},
		"exited":         {exec: ended(protocol.ShellTerminated), history: dropped},
		"unknown status": {exec: ended("dancing"), history: dropped, err: "dancing"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFake(t)
			f.run(Command{})
			f.on(routeCreate, c.create...)
			f.on(routeExec, c.exec...)
			f.on(routeInfo, c.info...)
			result, err := f.Exec(t.Context(), Command{Line: "make"})
			if c.err == "" {
				wantIs(t, err, nil)
			} else {
				wantMention(t, err, c.err)
			}
			wantSame(t, result.TimedOut, c.timedOut)
			f.wantHistory("create 1, exec 1, " + c.history)
			wantSame(t, f.run(Command{}).Output, "ok")
		})
	}
}

var withToken = Command{Line: "deploy", Env: map[string]string{"_TOKEN_1": "hunter2"}}

func TestEnvStaysWithItsCommand(t *testing.T) {
	f := newFake(t)
	wantSame(t, f.run(withToken), Result{Output: "out", Stderr: "err", ExitCode: new(3)})
	f.wantSent(routeBash, object{"command": "exec </dev/null; deploy", "env": withToken.Env, "hard_timeout": 600})
	f.run(Command{Line: "env", Env: map[string]string{"B": ""}})
	f.wantSent(routeBash, object{"env": object{"B": ""}})
	f.run(Command{Line: "env"})
	f.wantSent(routeExec, object{"command": "env", "env": nil})
	f.wantHistory("open 1, bash 1, close 1, open 2, bash 2, close 2, create 3, exec 3")
}

func TestBadCommandsAreNotSent(t *testing.T) {
	f := newFake(t)
	bad := []Command{{Line: "a\x00"}, {Line: "\xff"}, {Timeout: -1}, {Env: map[string]string{"A": "hunter2\x00"}}}
	for _, name := range []string{"", "1A", "A-B", "A B", "A\n", "A;id", "É", "A=hunter2"} {
		bad = append(bad, Command{Env: map[string]string{name: "hunter2"}})
	}
	for _, cmd := range bad {
		if err := <-f.start(cmd); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%+v: %v", cmd, err)
		}
	}
	f.wantHistory("")
}

func TestBashSessionsAreAlwaysClosed(t *testing.T) {
	f := newFake(t)
	f.on(routeBash, refuse(500, "oops"), refuse(404, "Session abc not found"), succeed(object{"status": protocol.BashTimedOut}))
	wantMention(t, <-f.start(withToken), "oops")
	wantSame(t, f.run(withToken).TimedOut, true)
	arrived := f.stall(routeBash)
	running := f.start(withToken)
	<-arrived
	wantIs(t, f.Close(), nil)
	f.wantHistory("open 1, bash 1, close 1, open 2, bash 2, close 2, open 3, bash 3, close 3, open 4, bash 4, close 4")
	wantIs(t, <-running, ErrClosed)
}

func TestAnOldImageIsNotAskedAgain(t *testing.T) {
	for route, history := range map[string]string{routeOpen: "open 1, close 1", routeBash: "open 1, bash 1, close 1"} {
		f := newFake(t)
		f.on(route, refuse(404, "Not Found"))
		wantIs(t, <-f.start(withToken), ErrImageTooOld)
		wantMention(t, <-f.start(withToken), "1.9.3")
		f.run(Command{})
		f.wantHistory(history + ", create 2, exec 2")
	}
}
