package commandapi_test

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"
	"testing"

	"sallyport/api/commands"
	"sallyport/internal/agentproto"
	"sallyport/internal/guest/agenttest"
)

func TestOnlyTheLastMebibyteIsKept(t *testing.T) {
	r := newRig(t, agentproto.Defaults{})
	const total = 3*1_000_000 + 3
	got := r.exec(commands.ExecRequest{Command: `yes € | tr -d '\n' | head -c 3000000; printf end`, YieldMS: patiently})
	kept := strings.Repeat("€", (commands.MaxUnread-3)/3) + "end"
	if r.want(got, 0, kept); got.DroppedBytes != int64(total-len(kept)) {
		t.Errorf("dropped %d", got.DroppedBytes)
	}
}

func TestCharacterSplitAcrossPollsStaysWhole(t *testing.T) {
	r := newRig(t, agentproto.Defaults{})
	id := r.start(`read a; printf 'a\342\202'; read b; printf '\254\377'`)
	got := r.write(id, commands.WriteRequest{Input: "\n", YieldMS: atOnce})
	for got.Output == "" {
		got = r.write(id, commands.WriteRequest{YieldMS: new(int64(5))})
	}
	if got.Output != "a" {
		t.Errorf("got %q", got.Output)
	}
	r.want(r.write(id, commands.WriteRequest{Input: "\n", YieldMS: patiently}), 0, "€\uFFFD")
}

func liveHeap() uint64 {
	runtime.GC()
	var m runtime.MemStats
	runtime.ReadMemStats(&m)
	return m.HeapAlloc
}

func TestMemoryIsFlatUnderEndlessOutput(t *testing.T) {
	r := newRig(t, agentproto.Defaults{})
	before := liveHeap()
	id := r.start("read go; yes >&2 & yes | head -c 64000000; echo >done; wait")
	r.write(id, commands.WriteRequest{Input: "\n", YieldMS: atOnce})
	r.AwaitFile("done")
	if after := liveHeap(); after > before+16<<20 {
		t.Errorf("the heap grew from %d to %d bytes", before, after)
	}
	got := r.ok(r.c.Stop(t.Context(), id))
	if len(got.Stdout) != commands.MaxUnread || got.StdoutDroppedBytes != 64_000_000-commands.MaxUnread {
		t.Errorf("stdout kept %d bytes and dropped %d", len(got.Stdout), got.StdoutDroppedBytes)
	}
	if kept := int64(len(got.Stderr)); kept != min(got.StderrOffset, commands.MaxUnread) || kept+got.StderrDroppedBytes != got.StderrOffset {
		t.Errorf("of %d bytes, stderr kept %d and dropped %d", got.StderrOffset, kept, got.StderrDroppedBytes)
	}
	if len(got.Output) != len(got.Stdout)+len(got.Stderr) || got.DroppedBytes != got.StdoutDroppedBytes+got.StderrDroppedBytes {
		t.Errorf("both kept %d bytes and dropped %d", len(got.Output), got.DroppedBytes)
	}
}

// awaitStall waits until the process named in the file pid has written more than the
// agent keeps, and gets no further.
func (r *rig) awaitStall() {
	r.t.Helper()
	path := "/proc/" + strings.TrimSpace(r.AwaitFile("pid")) + "/io"
	var last, same int
	agenttest.Eventually(r.t, "every buffer is full", func() bool {
		counts, err := os.ReadFile(path)
		if err != nil { // it has written all it had
			return true
		}
		var read, written int
		_, err = fmt.Sscanf(string(counts), "rchar: %d\nwchar: %d", &read, &written)
		must(r.t, err)
		if same++; written != last {
			last, same = written, 0
		}
		return written > commands.MaxUnread && same >= 20
	})
}

func TestStreamLosesNothingToASlowReader(t *testing.T) {
	t.Parallel()
	r := newRig(t, agentproto.Defaults{})
	sizes := map[commands.EventType]int{}
	var last commands.Event
	const command = "yes 0123456789 | sh -c 'echo $$ >pid; exec head -c 8000000'; echo err >&2; exit 2"
	must(t, r.c.ExecStream(t.Context(), commands.ExecRequest{Command: command}, func(e commands.Event) error {
		if e.Type == commands.EventStart {
			r.awaitStall()
		}
		if len(e.Data) > 10<<10 { // at six bytes of JSON for each, the daemon would have to make room for it
			t.Errorf("an event has %d bytes", len(e.Data))
		}
		sizes[e.Type] += len(e.Data)
		last = e
		return nil
	}))
	if sizes[commands.EventStdout] != 8_000_000 || sizes[commands.EventStderr] != 4 || *last.ExitCode != 2 {
		t.Errorf("got %v and %+v", sizes, last)
	}
	if list, err := r.c.Processes(t.Context()); err != nil || len(list.Processes) != 0 {
		t.Errorf("left %+v, %v", list, err)
	}
}

func TestStreamCanBeLeftAndTakenUp(t *testing.T) {
	r := newRig(t, agentproto.Defaults{})
	var id string
	enough := errors.New("enough")
	err := r.c.ExecStream(t.Context(), commands.ExecRequest{Command: "cat"}, func(e commands.Event) error {
		if e.Type != commands.EventStart {
			if e.Data != "one" {
				t.Errorf("got %+v", e)
			}
			return enough
		}
		id = e.ProcessID
		wantError(t, r.c.Stream(t.Context(), id, nil), commands.CodeBusy, "already")
		if got := r.write(id, commands.WriteRequest{Input: "one", YieldMS: new(int64(50))}); got.Output != "" {
			t.Errorf("a write took %q from the stream", got.Output)
		}
		return nil
	})
	if !errors.Is(err, enough) {
		t.Fatal(err)
	}
	var output string
	agenttest.Eventually(t, "the first stream has let go", func() bool {
		return r.c.Stream(t.Context(), id, func(e commands.Event) error {
			if output += e.Data; e.Type == commands.EventStart {
				r.write(id, commands.WriteRequest{Input: "two", CloseStdin: true, YieldMS: atOnce})
			}
			return nil
		}) == nil
	})
	if output != "two" {
		t.Errorf("got %q", output)
	}
}

func TestStopDoesNotWaitForAStalledStream(t *testing.T) {
	t.Parallel()
	r := newRig(t, agentproto.Defaults{})
	must(t, r.c.ExecStream(t.Context(), commands.ExecRequest{Command: "echo $$ >pid; exec yes 01234567890123456789"}, func(e commands.Event) error {
		if e.Type == commands.EventStart {
			r.awaitStall()
			r.want(r.ok(r.c.Stop(t.Context(), e.ProcessID)), 143, "")
		}
		return nil
	}))
}
