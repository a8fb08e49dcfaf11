package commandapi

import (
	"context"
	"fmt"
	"net/http"
	"path/filepath"
	"time"

	"sallyport/api/commands"
	"sallyport/internal/aio"
	"sallyport/internal/guest/httpjson"
	"sallyport/internal/guest/job"
	"sallyport/internal/guest/proc"
	"sallyport/internal/modeltext"
)

const (
	truncatedChars = 30_000
	defaultWait    = 30 * time.Second
	hintShellEnded = "The command ended the shell. The session's next command gets a new one, without the old variables and functions."
)

// execDir resolves a requested directory against the current one.
func execDir(attr proc.Attr, dir string, preserveSymlinks bool) (string, error) {
	if err := attr.Chdir(dir); err != nil {
		return "", badRequest(err)
	}
	if preserveSymlinks {
		return attr.Dir, nil
	}
	resolved, err := filepath.EvalSymlinks(attr.Dir)
	return resolved, badRequest(err)
}

// openShell returns the session with the id, making it if need be. The caller must release the session.
func (a *API) openShell(req aio.ShellCreateRequest) (*shellSession, error) {
	if s, ok := a.shells.Acquire(req.ID); ok {
		return s, nil
	}
	attr, err := a.sandbox.AttrFor("")
	if err != nil {
		return nil, err
	}
	if req.ExecDir != "" {
		if attr.Dir, err = execDir(attr, req.ExecDir, req.PreserveSymlinks); err != nil {
			return nil, err
		}
	}
	return openSession(&a.shells, req.ID, maxShells(attr), newShellSession(attr, positiveSeconds(req.NoChangeTimeout, defaultNoChange)))
}

// shellOrNew returns the session with id, or a new one if id is empty. The caller must release it.
func (a *API) shellOrNew(id string) (*shellSession, error) {
	if id == "" {
		return a.openShell(aio.ShellCreateRequest{})
	}
	if s, ok := a.shells.Acquire(id); ok {
		return s, nil
	}
	return nil, errNoShell
}

func (a *API) shellExec(ctx context.Context, req aio.ShellExecRequest) (any, error) {
	if err := job.CheckCommand(req.Command); err != nil {
		return nil, badRequest(err)
	}
	s, err := a.shellOrNew(req.ID)
	if err != nil {
		return nil, err
	}
	defer s.Release()
	return s.exec(ctx, req)
}

func (s *shellSession) exec(ctx context.Context, req aio.ShellExecRequest) (any, error) {
	wait := seconds(req.Timeout, 0)
	deadline := job.After(wait)
	if err := s.lock(ctx, deadline); err != nil {
		return nil, err
	}
	defer s.unlock()
	s.mu.Lock()
	noChange := positiveSeconds(req.NoChangeTimeout, s.noChange)
	s.mu.Unlock()
	r := job.ShellRequest{Command: req.Command, Stdin: interactive(req.AsyncMode, wait, noChange), Timeout: positiveSeconds(req.HardTimeout, 0)}
	if req.ExecDir != "" {
		var err error
		r.Dir, err = execDir(s.currentAttr(), req.ExecDir, req.PreserveSymlinks)
		if err != nil && req.Strict {
			return nil, err
		}
	}
	c, err := s.start(r)
	if err != nil {
		return nil, err
	}
	result := aio.ShellExecResult{SessionID: s.ID, Command: req.Command, Status: aio.ShellRunning}
	if req.AsyncMode {
		return result, nil
	}
	c.await(ctx, deadline, noChange)
	chars := truncatedChars
	if req.Truncate != nil && !*req.Truncate {
		chars = 0
	}
	result.Status, result.ExitCode = c.state()
	result.Output = outputText(c.Output.Since(job.Offsets{}), job.Stdout, chars)
	result.Console = s.console(c, result.Output)
	if result.ExitCode != nil {
		c.Output.Shrink(maxOldOutput)
	}
	if o, _ := c.Outcome(); o.ShellEnded {
		return hinted{result, hintShellEnded}, nil
	}
	return result, nil
}

func (s *shellSession) console(c *shellCommand, output string) []aio.ConsoleRecord {
	attr := s.currentAttr()
	prompt := fmt.Sprintf("%s@sandbox:%s $", attr.User.Name, attr.Dir)
	return []aio.ConsoleRecord{{PS1: prompt, Command: c.text, Output: modeltext.HeadTail(output, truncatedChars)}}
}

