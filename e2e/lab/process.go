package lab

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"
)

// Process is a running command. It is killed if it outlives its test.
type Process struct {
	extraTime      time.Duration
	t              testing.TB
	cmd            *exec.Cmd
	stdin          io.WriteCloser
	terminal       *os.File // nil without one
	stdout, stderr buffer
	done           chan struct{}
	err            error // from cmd.Wait; set before done closes
}

// start runs cmd with pipes for its streams.
func start(t testing.TB, cmd *exec.Cmd) *Process {
	t.Helper()
	p := &Process{t: t, cmd: cmd}
	cmd.Stdout, cmd.Stderr = &p.stdout, &p.stderr
	cmd.WaitDelay = 10 * time.Second // a daemon that keeps its starter's pipes is then an error, not a hang
	var err error
	p.stdin, err = cmd.StdinPipe()
	Check(t, err)
	Check(t, cmd.Start())
	p.watch(func() {})
	return p
}

// startOnTerminal runs cmd on a new terminal, whose output counts as stdout.
func startOnTerminal(t testing.TB, cmd *exec.Cmd, rows, cols uint16) *Process {
	t.Helper()
	terminal, err := pty.StartWithSize(cmd, &pty.Winsize{Rows: rows, Cols: cols})
	Check(t, err)
	t.Cleanup(func() { _ = terminal.Close() })
	p := &Process{t: t, cmd: cmd, stdin: terminal, terminal: terminal}
	p.watch(func() { _, _ = io.Copy(&p.stdout, terminal) }) // ends in EIO once the command has gone
	return p
}

func (p *Process) watch(drain func()) {
	p.done = make(chan struct{})
	go func() {
		defer close(p.done)
		drain()
		p.err = p.cmd.Wait()
	}()
	p.t.Cleanup(func() { _ = p.cmd.Process.Kill() })
}

// Send writes to the command's input.
func (p *Process) Send(text string) {
	p.t.Helper()
	_, err := io.WriteString(p.stdin, text)
	Check(p.t, err)
}

// Signal sends a signal to the command alone.
func (p *Process) Signal(sig syscall.Signal) {
	p.t.Helper()
	Check(p.t, p.cmd.Process.Signal(sig))
}

// Resize changes the size of the command's terminal.
func (p *Process) Resize(rows, cols uint16) {
	p.t.Helper()
	Check(p.t, pty.Setsize(p.terminal, &pty.Winsize{Rows: rows, Cols: cols}))
}

// Await waits until the command's standard output contains text.
func (p *Process) Await(text string) {
	p.t.Helper()
	p.await(&p.stdout, text)
}

// AwaitStderr waits until the command's standard error contains text.
func (p *Process) AwaitStderr(text string) {
	p.t.Helper()
	p.await(&p.stderr, text)
}

func (p *Process) await(stream *buffer, text string) {
	p.t.Helper()
	printed := func() bool { return strings.Contains(stream.String(), text) }
	poll(func() bool { return printed() || p.ended() })
	if !printed() {
		p.t.Fatalf("%q never came from %s", text, p.result())
	}
}

// Output returns what the command has done so far.
func (p *Process) Output() Result { return p.result() }

// Slow has Wait allow the command some more minutes, as a large install may need.
func (p *Process) Slow() *Process { return p.Within(4 * time.Minute) }

// Within has Wait allow the command that much more time.
func (p *Process) Within(extra time.Duration) *Process {
	p.extraTime = extra
	return p
}

// Wait closes the command's input, unless that is a terminal, and waits for it to end.
func (p *Process) Wait() Result {
	p.t.Helper()
	if p.terminal == nil {
		_ = p.stdin.Close()
	}
	return p.WaitWithInputOpen()
}

// WaitWithInputOpen waits for the command to end by itself.
func (p *Process) WaitWithInputOpen() Result {
	p.t.Helper()
	select {
	case <-p.done:
	case <-time.After(patience + p.extraTime):
		p.t.Fatalf("gave up waiting for %s", p.result())
	}
	if _, exited := errors.AsType[*exec.ExitError](p.err); p.err != nil && !exited {
		p.t.Fatalf("%v: %s", p.err, p.result())
	}
	return p.result()
}

func (p *Process) ended() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

func (p *Process) result() Result {
	r := Result{t: p.t, args: p.cmd.Args[1:], Code: -1}
	if p.ended() {
		r.Code = p.cmd.ProcessState.ExitCode()
	}
	r.Stdout, r.Stderr = p.stdout.String(), p.stderr.String()
	return r
}

// Result is what a command did. Its Want methods return it, so they chain.
type Result struct {
	Stdout, Stderr string
	Code           int // -1 if a signal ended the command

	t    testing.TB
	args []string
}

func (r Result) String() string {
	return fmt.Sprintf("%q\nexit: %d\nstdout: %.2000s\nstderr: %.2000s", r.args, r.Code, r.Stdout, r.Stderr)
}

// OK ends the test unless the command succeeded.
func (r Result) OK() Result {
	r.t.Helper()
	if r.Code != 0 {
		r.t.Fatalf("want success from %s", r)
	}
	return r
}

// WantCode checks the exit code.
func (r Result) WantCode(code int) Result {
	r.t.Helper()
	if r.Code != code {
		r.t.Errorf("want exit code %d from %s", code, r)
	}
	return r
}

// WantFailure checks that the command failed.
func (r Result) WantFailure() Result {
	r.t.Helper()
	if r.Code == 0 {
		r.t.Errorf("want a failure from %s", r)
	}
	return r
}

// WantStdout checks the whole of the standard output.
func (r Result) WantStdout(want string) Result {
	r.t.Helper()
	if r.Stdout != want {
		r.t.Errorf("want stdout %.2000q from %s", want, r)
	}
	return r
}

// WantText checks that each text appears in one stream or the other.
func (r Result) WantText(texts ...string) Result {
	r.t.Helper()
	for _, text := range texts {
		if !strings.Contains(r.Stdout, text) && !strings.Contains(r.Stderr, text) {
			r.t.Errorf("want %q from %s", text, r)
		}
	}
	return r
}

// buffer collects output that is read while it is still being written.
type buffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *buffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *buffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}
