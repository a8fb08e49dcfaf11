package server

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"sallyport/internal/agentproto"
	"sallyport/internal/agentproto/wire"
	"sallyport/internal/guest/job"
	"sallyport/internal/guest/proc"
)

const (
	maxCommands = 256     // at once; each may hold a few windows of data
	maxUsedIDs  = 1 << 20 // in a sandbox's life, since no id is ever forgotten
)

// start runs cmd at most once. A start that fails has run nothing, and leaves its id free.
func (s *server) start(id string, cmd agentproto.Command) error {
	cmd.ID = strings.Clone(id) // id would keep the whole request in memory
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.used[cmd.ID] {
		return nil
	}
	if err := s.checkLocked(cmd); err != nil {
		return err
	}
	attr, err := s.attrLocked(cmd.User)
	if err != nil {
		return err
	}
	if u := attr.User; cmd.User != "" && os.Geteuid() != 0 && u.Credential() != nil {
		return fmt.Errorf("this sandbox has only one user, so nothing can run as %d:%d; leave the user out, or use the docker runtime", u.UID, u.GID)
	}
	attr.Setenv(parseEnv(cmd.Env))
	attr.Path, attr.Dir = attr.Env["PATH"], within(s.defaults.dir, cmd.Dir)

	c, err := s.commands.Open(cmd.ID, maxCommands, func() (*command, error) { return s.newCommand(cmd, attr) })
	if errors.Is(err, job.ErrTableFull) {
		return fmt.Errorf("the sandbox already runs %d commands; wait for one to end", maxCommands)
	} else if err != nil {
		return err
	}
	s.used[cmd.ID], s.started = true, true
	if cmd.Main {
		s.main = c
	}
	go func(isMain bool) {
		code := c.run()
		s.commands.Remove(c.ID)
		if isMain {
			s.finished <- code
		}
	}(cmd.Main)
	return nil
}

func (s *server) checkLocked(cmd agentproto.Command) error {
	hasNUL := func(s string) bool { return strings.Contains(s, "\x00") }
	switch {
	case !agentproto.IsProcessID(cmd.ID):
		return errors.New("a command's id is 1 to 64 letters, digits, '-' or '_'")
	case cmd.Detached && cmd.Terminal != nil:
		return errors.New("a detached command cannot have a terminal")
	case slices.ContainsFunc(cmd.Args, hasNUL) || slices.ContainsFunc(cmd.Env, hasNUL):
		return errors.New("arguments and environment cannot contain a NUL byte")
	case slices.ContainsFunc(cmd.Env, func(e string) bool { return strings.Index(e, "=") < 1 }):
		return errors.New("each environment entry must be KEY=VALUE")
	case cmd.Main && s.main != nil:
		return errors.New("the sandbox already has a main command")
	case len(s.used) >= maxUsedIDs:
		return fmt.Errorf("the sandbox has run %d commands; start a new one", maxUsedIDs)
	}
	return nil
}

func (s *server) newCommand(cmd agentproto.Command, attr proc.Attr) (*command, error) {
	spec := proc.Spec{Args: cmd.Args, Terminal: cmd.Terminal}
	if cmd.Detached && (cmd.Main || cmd.Log) {
		spec.Output = [2]*os.File{s.Stdout, s.Stderr}
	} else if cmd.Detached {
		null, err := os.OpenFile(os.DevNull, os.O_WRONLY, 0)
		if err != nil {
			return nil, err
		}
		defer null.Close()
		spec.Output = [2]*os.File{null, null}
	}
	process, err := proc.Start(attr, spec)
	if err != nil {
		return nil, err
	}
	return &command{process: process, session: wire.NewAgentSession(), detached: cmd.Detached, attachTimeout: s.Patience, changed: make(chan struct{}, 1)}, nil
}

// Busy reports whether a command that needs a client is running. It implements commandapi.Sandbox.
func (s *server) Busy() bool {
	return slices.ContainsFunc(s.commands.All(), func(c *command) bool { return !c.detached && c.process.Running() })
}
