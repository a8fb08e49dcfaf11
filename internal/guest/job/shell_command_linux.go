package job

import (
	"fmt"
	"io"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// recoveryTimeout is how long the shell has to come back from a command that was killed.
const recoveryTimeout = 2 * time.Second

// Command is a job that is one command in a Shell. Until it is done, shell.mu guards its outcome.
type Command struct {
	*Job
	shell    *Shell
	number   int
	stdin    bool // it reads the terminal
	writer   io.WriteCloser
	begin    func()
	begun    chan struct{}
	stopping sync.Mutex // held for the whole of a stop
}

func newCommand(s *Shell, r ShellRequest) *Command {
	c := &Command{Job: newJob(r.Output), shell: s, stdin: r.Stdin, writer: r.Output.Writer(Stdout), begun: make(chan struct{})}
	c.begin = sync.OnceFunc(func() {
		c.askForEnd()
		close(c.begun)
	})
	return c
}

// askForEnd may be repeated, since only the first report counts.
func (c *Command) askForEnd() { c.shell.send(fmt.Sprintf(endLine, c.shell.parserReset, c.number)) }

// askAgain repeats askForEnd after an interrupt, which may have made the shell drop that line.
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

func (c *Command) enforceTimeout(timeout time.Duration) {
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

// EndInput types Ctrl-D twice, since the first only ends an unfinished line.
func (c *Command) EndInput() {
	if c.stdin {
		_ = c.Type("\x04\x04") // fails only if the command has ended
	}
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
	case <-time.After(recoveryTimeout):
		s.Abandon()
		<-c.done
	}
}
