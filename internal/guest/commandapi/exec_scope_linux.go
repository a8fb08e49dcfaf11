package commandapi

import (
	"cmp"
	"context"
	"maps"
	"regexp"
	"sync"
	"syscall"
	"time"

	"sallyport/api/commands"
	"sallyport/internal/agentproto"
	"sallyport/internal/guest/job"
)

// scopeWait is how long a command waits for the one before it in its scope.
const scopeWait = 30 * time.Second

var scopeName = regexp.MustCompile(`^[A-Za-z0-9_.-]{1,64}$`)

// scopes are the named shells, apart for each user.
type scopes struct {
	mu  sync.Mutex
	all map[[2]string]*scope
}

type scope struct {
	turn  chan struct{} // full from before a command starts until it ends
	users int           // commands that have the turn or wait for it; guarded by scopes.mu
	shell *job.Shell    // written with both
}

// enter returns a scope whose turn is the caller's, until leave.
func (t *scopes) enter(ctx context.Context, name, user string) (s *scope, leave func(), err error) {
	if s, err = t.join([2]string{name, user}); err != nil {
		return nil, nil, err
	}
	part := func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		s.users--
	}
	select {
	case s.turn <- struct{}{}:
		return s, func() { part(); <-s.turn }, nil
	case <-ctx.Done():
	case <-time.After(scopeWait):
	}
	part()
	return nil, nil, agentproto.CommandErrorf(commands.CodeBusy, "the scope %s is still running a command; wait for it, stop it, or use another scope", name)
}

func (t *scopes) join(key [2]string) (*scope, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	maps.DeleteFunc(t.all, func(_ [2]string, s *scope) bool { return s.users == 0 && (s.shell == nil || !s.shell.Running()) })
	if t.all[key] == nil {
		if len(t.all) >= commands.MaxScopes {
			return nil, agentproto.CommandErrorf(commands.CodeTooMany, "the sandbox already has %d scopes; run 'exit' in one", len(t.all))
		} else if t.all == nil {
			t.all = map[[2]string]*scope{}
		}
		t.all[key] = &scope{turn: make(chan struct{}, 1)}
	}
	t.all[key].users++
	return t.all[key], nil
}

// shellOf needs the scope's turn.
func (t *scopes) shellOf(s *scope, site job.Site) (*job.Shell, error) {
	if s.shell != nil && s.shell.Running() {
		return s.shell, nil
	}
	started, err := job.StartShell(site)
	t.mu.Lock()
	defer t.mu.Unlock()
	s.shell = started
	return started, err
}

func (t *scopes) close() {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, s := range t.all {
		if s.shell != nil {
			s.shell.Hangup()
		}
	}
}

func (a *API) startScoped(ctx context.Context, req commands.ExecRequest, site job.Site, o job.Options, streamed bool) (*process, error) {
	if !scopeName.MatchString(req.Scope) {
		return nil, agentproto.CommandErrorf(commands.CodeInvalid, "a scope's name is up to 64 letters, digits, '_', '.' or '-'")
	} else if len(req.Env) > 0 || req.Shell != "" || req.Login || req.Terminal {
		return nil, agentproto.CommandErrorf(commands.CodeInvalid, "a scope has its own shell and terminal, so it takes no env, shell, login or terminal; use 'export' in it")
	}
	s, leave, err := a.scopes.enter(ctx, req.Scope, req.User)
	if err != nil {
		return nil, err
	}
	p, err := a.runIn(s, req, site, o, streamed)
	if err != nil {
		leave()
		return nil, err
	}
	go func() {
		defer leave()
		<-p.Done()
	}()
	return p, nil
}

func (a *API) runIn(s *scope, req commands.ExecRequest, site job.Site, o job.Options, streamed bool) (*process, error) {
	sh, err := a.scopes.shellOf(s, site)
	if err != nil {
		return nil, err
	}
	r := job.ShellRequest{Command: req.Command, Stdin: req.Input != "" || !req.CloseStdin, Timeout: o.Timeout, Output: o.Output}
	if req.Dir != "" {
		site.Dir = cmp.Or(sh.Dir(), site.Dir)
		if err := site.Chdir(req.Dir); err != nil {
			return nil, err
		}
		r.Dir = site.Dir
	}
	return a.processes.add(req.Command, streamed, func() (*process, error) {
		started := time.Now()
		c, err := sh.Run(r)
		if err != nil {
			return nil, err
		}
		_ = c.Type(req.Input) // fails only if the command has already ended
		t := &scoped{Command: c, stdin: r.Stdin, wall: sync.OnceValue(func() time.Duration { return time.Since(started) })}
		go func() {
			<-c.Done()
			t.wall()
		}()
		return &process{task: t, output: o.Output, started: started, endInput: t.endInput}, nil
	})
}

// scoped is a command in a scope's shell, as a task.
type scoped struct {
	*job.Command
	stdin bool                 // it reads the terminal
	wall  func() time.Duration // first called at its end
}

func (s *scoped) Outcome() (job.Outcome, bool) {
	o, done := s.Command.Outcome()
	if !done {
		return job.Outcome{}, false
	}
	return job.Outcome{Code: o.Code, TimedOut: o.TimedOut, WallTime: s.wall()}, true
}

func (s *scoped) Stop() { go s.Command.Stop() }

func (s *scoped) Kill(syscall.Signal) { s.Stop() }

// endInput types Ctrl-D twice, since the first only ends an unfinished line.
func (s *scoped) endInput() {
	if s.stdin {
		_ = s.Type("\x04\x04") // fails only if the command has ended
	}
}

func (s *scoped) Wait(ctx context.Context, limit <-chan time.Time) {
	select {
	case <-s.Done():
	case <-ctx.Done():
	case <-limit:
	}
}

// Follow is a job's, except that a shell cannot wait for a slow emit, which is told
// what it has missed.
func (s *scoped) Follow(ctx context.Context, silence time.Duration, emit func([]job.Chunk, int64) error) error {
	return s.Output.Follow(ctx, s, silence, emit)
}
