package commandapi

import (
	"context"
	"fmt"
	"net/http"
	"path/filepath"
	"time"

	"sallyport/api/commands"
	"sallyport/internal/aio"
	"sallyport/internal/guest/job"
	"sallyport/internal/modeltext"
)

const (
	truncatedChars = 30_000
	defaultWait    = 30 * time.Second
	hintShellEnded = "The command ended the shell. The session's next command gets a new one, without the old variables and functions."
)

// execDir resolves a requested directory against the site's.
func execDir(site job.Site, dir string, preserveSymlinks bool) (string, error) {
	if err := site.Chdir(dir); err != nil {
		return "", badRequest(err)
	}
	if preserveSymlinks {
		return site.Dir, nil
	}
	resolved, err := filepath.EvalSymlinks(site.Dir)
	return resolved, badRequest(err)
}

// openShell is idempotent for an id. The caller must leave the session.
func (a *aioAPI) openShell(req aio.ShellCreateRequest) (*shellSession, error) {
	if s, ok := a.shells.find(req.ID); ok {
		return s, nil
	}
	site, err := a.host.Enter("")
	if err != nil {
		return nil, err
	}
	if req.ExecDir != "" {
		if site.Dir, err = execDir(site, req.ExecDir, req.PreserveSymlinks); err != nil {
			return nil, err
		}
	}
	return a.shells.open(req.ID, maxShells(site), newShellSession(site, limit(req.NoChangeTimeout, defaultNoChange)))
}

// inShell runs serve on the session with id.
func (a *aioAPI) inShell(id string, serve func(*shellSession) (any, error)) (any, error) {
	s, ok := a.shells.find(id)
	if !ok {
		return nil, errNoShell
	}
	defer s.leave()
	return serve(s)
}

func (a *aioAPI) shellExec(ctx context.Context, req aio.ShellExecRequest) (any, error) {
	if err := job.CheckCommand(req.Command); err != nil {
		return nil, badRequest(err)
	}
	if req.ID != "" {
		return a.inShell(req.ID, func(s *shellSession) (any, error) { return s.exec(ctx, req) })
	}
	s, err := a.openShell(aio.ShellCreateRequest{})
	if err != nil {
		return nil, err
	}
	defer s.leave()
	return s.exec(ctx, req)
}

func (s *shellSession) exec(ctx context.Context, req aio.ShellExecRequest) (any, error) {
	wait := seconds(req.Timeout, 0)
	deadline := job.After(wait)
	if err := s.takeTurn(ctx, deadline); err != nil {
		return nil, err
	}
	defer s.yieldTurn()
	s.mu.Lock()
	noChange := limit(req.NoChangeTimeout, s.noChange)
	s.mu.Unlock()
	r := job.ShellRequest{Command: req.Command, Stdin: interactive(req.AsyncMode, wait, noChange), Timeout: limit(req.HardTimeout, 0)}
	if req.ExecDir != "" {
		var err error
		if r.Dir, err = execDir(s.here(), req.ExecDir, req.PreserveSymlinks); err != nil && req.Strict {
			return nil, err
		}
	}
	c, err := s.start(r)
	if err != nil {
		return nil, err
	}
	result := aio.ShellExecResult{SessionID: s.id, Command: req.Command, Status: aio.ShellRunning}
	if req.AsyncMode {
		return result, nil
	}
	c.await(ctx, deadline, noChange)
	chars := truncatedChars
	if req.Truncate != nil && !*req.Truncate {
		chars = 0
	}
	result.Status, result.ExitCode = c.state()
	result.Output = shown(c.Output.Since(job.Offsets{}), job.Stdout, chars)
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
	site := s.here()
	prompt := fmt.Sprintf("%s@sandbox:%s $", site.User.Name, site.Dir)
	return []aio.ConsoleRecord{{PS1: prompt, Command: c.text, Output: modeltext.HeadTail(output, truncatedChars)}}
}

func (a *aioAPI) shellView(_ context.Context, req aio.ShellIDRequest) (any, error) {
	return a.inShell(req.ID, func(s *shellSession) (any, error) {
		c, result := s.latest.Load(), aio.ShellViewResult{SessionID: s.id}
		if result.Status, result.ExitCode = c.state(); c != nil {
			result.Command, result.Output = c.text, shown(c.Output.Since(job.Offsets{}), job.Stdout, 0)
			result.Console = s.console(c, result.Output)
		}
		return result, nil
	})
}

