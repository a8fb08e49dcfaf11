package job

import (
	"fmt"
	"io"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// recovery is how long the shell has to come back from a command that was killed.
const recovery = 2 * time.Second

// ShellOutcome is how a command ended.
type ShellOutcome struct {
	Code       int
	TimedOut   bool
	Stopped    bool
	ShellEnded bool // the command took the shell, and its state, with it
}

// Command is one command in a shell.
type Command struct {
	Output *Log

	shell       *Shell
	number      int
	writer      *Writer
	input       *Input
	begin       func()
	begun, done chan struct{}
	stopping    sync.Mutex   // held for the whole of a stop
	outcome     ShellOutcome // guarded by shell.mu until done
}

func newCommand(s *Shell, output *Log) *Command {
	c := &Command{
		Output: output, shell: s, writer: output.Writer(Stdout), input: NewInput(),
		begun: make(chan struct{}), done: make(chan struct{}),
	}
	c.begin = sync.OnceFunc(func() {
		c.askForEnd()
		close(c.begun)
	})
	return c
}

// askForEnd may be repeated, since only the first report counts.
func (c *Command) askForEnd() { c.shell.order(fmt.Sprintf(endOrder, c.shell.tidy, c.number)) }

// askAgain covers an interrupt that reaches the shell just as it goes to report.
func (c *Command) askAgain() {
	select {
	case <-c.done:
	case <-time.After(Grace):
		c.shell.mu.Lock()
		defer c.shell.mu.Unlock()
		if c.Running() {
			c.askForEnd()
		}
	}
}

func (c *Command) feed() {
	_, _ = io.Copy(c.shell.console.In, c.input) // fails only if the terminal is gone
}

func (c *Command) watch(timeout time.Duration) {
	select {
	case <-c.done:
	case <-After(timeout):
		c.stop(&c.outcome.TimedOut)
	}
}

// Type queues input for the terminal, where Ctrl-C interrupts the command.
func (c *Command) Type(input string) error {
	err := c.input.Add(input)
	if err == nil && strings.Contains(input, "\x03") {
		go c.askAgain()
	}
	return err
}

// Stop ends the command with SIGTERM and then SIGKILL, skips the rest of it, and waits.
// The shell is ended too only if it will not give the command up.
func (c *Command) Stop() { c.stop(&c.outcome.Stopped) }

func (c *Command) stop(cause *bool) {
	c.stopping.Lock()
	defer c.stopping.Unlock()
	s := c.shell
	s.mu.Lock()
	if !c.Running() {
		s.mu.Unlock()
		return
	}
	*cause = true
	foreground := s.console.Foreground(s.process)
	s.process.Signal(unix.SIGINT, true)
	foreground(unix.SIGTERM)
	s.mu.Unlock()

	grace := time.After(Grace)
	c.askAgain()
	if foreground(0) {
		<-grace
		foreground(unix.SIGKILL)
	}
	s.mu.Lock()
	if c.Running() {
		// The shell may have been starting a process at the time.
		s.console.Foreground(s.process)(unix.SIGKILL)
	}
	s.mu.Unlock()
	select {
	case <-c.done:
	case <-time.After(recovery):
		s.Abandon()
		<-c.done
	}
}

// Done is closed when the command has ended and its output is complete.
func (c *Command) Done() <-chan struct{} { return c.done }

// Outcome reports how the command ended, and whether it has.
func (c *Command) Outcome() (ShellOutcome, bool) {
	if c.Running() {
		return ShellOutcome{}, false
	}
	return c.outcome, true
}

// Running reports whether the command has yet to be done.
func (c *Command) Running() bool {
	select {
	case <-c.done:
		return false
	default:
		return true
	}
}
