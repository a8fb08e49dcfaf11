// Package mcp offers one sandbox to an MCP host as tools, over stdio or HTTP.
//
// A session makes its sandbox at the first tool call and removes it when it ends. All
// that a tool can do is in the interface Sandbox, which has no way to answer a prompt
// or change a policy.
package mcp

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"sallyport/api/commands"
	"sallyport/internal/agentclient"
	"sallyport/internal/config"
	"sallyport/internal/sandbox"
)

// Sandbox is a session's sandbox.
type Sandbox interface {
	Exec(context.Context, commands.ExecRequest) (sandbox.CommandResult, error)
	RunBash(context.Context, commands.RunBashRequest) (sandbox.CommandResult, error)
	RunPython(context.Context, commands.RunPythonRequest) (sandbox.CommandResult, error)
	Write(ctx context.Context, process string, req commands.WriteRequest) (sandbox.CommandResult, error)
	Stop(ctx context.Context, process string) (sandbox.CommandResult, error)
	Files(context.Context) (*agentclient.Files, error)
	Network(context.Context) (sandbox.Network, error)
	Tools() config.Tools

	// Ended reports whether it is known to have stopped or been removed.
	Ended(context.Context) bool
	Remove()
}

// Open makes a sandbox. Its context lasts as long as the session.
type Open func(context.Context) (Sandbox, error)

// Labels returns the labels of a session's sandbox.
func Labels() map[string]string { return map[string]string{"sallyport/mcp": "true"} }

var errEnded = errors.New("the session has ended")

type session struct {
	open Open
	life context.Context
	stop context.CancelFunc

	mu     sync.Mutex
	making *making // nil until a tool needs a sandbox
}

// making is one call of Open. It outlasts the tool call that caused it, since a host
// may give up long before an image has been pulled.
type making struct {
	done    chan struct{} // closed once the rest is set
	sandbox Sandbox
	err     error
}

func newSession(ctx context.Context, open Open) *session {
	s := &session{open: open}
	s.life, s.stop = context.WithCancel(ctx)
	return s
}

func (s *session) current() (*making, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.life.Err() != nil {
		return nil, errEnded
	}
	if s.making == nil {
		m := &making{done: make(chan struct{})}
		s.making = m
		go func() {
			defer close(m.done)
			if m.sandbox, m.err = s.open(s.life); m.err != nil {
				s.forget(m)
			}
		}()
	}
	return s.making, nil
}

// forget reports whether m was the session's, and so is the caller's to remove.
func (s *session) forget(m *making) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	was := s.making == m
	if was {
		s.making = nil
	}
	return was
}

// use runs work in the sandbox. One that has gone is reported before it is replaced,
// so that a model never takes an empty sandbox for the one it was working in.
func (s *session) use(ctx context.Context, work func(context.Context, Sandbox) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.life, cancel)()
	m, err := s.current()
	if err != nil {
		return err
	}
	select {
	case <-m.done:
	case <-ctx.Done():
		return ctx.Err()
	}
	if m.err != nil {
		return fmt.Errorf("cannot make the sandbox: %w", m.err)
	}
	if err = work(ctx, m.sandbox); err == nil || ctx.Err() != nil || !m.sandbox.Ended(ctx) {
		return err
	}
	if s.forget(m) {
		m.sandbox.Remove()
	}
	return errors.New("the sandbox has stopped or been removed, with its processes and every file outside its mounts; the next call gets a new one")
}

// end cancels the session's calls and removes its sandbox. It may be repeated.
func (s *session) end() {
	s.stop()
	s.mu.Lock()
	m := s.making
	s.mu.Unlock()
	if m == nil {
		return
	}
	if <-m.done; m.err == nil && s.forget(m) {
		m.sandbox.Remove()
	}
}