func (a *aioAPI) shellWait(ctx context.Context, req aio.ShellWaitRequest) (any, error) {
	return a.inShell(req.ID, func(s *shellSession) (any, error) {
		c := s.latest.Load()
		if c != nil {
			c.stalled.Store(false)
			select {
			case <-c.Done():
			case <-ctx.Done():
			case <-time.After(seconds(req.MaxWaitSeconds, seconds(req.Seconds, defaultWait))):
			}
		}
		status, _ := c.state()
		return aio.ShellStatusResult{Status: status}, nil
	})
}

// shellWrite takes a line typed at an idle shell as a command.
func (a *aioAPI) shellWrite(ctx context.Context, req aio.ShellWriteRequest) (any, error) {
	return a.inShell(req.ID, func(s *shellSession) (any, error) {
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
			_, err = a.shellExec(ctx, aio.ShellExecRequest{ID: s.id, Command: req.Input, AsyncMode: true})
		default:
			err = failf(http.StatusBadRequest, "no command is running in the session; set press_enter to run the input as one")
		}
		status, _ := s.latest.Load().state()
		return aio.ShellStatusResult{Status: status}, err
	})
}

func (a *aioAPI) shellKill(_ context.Context, req aio.ShellIDRequest) (any, error) {
	return a.inShell(req.ID, func(s *shellSession) (any, error) {
		c := s.latest.Load()
		if c != nil {
			c.Stop()
		}
		_, code := c.state()
		return aio.ShellKillResult{Status: aio.ShellTerminated, ExitCode: code, ReturnCode: code}, nil
	})
}

func (a *aioAPI) shellCreate(_ context.Context, req aio.ShellCreateRequest) (any, error) {
	s, err := a.openShell(req)
	if err != nil {
		return nil, err
	}
	defer s.leave()
	return aio.ShellCreateResult{SessionID: s.id, WorkingDir: s.here().Dir}, nil
}

func (a *aioAPI) shellUpdate(_ context.Context, req aio.ShellUpdateRequest) (any, error) {
	return a.inShell(req.ID, func(s *shellSession) (any, error) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.noChange = limit(req.NoChangeTimeout, s.noChange)
		return map[string]any{"session_id": s.id, "no_change_timeout": int(s.noChange.Seconds())}, nil
	})
}

func (a *aioAPI) shellList(*http.Request) (any, error) {
	result := aio.ShellSessionsResult{Sessions: map[string]aio.ShellSessionInfo{}}
	for id, s := range a.shells.all() {
		status, _ := s.latest.Load().state()
		info := aio.ShellSessionInfo{WorkingDir: s.here().Dir, CreatedAt: s.created, AgeSeconds: int(time.Since(s.created).Seconds()), Status: string(status)}
		info.LastUsedAt, _ = s.lastUse()
		if c := s.running(); c != nil {
			info.CurrentCommand = c.text
		}
		result.Sessions[id] = info
	}
	return result, nil
}

// shellStats gives a session timeout of zero, since only eviction ends an idle session.
func (a *aioAPI) shellStats(*http.Request) (any, error) {
	site, err := a.host.Describe()
	if err != nil {
		return nil, err
	}
	stats := aio.ShellStats{MaxSessions: maxShells(site)}
	for _, s := range a.shells.all() {
		if stats.TotalSessions++; s.running() != nil || s.terminal.Load() {
			stats.ActiveSessions++
		}
	}
	stats.IdleSessions = stats.TotalSessions - stats.ActiveSessions
	stats.UsageRatio = float64(stats.TotalSessions) / float64(stats.MaxSessions)
	return stats, nil
}

func (a *aioAPI) shellDelete(r *http.Request) (any, error) {
	if !a.shells.remove(r.PathValue("id")) {
		return nil, errNoShell
	}
	return nil, nil
}

func (a *aioAPI) shellDeleteAll(*http.Request) (any, error) {
	a.shells.removeAll()
	return nil, nil
}
