package commandapi_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"testing"

	"sallyport/api/commands"
	"sallyport/internal/agentproto"
	"sallyport/internal/guest/agenttest"
)

func TestRepeatedExecStartsNothing(t *testing.T) {
	r := newRig(t, agentproto.Defaults{})
	for _, scope := range []string{"", "s"} {
		req := commands.ExecRequest{Command: "echo once >>runs; cat runs; rm runs; echo $$ >>all; (exit 3)", ProcessID: "p" + scope, Scope: scope, YieldMS: patiently}
		var calls sync.WaitGroup
		for range 8 {
			calls.Go(func() { r.want(r.exec(req), 3, "once\n") })
		}
		calls.Wait()
		r.want(r.write(req.ProcessID, commands.WriteRequest{}), 3, "")
		r.want(r.write(req.ProcessID, commands.WriteRequest{StdoutOffset: new(int64(2))}), 3, "ce\n")
		_, err := r.c.Write(t.Context(), req.ProcessID, commands.WriteRequest{StderrOffset: new(int64(1))})
		wantError(t, err, commands.CodeInvalid, "stderr_offset must be from 0 to 0")

		req.Command = "echo other"
		_, err = r.c.Exec(t.Context(), req)
		wantError(t, err, commands.CodeProcessDiffers, req.ProcessID)
		must(t, r.c.Remove(t.Context(), req.ProcessID))
		wantError(t, r.c.Remove(t.Context(), req.ProcessID), commands.CodeUnknownProcess, req.ProcessID)
		r.want(r.exec(req), 0, "other\n")
	}
	r.want(r.exec(commands.ExecRequest{Command: "wc -l <all"}), 0, "2\n")
}

func TestNamedCommandOutlivesItsCaller(t *testing.T) {
	r := newRig(t, agentproto.Defaults{})
	req := commands.ExecRequest{Command: "echo early; echo >begun; cat", ProcessID: "p", YieldMS: patiently}
	ctx, cancel := context.WithCancel(t.Context())
	left := make(chan error)
	go func() {
		_, err := r.c.Exec(ctx, req)
		left <- err
	}()
	r.AwaitFile("begun")
	cancel()
	if err := <-left; !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	_, err := r.feed("p", nil, true, "late")
	must(t, err)
	r.want(r.exec(req), 0, "early\nlate")
}

func TestResultsAreKeptForTheLatestCommands(t *testing.T) {
	t.Parallel()
	r := newRig(t, agentproto.Defaults{})
	for i := range commands.MaxRetained + 1 {
		r.want(r.exec(commands.ExecRequest{Args: []string{"echo", fmt.Sprint(i)}, ProcessID: fmt.Sprint(i)}), 0, fmt.Sprintln(i))
	}
	r.want(r.write("1", commands.WriteRequest{StdoutOffset: new(int64(0))}), 0, "1\n")
	_, err := r.c.Write(t.Context(), "0", commands.WriteRequest{})
	wantError(t, err, commands.CodeUnknownProcess, "no longer kept")
	if list, err := r.c.Processes(t.Context()); err != nil || len(list.Processes) != 0 {
		t.Errorf("listed %+v, %v", list, err)
	}
}

func TestKeptResultsShareABudget(t *testing.T) {
	r := newRig(t, agentproto.Defaults{})
	before := liveHeap()
	r.exec(commands.ExecRequest{Command: "echo short", ProcessID: "short"})
	for i := range 6 { // none is read
		req := commands.ExecRequest{Command: fmt.Sprintf("read go; head -c %d /dev/zero; echo >%d", commands.MaxOutput, i), ProcessID: fmt.Sprint(i), Encoding: b64, MaxOutputBytes: commands.MaxOutput, YieldMS: atOnce}
		r.exec(req)
		_, err := r.feed(req.ProcessID, nil, true, "\n")
		must(t, err)
		r.AwaitFile(req.ProcessID)
	}
	if after := liveHeap(); after > before+80<<20 {
		t.Errorf("the heap grew from %d to %d bytes", before, after)
	}
	r.want(r.write("short", commands.WriteRequest{StdoutOffset: new(int64(0))}), 0, "short\n")
	got := r.write("0", commands.WriteRequest{YieldMS: patiently})
	if n := len(r.decode(got.Stdout)); n != commands.MaxUnread || got.StdoutDroppedBytes != commands.MaxOutput-commands.MaxUnread {
		t.Errorf("the oldest kept %d bytes and dropped %d", n, got.StdoutDroppedBytes)
	}
	if got := r.write("5", commands.WriteRequest{YieldMS: patiently, StdoutOffset: new(int64(commands.MaxOutput - commands.MaxUnread - 1))}); got.DroppedBytes != 0 {
		t.Errorf("the latest dropped %d bytes", got.DroppedBytes)
	}
}

func TestStreamResumesWithNothingLostOrRepeated(t *testing.T) {
	t.Parallel()
	r := newRig(t, agentproto.Defaults{})
	data := noise(400 << 10)
	must(t, os.WriteFile(r.Workspace+"/data", data, 0o644))
	got := map[commands.EventType][]byte{}
	var at commands.Offsets
	events, broken := 0, errors.New("broken")
	handle := func(e commands.Event) error {
		if events++; events%6 == 0 { // this event is lost, with all that is on its way
			return broken
		}
		got[e.Type], at = append(got[e.Type], r.decode(e.Data)...), e.Offsets
		return nil
	}
	err := r.c.ExecStream(t.Context(), commands.ExecRequest{Command: "cat data >&2 & cat data; wait", ProcessID: "p", Encoding: b64, MaxOutputBytes: 1000}, handle)
	for errors.Is(err, broken) {
		err = r.c.StreamFrom(t.Context(), "p", at, handle)
	}
	if must(t, err); !bytes.Equal(got[commands.EventStdout], data) || !bytes.Equal(got[commands.EventStderr], data) {
		t.Errorf("got %d and %d of %d bytes, or the wrong ones", len(got[commands.EventStdout]), len(got[commands.EventStderr]), len(data))
	}
}

