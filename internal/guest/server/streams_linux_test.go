package server

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"io"
	mathrand "math/rand/v2"
	"net"
	"os"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"sallyport/internal/agentclient"
	"sallyport/internal/agentproto"
)

func TestStreamsAndExitCodes(t *testing.T) {
	r := newRig(t)
	r.Client = r.proxied()
	if got := r.finish(r.start("cat; echo err >&2; exit 7", agentproto.Command{}), "in"); got != (result{7, "in", "err\n"}) {
		t.Errorf("got %+v", got)
	}
	r.want("true", agentproto.Command{}, result{})
	r.want("exit 255", agentproto.Command{}, result{code: 255})
	r.want("kill -KILL $$", agentproto.Command{}, result{code: 137})
}

// fragile breaks, in the middle of a read or write, once its budget of bytes is spent.
type fragile struct {
	net.Conn
	budget atomic.Int64
}

func (f *fragile) Read(p []byte) (int, error) {
	n, err := f.Conn.Read(p)
	if f.budget.Add(-int64(n)) < 0 {
		return n / 2, errors.Join(errors.New("cut"), f.Close())
	}
	return n, err
}

func (f *fragile) Write(p []byte) (int, error) {
	if f.budget.Add(-int64(len(p))) < 0 {
		n, err := f.Conn.Write(p[:len(p)/2])
		return n, errors.Join(errors.New("cut"), err, f.Close())
	}
	return f.Conn.Write(p)
}

func TestStreamsSurviveCutConnections(t *testing.T) {
	r := newRig(t)
	client := r.dialing(func(conn net.Conn) net.Conn {
		f := &fragile{Conn: conn}
		f.budget.Store(mathrand.Int64N(2 << 20))
		return f
	})
	input := make([]byte, 24<<20)
	_, err := rand.Read(input)
	must(t, err)
	var stdout, stderr bytes.Buffer
	cuts := 0
	code, err := client.Attach(t.Context(), r.start("tee /dev/stderr; exit 3", agentproto.Command{}), agentclient.Streams{
		Stdin: bytes.NewReader(input), Stdout: &stdout, Stderr: &stderr,
		Reconnect: func(context.Context, int, error) error { cuts++; return nil },
	})
	if code != 3 || err != nil || cuts < 30 {
		t.Errorf("got %d, %v after %d cuts", code, err, cuts)
	}
	if !bytes.Equal(stdout.Bytes(), input) || !bytes.Equal(stderr.Bytes(), input) {
		t.Errorf("sent %d bytes; the %d and %d that came back differ", len(input), stdout.Len(), stderr.Len())
	}
}

// counted closes reached once it has given n bytes.
type counted struct {
	n       int
	reached chan struct{}
}

func (c *counted) Read(p []byte) (int, error) {
	if c.n > 0 && c.n <= len(p) {
		close(c.reached)
	}
	c.n -= len(p)
	return len(p), nil
}

func TestSignalPassesBlockedStreams(t *testing.T) {
	r := newRig(t)
	id, input := r.start("exec yes", agentproto.Command{}), &counted{1<<20 + 1, make(chan struct{})}
	l := r.attach(id, input)
	<-input.reached
	l.signals <- agentproto.Signal{Name: "SIGNOSUCH"}
	l.signals <- agentproto.Signal{Name: "SIGTERM"}
	for r.Check(t.Context(), id) == nil { // nobody reads the output meanwhile
		time.Sleep(time.Millisecond)
	}
	l.wantCode(143)
}

func TestSignalToTheGroup(t *testing.T) {
	r := newRig(t)
	l := r.attach(r.start(`trap : INT; sh -c 'echo ready; exec sleep 1000'; echo child $?`, agentproto.Command{}), nil)
	l.expect("ready")
	l.signals <- agentproto.Signal{Name: "SIGINT", Group: true}
	l.expect("child 130")
	l.wantCode(0)
}

