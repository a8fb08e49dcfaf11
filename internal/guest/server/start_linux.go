package server

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"

	"sallyport/internal/agentproto"
	"sallyport/internal/guest/account"
	"sallyport/internal/guest/proc"
)

const (
	maxCommands = 256     // at once; each may hold a few windows of data
	maxUsedIDs  = 1 << 20 // in a sandbox's life, since no id is ever forgotten
)

var validID = regexp.MustCompile(`^[A-Za-z0-9_-]{1,64}$`)

func (s *server) find(id string) *command {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.commands[id]
}

// start runs cmd at most once. A start that fails has run nothing, and leaves its id free.
func (s *server) start(cmd agentproto.Command) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.used[cmd.ID] {
		return nil
	}
	if err := s.admitLocked(cmd); err != nil {
		return err
	}
	u := s.defaults.user
	if cmd.User != "" {
		var err error
		if u, err = s.System.Lookup(cmd.User); err != nil {
			return err
		}
		if err := checkSwitch(u); err != nil {
			return err
		}
	}
	c, err := s.spawn(cmd, u, within(s.defaults.dir, cmd.Dir))
	if err != nil {
		return err
	}
	id := strings.Clone(cmd.ID) // not a part of the request, which it would keep in memory
	s.used[id], s.commands[id] = true, c
	if cmd.Main {
		s.main = c
	}
	go func() {
		code := c.run()
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.commands, id)
		if c == s.main {
			s.finished <- code
		}
	}()
	return nil
}

func (s *server) admitLocked(cmd agentproto.Command) error {
	hasNUL := func(s string) bool { return strings.Contains(s, "\x00") }
	switch {
	case !validID.MatchString(cmd.ID):
		return errors.New("a command's id is 1 to 64 letters, digits, '-' or '_'")
	case cmd.Detached && cmd.Terminal != nil:
		return errors.New("a detached command cannot have a terminal")
	case slices.ContainsFunc(cmd.Args, hasNUL) || slices.ContainsFunc(cmd.Env, hasNUL):
		return errors.New("arguments and environment cannot contain a NUL byte")
	case slices.ContainsFunc(cmd.Env, func(e string) bool { return strings.Index(e, "=") < 1 }):
		return errors.New("each environment entry must be KEY=VALUE")
	case s.closed:
		return errors.New("the sandbox is stopping")
	case s.defaults == nil:
		// Guessing would run as root what was meant for another user.
		return errors.New("the sandbox's agent has not been given its default user yet")
	case cmd.Main && s.main != nil:
		return errors.New("the sandbox already has a main command")
	case len(s.commands) >= maxCommands:
		return fmt.Errorf("the sandbox already runs %d commands; wait for one to end", maxCommands)
	case len(s.used) >= maxUsedIDs:
		return fmt.Errorf("the sandbox has run %d commands; start a new one", maxUsedIDs)
	}
	return nil
}

func (s *server) spawn(cmd agentproto.Command, u account.User, dir string) (*command, error) {
	var stdio *proc.Stdio
	var err error
	switch {
	case cmd.Terminal != nil:
		stdio, err = proc.Terminal(u.UID, cmd.Terminal.Rows, cmd.Terminal.Cols)
	case !cmd.Detached:
		stdio, err = proc.Pipes(u.UID, u.GID)
	case cmd.Main || cmd.Log:
		stdio, err = proc.Redirected(s.Stdout, s.Stderr, u.UID, u.GID)
	default:
		var null *os.File
		if null, err = os.OpenFile(os.DevNull, os.O_WRONLY, 0); err != nil {
			return nil, err
		}
		defer null.Close()
		stdio, err = proc.Redirected(null, null, u.UID, u.GID)
	}
	if err != nil {
		return nil, err
	}
	spec := proc.Spec{Args: cmd.Args, Dir: dir, Credential: u.Credential(), Stdio: stdio}
	spec.Env, spec.Path = s.environ(cmd, u)
	process, err := s.Reaper.Start(spec)
	if err != nil {
		stdio.Close()
		return nil, err
	}
	return newCommand(process, stdio, cmd.Detached, s.Patience), nil
}
