package commandapi

import (
	"math"
	"net/http"
	"slices"
	"sync"
	"time"

	"sallyport/internal/aio"
	"sallyport/internal/guest/job"
	"sallyport/internal/guest/proc"
	"sallyport/internal/text"
)

const maxBashCommands = 8 // that a session runs at once, or remembers

// bashSession is a directory and a few commands, each a process of its own.
type bashSession struct {
	job.Entry
	snapshot string // a script to source before each command

	mu       sync.Mutex
	attr     proc.Attr
	commands []*bashCommand // the oldest first
	count    int
	ended    bool
}

type bashCommand struct {
	*job.Process
	id, text string
	base     job.Offsets // a session's offsets count on from one command to the next
}

func errNoBash(id string) error { return failf(http.StatusNotFound, "Session %.256s not found", id) }

func (s *bashSession) Evictable() bool { return len(s.running()) == 0 }

func (s *bashSession) running() []*bashCommand {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(s.commands), func(c *bashCommand) bool { return !c.Running() })
}

func (s *bashSession) End(bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ended = true
	for _, c := range s.commands {
		c.Stop()
	}
}

func (s *bashSession) start(req aio.BashExecRequest, timeout time.Duration) (*bashCommand, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	oldest := slices.IndexFunc(s.commands, func(c *bashCommand) bool { return !c.Running() })
	full := len(s.commands) >= maxBashCommands
	if s.ended {
		return nil, errNoBash(s.ID)
	} else if full && oldest < 0 {
		return nil, failf(http.StatusTooManyRequests, "the session already runs %d commands; wait for one, or use another session", maxBashCommands)
	}
	if err := s.attr.Chdir(req.ExecDir); err != nil {
		return nil, badRequest(err)
	}
	attr, script := s.attr, req.Command
	attr.Setenv(req.Env)
	if s.snapshot != "" {
		script = ". " + job.Quote(s.snapshot) + "\n" + script
	}
	j, err := job.Start(attr, job.ShellProgram(attr.Shell(), false, script), job.Options{Output: job.NewLog(maxOutput), Timeout: timeout})
	if err != nil {
		return nil, err
	}
	c := &bashCommand{Process: j, id: newID(), text: text.Clip(req.Command, maxCommandText)}
	for _, earlier := range s.commands {
		c.base = earlier.since(job.Offsets{math.MaxInt64, math.MaxInt64}).Next
		if !earlier.Running() {
			earlier.Output.Shrink(maxOldOutput)
		}
	}
	if full {
		s.commands = slices.Delete(s.commands, oldest, oldest+1)
	}
	s.commands = append(s.commands, c)
	s.count++
	return c, nil
}

// command returns the one with id, or for "" the latest, which is nil if there is none.
func (s *bashSession) command(id string) (*bashCommand, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, c := range slices.Backward(s.commands) {
		if id == "" || c.id == id {
			return c, nil
		}
	}
	if id == "" {
		return nil, nil
	}
	return nil, failf(http.StatusNotFound, "Command %.256s not found", id)
}

func (s *bashSession) info() aio.BashSessionInfo {
	info := aio.BashSessionInfo{SessionID: s.ID, Status: "ready", CreatedAt: s.Created}
	info.LastUsedAt, _ = s.LastUse()
	for _, c := range s.running() {
		info.CurrentCommand = c.text
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	info.WorkingDir, info.CommandCount = s.attr.Dir, s.count
	return info
}

// since reads the command's output by the session's offsets.
func (c *bashCommand) since(from job.Offsets) job.Excerpt {
	for i := range from {
		from[i] = max(from[i], 0) - c.base[i]
	}
	e := c.Output.Since(from)
	for i := range from {
		e.Next[i] += c.base[i]
	}
	return e
}

func (c *bashCommand) state() (aio.BashStatus, *int) {
	o, done := c.Outcome()
	switch {
	case !done:
		return aio.BashRunning, nil
	case o.TimedOut:
		return aio.BashTimedOut, new(-1)
	case o.Stopped:
		return aio.BashKilled, &o.Code
	}
	return aio.BashCompleted, &o.Code
}