func TestTerminal(t *testing.T) {
	r := newRig(t)
	terminal := agentproto.Command{Terminal: &agentproto.Size{Rows: 31, Cols: 97}}
	l := r.attach(r.start(`trap 'stty size; exit 4' WINCH; echo $TERM $(stty size </dev/tty) >&2; while :; do sleep 0.01; done`, terminal), nil)
	l.expect("xterm 31 97")
	l.resize <- agentproto.Size{Rows: 50, Cols: 132}
	l.expect("50 132")
	l.wantCode(4)

	if got := r.finish(r.start("wc -c", terminal), "abc"); got != (result{stdout: "abc3\r\n"}) {
		t.Errorf("input that ends within a line: got %+v", got)
	}
	if got := r.finish(r.start("head -c 300000 /dev/zero", terminal), ""); len(got.stdout) != 300000 {
		t.Errorf("got %d bytes of 300000", len(got.stdout))
	}
	r.want("exec <&- >&- 2>&-; sleep 0.1; exit 5", terminal, result{code: 5}) // it lives on for a while without its terminal
}

func TestBackgroundChildDoesNotHoldTheCommand(t *testing.T) {
	r := newRig(t)
	for _, child := range []string{"sleep 1000", "yes >&2"} {
		got := r.finish(r.start(child+" & echo $!; head -c 3000000 /dev/zero", agentproto.Command{}), "")
		line, rest, _ := strings.Cut(got.stdout, "\n")
		pid, err := strconv.Atoi(line)
		must(t, err)
		killLater(t, pid)
		if got.code != 0 || len(rest) != 3000000 {
			t.Errorf("%s: code %d with %d bytes", child, got.code, len(rest))
		}
	}
}

func TestFailingStdout(t *testing.T) {
	r := newRig(t)
	head, closed, err := os.Pipe()
	must(t, errors.Join(err, head.Close()))
	defer closed.Close()
	if code, err := r.Attach(t.Context(), r.start("exec yes", agentproto.Command{}), agentclient.Streams{Stdout: closed}); code != 141 || err != nil {
		t.Errorf("closed pipe: got %d, %v; want death by SIGPIPE", code, err)
	}
	full, err := os.OpenFile("/dev/full", os.O_WRONLY, 0)
	must(t, err)
	defer full.Close()
	if _, err := r.Attach(t.Context(), r.start("echo lost", agentproto.Command{}), agentclient.Streams{Stdout: full}); !errors.Is(err, unix.ENOSPC) {
		t.Errorf("full disk: got %v", err)
	}
}

func TestNewAttachmentReplacesTheOld(t *testing.T) {
	r := newRig(t)
	id := r.start("echo first; cat", agentproto.Command{})
	old := r.attach(id, nil)
	old.expect("first")
	if got := r.finish(id, "second"); !strings.HasSuffix(got.stdout, "second") {
		t.Errorf("got %+v", got)
	}
	if <-old.done; !errors.Is(old.err, agentproto.ErrReplaced) && !errors.Is(old.err, agentproto.ErrGone) {
		t.Errorf("the old client got %v", old.err)
	}
}

func TestReplacedClientCannotComeBack(t *testing.T) {
	r := newRig(t)
	id := r.start("echo first; cat", agentproto.Command{})
	old := r.attach(id, nil)
	old.expect("first")
	latest := r.attach(id, nil)
	if <-old.done; !errors.Is(old.err, agentproto.ErrReplaced) {
		t.Errorf("the old client got %v", old.err)
	}
	latest.signals <- agentproto.Signal{Name: "SIGKILL", Group: true}
	latest.wantCode(137)
}

func BenchmarkCat(b *testing.B) {
	r := newRig(b)
	id := r.start("exec cat", agentproto.Command{})
	b.SetBytes(1 << 20)
	b.ResetTimer()
	_, err := r.Attach(b.Context(), id, agentclient.Streams{Stdin: io.LimitReader(zeros{}, int64(b.N)<<20)})
	must(b, err)
}
