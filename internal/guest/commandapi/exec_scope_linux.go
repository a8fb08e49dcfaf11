package commandapi

import (
	"cmp"
	"context"
	"regexp"
	"sync/atomic"
	"time"

	"sallyport/api/commands"
	"sallyport/internal/agentproto"
	"sallyport/internal/guest/job"
	"sallyport/internal/guest/proc"
)

// scopeWait is how long a command waits for the one before it in its scope.
const scopeWait = 30 * time.Second

var scopeName = regexp.MustCompile(`^[A-Za-z0-9_.-]{1,64}$`)

// scope is a named shell of one user.
type scope struct {
	job.Entry
	lock  chan struct{} // full from before a command starts until it ends
	shell atomic.Pointer[job.Shell]
}

// Evictable reports whether the scope has no running shell.
func (s *scope) Evictable() bool {
	shell := s.shell.Load()
	return shell == nil || !shell.Running()
}

func (s *scope) End(bool) {
	if shell := s.shell.Load(); shell != nil {
		shell.Hangup()
	}
}

// lockScope returns a scope in which no other command runs until the caller unlocks it.
func (a *API) lockScope(ctx context.Context, name, user string) (s *scope, unlock func(), err error) {
	s, err = a.scopes.Open(name+"/"+user, commands.MaxScopes, func() (*scope, error) { return &scope{lock: make(chan struct{}, 1)}, nil })
	if err != nil {
		return nil, nil, agentproto.CommandErrorf(commands.CodeTooMany, "the sandbox already has %d scopes; run 'exit' in one", commands.MaxScopes)
	}
	select {
	case s.lock <- struct{}{}:
		return s, func() { s.Release(); <-s.lock }, nil
	case <-ctx.Done():
	case <-time.After(scopeWait):
	}
	s.Release()
	return nil, nil, agentproto.CommandErrorf(commands.CodeBusy, "the scope %s is still running a command; wait for it, stop it, or use another scope", name)
}

func (a *API) startInScope(ctx context.Context, req launch, attr proc.Attr, o job.Options) (*process, error) {
	if !scopeName.MatchString(req.Scope) {
		return nil, invalidf("a scope's name is up to 64 letters, digits, '_', '.' or '-'")
	} else if len(req.Env) > 0 || req.Shell != "" || req.Login || req.Terminal {
		return nil, invalidf("a scope has its own shell and terminal, so it takes no env, shell, login or terminal; use 'export' in it")
	} else if len(req.Args) > 0 || req.Encoding != "" {
		return nil, invalidf("a scope is a shell on a terminal, so it takes no args or encoding; give a command, or leave out the scope")
	}
	s, unlock, err := a.lockScope(ctx, req.Scope, req.User)
	if err != nil {
		return nil, err
	}
	p, err := a.addProcessInScope(ctx, s, req, attr, o)
	if err != nil {
		unlock()
		return nil, err
	}
	go func() {
		defer unlock()
		<-p.Done()
	}()
	return p, nil
}

// addProcessInScope needs the scope's lock.
func (a *API) addProcessInScope(ctx context.Context, s *scope, req launch, attr proc.Attr, o job.Options) (*process, error) {
	if s.Evictable() {
		started, err := job.StartShell(attr)
		if err != nil {
			return nil, err
		}
		s.shell.Store(started)
	}
	shell := s.shell.Load()
	r := job.ShellRequest{Command: req.Command, Stdin: req.Input != "" || !req.CloseStdin, Timeout: o.Timeout, Output: o.Output}
	if req.Dir != "" {
		attr.Dir = cmp.Or(shell.Dir(), attr.Dir)
		if err := attr.Chdir(req.Dir); err != nil {
			return nil, err
		}
		r.Dir = attr.Dir
	}
	return a.addProcess(ctx, req, func() (*job.Job, control, error) {
		c, err := shell.Run(r)
		if err != nil {
			return nil, nil, err
		}
		_ = c.Type(req.Input) // fails only if the command has already ended
		return c.Job, c, nil
	})
}
