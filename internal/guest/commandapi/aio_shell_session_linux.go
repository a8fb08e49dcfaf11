package commandapi

import (
	"context"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"sallyport/internal/aio"
	"sallyport/internal/guest/httpjson"
	"sallyport/internal/guest/job"
	"sallyport/internal/guest/proc"
	"sallyport/internal/text"
)

const (
	defaultNoChange = 120 * time.Second
	// queueWait is how long a command waits for one that was left running on purpose.
	queueWait = time.Second
)

var errNoShell = httpjson.Errorf(http.StatusNotFound, aio.MessageSessionNotFound)

// shellSession outlives its shells. The first command starts one, and so does the
// command after a shell's end.
type shellSession struct {
	job.Entry
	inCall   chan struct{} // full while a call starts or awaits its command
	ended    chan struct{}
	terminal atomic.Bool // a websocket is attached
	latest   atomic.Pointer[shellCommand]

	mu       sync.Mutex
	attr     proc.Attr
	noChange time.Duration
	shell    *job.Shell
}

type shellCommand struct {
	*job.Command
	text string
	// stalled is set while the command's caller has given up on it, by leaving or at
	// its no-change timeout. The next command then stops it.
	stalled atomic.Bool
}

func newShellSession(attr proc.Attr, noChange time.Duration) *shellSession {
	return &shellSession{attr: attr, noChange: noChange, inCall: make(chan struct{}, 1), ended: make(chan struct{})}
}

// running returns the command that runs, or nil.
func (s *shellSession) running() *shellCommand {
	if c := s.latest.Load(); c != nil && c.Running() {
		return c
	}
	return nil
}

func (s *shellSession) Evictable() bool {
	c := s.running()
	return c == nil || c.stalled.Load()
}

// End spares the background jobs of an evicted session: a client that names no session
// makes one with each command, and its servers must outlast the next ten.
func (s *shellSession) End(evicted bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	close(s.ended)
	if s.shell != nil && evicted {
		s.shell.Abandon()
	} else if s.shell != nil {
		s.shell.Hangup()
	}
}

// currentAttr returns the session's attributes, with its current directory.
func (s *shellSession) currentAttr() proc.Attr {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.currentAttrLocked()
}

func (s *shellSession) currentAttrLocked() proc.Attr {
	attr := s.attr
	if s.shell != nil {
		_ = attr.Chdir(s.shell.Dir()) // if that directory is gone, use the session's first one
	}
	return attr
}

// lock returns once no other command runs. The caller must then unlock.
func (s *shellSession) lock(ctx context.Context, deadline <-chan time.Time) error {
	busy := httpjson.Errorf(http.StatusConflict, "the session is still running a command; wait for it, kill it, or use another session")
	select {
	case s.inCall <- struct{}{}:
	default:
		select {
		case s.inCall <- struct{}{}:
		case <-s.ended:
			return errNoShell
		case <-deadline:
			return busy
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	c := s.running()
	if c == nil {
		return nil
	}
	if c.stalled.Load() {
		c.Stop()
	}
	select {
	case <-c.Done():
		return nil
	case <-time.After(queueWait):
		s.unlock()
		return busy
	}
}

func (s *shellSession) unlock() { <-s.inCall }

// start runs a command. The caller must have called lock.
func (s *shellSession) start(r job.ShellRequest) (*shellCommand, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	select {
	case <-s.ended:
		return nil, errNoShell
	default:
	}
	if s.shell == nil || !s.shell.Running() {
		attr := s.currentAttrLocked()
		if attr.Chdir("") != nil {
			attr.Dir = "/"
		}
		started, err := job.StartShell(attr)
		if err != nil {
			return nil, err
		}
		s.shell = started
	}
	r.Output = job.NewLog(maxOutput)
	command, err := s.shell.Run(r)
	if err != nil {
		return nil, err
	}
	c := &shellCommand{Command: command, text: text.Clip(r.Command, maxCommandText)}
	s.latest.Store(c)
	return c, nil
}

// await returns at the command's end, the deadline, or a silence of noChange.
func (c *shellCommand) await(ctx context.Context, deadline <-chan time.Time, noChange time.Duration) {
	for {
		select {
		case <-c.Done():
			return
		case <-deadline:
			return
		case <-ctx.Done():
		case <-time.After(noChange - c.Output.Silence()):
			if c.Output.Silence() < noChange {
				continue
			}
		}
		c.stalled.Store(true)
		return
	}
}

// state takes nil as a session that has run nothing.
func (c *shellCommand) state() (aio.ShellStatus, *int) {
	if c == nil {
		return aio.ShellCompleted, nil
	}
	o, done := c.Outcome()
	switch {
	case !done && c.stalled.Load():
		return aio.ShellNoChangeTimeout, nil
	case !done:
		return aio.ShellRunning, nil
	case o.TimedOut:
		return aio.ShellHardTimeout, new(-1)
	case o.Stopped:
		return aio.ShellTerminated, &o.Code
	}
	return aio.ShellCompleted, &o.Code
}
