package aio

import (
	"context"
	"errors"
	"net/http"
)

// ErrScopeReleased is the error of a command whose scope was released under it.
var ErrScopeReleased = errors.New("the command's scope was released")

// scope is a queue of commands and the shell they share.
type scope struct {
	life context.Context // ends at release or Close
	end  context.CancelCauseFunc

	turn  turn
	shell string // its id, or empty; guarded by turn
}

// inScope runs work when it is its turn in the named scope.
func (c *Client) inScope(ctx context.Context, name string, work func(context.Context, *scope) (Result, error)) (Result, error) {
	c.mu.Lock()
	if c.life.Err() != nil {
		c.mu.Unlock()
		return Result{}, ErrClosed
	}
	s := c.scopes[name]
	if s == nil {
		s = &scope{turn: newTurn()}
		s.life, s.end = context.WithCancelCause(c.life)
		c.scopes[name] = s
	}
	c.mu.Unlock()

	ctx, cancel := within(ctx, s.life)
	defer cancel()
	if err := s.turn.take(ctx); err != nil {
		return Result{}, err
	}
	defer s.turn.give()
	// A free turn can win the race against either cancellation.
	if err := context.Cause(s.life); err != nil {
		return Result{}, err
	}
	if err := context.Cause(ctx); err != nil {
		return Result{}, err
	}
	return work(ctx, s)
}

// ReleaseScope fails the scope's running and queued commands and deletes its
// shell. An unknown name is no error. A later command may use the name again,
// and gets a new shell.
func (c *Client) ReleaseScope(name string) error {
	c.mu.Lock()
	s := c.scopes[name]
	if s == nil {
		c.mu.Unlock()
		return nil
	}
	delete(c.scopes, name)
	s.end(ErrScopeReleased)
	c.calls.Add(1)
	c.mu.Unlock()
	defer c.calls.Done()
	return c.retire(s)
}

// retire deletes the shell of a scope whose life has ended.
func (c *Client) retire(s *scope) error {
	s.turn <- struct{}{}
	defer s.turn.give()
	return c.dropShell(s)
}

// dropShell forgets the shell even if deleting it fails. The caller has the turn.
func (c *Client) dropShell(s *scope) error {
	id := s.shell
	if id == "" {
		return nil
	}
	s.shell = ""
	return c.cleanUp(http.MethodDelete, "/v1/shell/sessions/"+id)
}
