package server

import (
	"errors"
	"io"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"sallyport/internal/agentproto"
)

func sessionCommand() agentproto.Command {
	return agentproto.Command{Main: true, Session: true, Terminal: &agentproto.Size{Rows: 5, Cols: 40}}
}

// skipTo reads up to the line that has want, and returns all that it has read.
func (l *live) skipTo(want string) (all string) {
	l.t.Helper()
	for !strings.Contains(all, want) {
		line, err := l.lines.ReadString('\n')
		if all += line; err != nil {
			l.t.Fatalf("read %.500q (%v), want %q", all, err, want)
		}
	}
	return all
}

func TestASessionNeedsNoClientAndGivesEachItsScreen(t *testing.T) {
	r := newRig(t)
	id := r.start(`printf '\033[?2004h\033[>5u'; yes | head -n 5000; echo ready; read -r code; stty size; exit $code`, sessionCommand())
	first := r.attach(id, strings.NewReader(""))
	first.resize <- agentproto.Size{}
	first.skipTo("ready")
	go func() { _, _ = io.Copy(io.Discard, first.lines) }()

	input, keys := io.Pipe()
	second := r.attach(id, input)
	second.resize <- agentproto.Size{Rows: 6, Cols: 50}
	if <-first.done; !errors.Is(first.err, agentproto.ErrReplaced) {
		t.Errorf("the first client got %v", first.err)
	}
	if n := strings.Count(second.skipTo("ready"), "y\r\n"); n < 2000 || n > 2006 {
		t.Errorf("the scrollback has %d lines", n)
	}
	_, err := io.WriteString(keys, "3\n")
	must(t, err)
	if got := second.skipTo("6 50"); !strings.Contains(got, "\x1b[>5u\x1b[?2004h") {
		t.Errorf("the modes are missing from %q", got)
	}
	second.wantCode(3)
	code := r.wait()
	if log, _ := os.ReadFile(r.config.Stdout.Name()); code != 3 || !strings.HasSuffix(string(log), "y\nready\n3\n6 50\n") {
		t.Errorf("the agent exits with %d, and its log has %d bytes", code, len(log))
	}
}

func TestASessionThatEndsAtOnceWaitsForItsFirstClient(t *testing.T) {
	r := newRig(t)
	id := r.start("echo done; exit 4", sessionCommand())
	for r.Check(t.Context(), id) == nil {
		continue
	}
	l := r.attach(id, nil)
	l.resize <- agentproto.Size{Rows: 5, Cols: 40}
	l.skipTo("done")
	l.wantCode(4)
}

func TestStoppingEndsASessionThatIgnoresSIGTERM(t *testing.T) {
	r := newRig(t)
	l := r.attach(r.start(`trap '' TERM; echo ready; read -r line`, sessionCommand()), nil)
	l.resize <- agentproto.Size{}
	l.skipTo("ready")
	r.signals <- unix.SIGTERM
	l.wantCode(128 + int(unix.SIGHUP))
}

func TestCtrlZLeavesNoCommandSuspended(t *testing.T) {
	r := newRig(t)
	for _, key := range []string{"\x1a", "\x1b[122;5u", "\x1b[27;5;122~"} {
		input, keys := io.Pipe()
		l := r.attach(r.start(`stty -isig -echo; echo ready; read -r key; kill -STOP $$; echo resumed`, agentproto.Command{Terminal: &agentproto.Size{}}), input)
		l.expect("ready")
		_, err := io.WriteString(keys, key+"\n")
		must(t, err)
		l.expect("resumed")
		l.wantCode(0)
	}
}