func (a *API) shellView(_ context.Context, req aio.ShellIDRequest) (any, error) {
	return inSession(&a.shells, req.ID, errNoShell, func(s *shellSession) (any, error) {
		c, result := s.latest.Load(), aio.ShellViewResult{SessionID: s.ID}
		result.Status, result.ExitCode = c.state()
		if c != nil {
			result.Command, result.Output = c.text, outputText(c.Output.Since(job.Offsets{}), job.Stdout, 0)
			result.Console = s.console(c, result.Output)
		}
		return result, nil
	})
}

func (a *API) shellWait(ctx context.Context, req aio.ShellWaitRequest) (any, error) {
	return inSession(&a.shells, req.ID, errNoShell, func(s *shellSession) (any, error) {
		c := s.latest.Load()
		if c != nil {
			c.stalled.Store(false)
			c.Wait(ctx, time.After(seconds(req.MaxWaitSeconds, seconds(req.Seconds, defaultWait))))
		}
		status, _ := c.state()
		return aio.ShellStatusResult{Status: status}, nil
	})
}

// shellWrite takes a line typed at an idle shell as a command.
func (a *API) shellWrite(ctx context.Context, req aio.ShellWriteRequest) (any, error) {
	return inSession(&a.shells, req.ID, errNoShell, func(s *shellSession) (any, error) {
		var err error
		switch c := s.running(); {
		case c != nil:
			if req.PressEnter {
				req.Input += "\r"
			}
			c.stalled.Store(false)
			err = badRequest(c.Type(req.Input))
		case req.Input == "" || req.Input == commands.CtrlC:
		case req.PressEnter:
			_, err = a.shellExec(ctx, aio.ShellExecRequest{ID: s.ID, Command: req.Input, AsyncMode: true})
		default:
			err = httpjson.Errorf(http.StatusBadRequest, "no command is running in the session; set press_enter to run the input as one")
		}
		status, _ := s.latest.Load().state()
		return aio.ShellStatusResult{Status: status}, err
	})
}

func (a *API) shellKill(_ context.Context, req aio.ShellIDRequest) (any, error) {
	return inSession(&a.shells, req.ID, errNoShell, func(s *shellSession) (any, error) {
		c := s.latest.Load()
		if c != nil {
			c.Stop()
		}
		_, code := c.state()
		return aio.ShellKillResult{Status: aio.ShellTerminated, ExitCode: code, ReturnCode: code}, nil
	})
}

func (a *API) shellCreate(_ context.Context, req aio.ShellCreateRequest) (any, error) {
	s, err := a.openShell(req)
	if err != nil {
		return nil, err
	}
	defer s.Release()
	return aio.ShellCreateResult{SessionID: s.ID, WorkingDir: s.currentAttr().Dir}, nil
}

func (a *API) shellUpdate(_ context.Context, req aio.ShellUpdateRequest) (any, error) {
	return inSession(&a.shells, req.ID, errNoShell, func(s *shellSession) (any, error) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.noChange = positiveSeconds(req.NoChangeTimeout, s.noChange)
		return map[string]any{"session_id": s.ID, "no_change_timeout": int(s.noChange.Seconds())}, nil
	})
}

func (a *API) shellList(http.ResponseWriter, *http.Request) (any, error) {
	result := aio.ShellSessionsResult{Sessions: map[string]aio.ShellSessionInfo{}}
	for _, s := range a.shells.All() {
		status, _ := s.latest.Load().state()
		info := aio.ShellSessionInfo{WorkingDir: s.currentAttr().Dir, CreatedAt: s.Created, AgeSeconds: int(time.Since(s.Created).Seconds()), Status: string(status)}
		info.LastUsedAt, _ = s.LastUse()
		if c := s.running(); c != nil {
			info.CurrentCommand = c.text
		}
		result.Sessions[s.ID] = info
	}
	return result, nil
}

// shellStats gives a session timeout of zero, since only eviction ends an idle session.
func (a *API) shellStats(http.ResponseWriter, *http.Request) (any, error) {
	attr, err := a.sandbox.Describe()
	if err != nil {
		return nil, err
	}
	stats := aio.ShellStats{MaxSessions: maxShells(attr)}
	for _, s := range a.shells.All() {
		stats.TotalSessions++
		if s.running() != nil || s.terminal.Load() {
			stats.ActiveSessions++
		}
	}
	stats.IdleSessions = stats.TotalSessions - stats.ActiveSessions
	stats.UsageRatio = float64(stats.TotalSessions) / float64(stats.MaxSessions)
	return stats, nil
}

func (a *API) shellDelete(_ http.ResponseWriter, r *http.Request) (any, error) {
	if !a.shells.Remove(r.PathValue("id")) {
		return nil, errNoShell
	}
	return nil, nil
}

func (a *API) shellDeleteAll(http.ResponseWriter, *http.Request) (any, error) {
	a.shells.Clear()
	return nil, nil
}