func TestStreamTakesOverFromAnEarlierOne(t *testing.T) {
	r := newRig(t, agentproto.Defaults{})
	var output string
	err := r.c.ExecStream(t.Context(), commands.ExecRequest{Command: "cat", Input: "one", ProcessID: "p"}, func(e commands.Event) error {
		if e.Data != "one" {
			return nil
		}
		return r.c.StreamFrom(t.Context(), "p", commands.Offsets{}, func(e commands.Event) (err error) {
			if output += e.Data; e.Type == commands.EventStart {
				_, err = r.feed("p", nil, true, "two")
			}
			return err
		})
	})
	if output != "onetwo" || !errors.Is(err, agentproto.ErrUnreachable) {
		t.Errorf("the second stream got %q, and the first %v", output, err)
	}
}

func TestSignalOnlySendsIt(t *testing.T) {
	r := newRig(t, agentproto.Defaults{})
	id := r.start("trap 'echo >heard' USR1; echo >ready; while :; do read -t 0.05 line; done")
	r.AwaitFile("ready")
	must(t, r.c.Signal(t.Context(), id, commands.SignalRequest{Signal: "usr1"}))
	r.AwaitFile("heard")
	wantError(t, r.c.Signal(t.Context(), id, commands.SignalRequest{Signal: "NOPE"}), commands.CodeInvalid, "NOPE")
	must(t, r.c.Signal(t.Context(), id, commands.SignalRequest{Signal: "SIGKILL"}))
	r.want(r.write(id, commands.WriteRequest{YieldMS: patiently}), 137, "")
}

func TestStopTakesASignalAndAGrace(t *testing.T) {
	t.Parallel()
	r := newRig(t, agentproto.Defaults{})
	id := r.start("trap 'sleep 0.5; echo tidy; exit 9' HUP; echo >slow; read wait")
	r.AwaitFile("slow")
	r.want(r.ok(r.c.StopWith(t.Context(), id, commands.StopRequest{Signal: "HUP", GraceMS: patiently})), 9, "tidy\n")

	// A second stop need not wait for the grace of the first.
	r.exec(commands.ExecRequest{Command: "trap 'echo >asked' TERM; echo >stubborn; while :; do read -t 0.05 line; done", ProcessID: "p", YieldMS: atOnce})
	r.AwaitFile("stubborn")
	var first sync.WaitGroup
	first.Go(func() {
		r.want(r.ok(r.c.StopWith(t.Context(), "p", commands.StopRequest{GraceMS: commands.Milliseconds(commands.MaxYield)})), 137, "")
	})
	r.AwaitFile("asked")
	r.want(r.ok(r.c.Stop(t.Context(), "p")), 137, "")
	first.Wait()

	_, err := r.c.StopWith(t.Context(), "p", commands.StopRequest{GraceMS: new(int64(-1))})
	wantError(t, err, commands.CodeInvalid, "grace_ms")
	id = r.exec(commands.ExecRequest{Command: "sleep 100", Scope: "s", YieldMS: atOnce}).ProcessID
	_, err = r.c.StopWith(t.Context(), id, commands.StopRequest{Signal: "INT"})
	wantError(t, err, commands.CodeInvalid, "scope")
	wantError(t, r.c.Signal(t.Context(), id, commands.SignalRequest{Signal: "INT"}), commands.CodeInvalid, "scope")
}

// The shell dies of the signal at once, and its child then writes more than a pipe holds.
func TestStopCollectsOutputForTheWholeGrace(t *testing.T) {
	t.Parallel()
	r := newRig(t, agentproto.Defaults{})
	const child = `trap 'while kill -0 $PPID; do sleep 0.01; done; head -c 200000 /dev/zero; exit' TERM; echo >ready; while :; do sleep 0.05; done`
	id := r.exec(commands.ExecRequest{Command: `sh -c "$CHILD" 2>/dev/null; exit`, Env: map[string]string{"CHILD": child}, YieldMS: atOnce}).ProcessID
	r.AwaitFile("ready")
	got := r.ok(r.c.StopWith(t.Context(), id, commands.StopRequest{GraceMS: new(int64(30_000))}))
	if len(got.Stdout) != 200_000 || got.ExitCode == nil || *got.ExitCode != 143 {
		t.Errorf("got %d bytes and %+v", len(got.Stdout), got.Status)
	}
}

func TestResize(t *testing.T) {
	r := newRig(t, agentproto.Defaults{})
	size := commands.ResizeRequest{Rows: 41, Cols: 133}
	id := r.exec(commands.ExecRequest{Command: "read go; stty size", Terminal: true, YieldMS: atOnce}).ProcessID
	wantError(t, r.c.Resize(t.Context(), id, commands.ResizeRequest{Rows: 1}), commands.CodeInvalid, "cols")
	must(t, r.c.Resize(t.Context(), id, size))
	r.want(r.write(id, commands.WriteRequest{Input: "\n", YieldMS: patiently}), 0, "\r\n41 133\r\n")
	wantError(t, r.c.Resize(t.Context(), r.start("cat"), size), commands.CodeInvalid, "terminal")
}

func TestRemoveKillsAllThatTheCommandStarted(t *testing.T) {
	r := newRig(t, agentproto.Defaults{})
	id := r.start("trap '' TERM; sleep 100 & echo $! >child; wait")
	child := r.AwaitFile("child")
	must(t, r.c.Remove(t.Context(), id))
	agenttest.AwaitDeath(t, child)
}
