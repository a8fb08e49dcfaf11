package aio

import (
	"cmp"
	"context"
	"errors"
	"net/http"
)

// ErrScopeReleased is the error of a command whose scope was released under it.
var ErrScopeReleased = errors.New("the command's scope was released")

// scope is a queue of commands and the shell they share.
type scope struct {
	lifetime context.Context // ends at release or Close
	cancel   context.CancelCauseFunc

	lock  chan struct{} // full while a command runs
	shell string        // its id, or empty; guarded by lock
}

// inScope runs work after the earlier commands of the named scope.
func (c *Client) inScope(ctx context.Context, name string, work func(context.Context, *scope) (Result, error)) (Result, error) {
	c.mu.Lock()
	if c.lifetime.Err() != nil {
		c.mu.Unlock()
		return Result{}, ErrClosed
	}
	s := c.scopes[name]
	if s == nil {
		s = &scope{lock: make(chan struct{}, 1)}
		s.lifetime, s.cancel = context.WithCancelCause(c.lifetime)
		c.scopes[name] = s
	}
	c.mu.Unlock()

	ctx, cancel := withLifetime(ctx, s.lifetime)
	defer cancel()
	select {
	case s.lock <- struct{}{}:
		defer func() { <-s.lock }()
	case <-ctx.Done():
	}
	// Check even with the lock: a free lock can win the race against either cancellation.
	if err := cmp.Or(context.Cause(s.lifetime), context.Cause(ctx)); err != nil {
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
	s.cancel(ErrScopeReleased)
	c.calls.Add(1)
	c.mu.Unlock()
	defer c.calls.Done()
	return c.closeScope(s)
}

// closeScope deletes the shell of a scope that has been cancelled.
func (c *Client) closeScope(s *scope) error {
	s.lock <- struct{}{}
	defer func() { <-s.lock }()
	return c.dropShell(s)
}

// dropShell forgets the shell even if deleting it fails. The caller holds the scope's lock.
func (c *Client) dropShell(s *scope) error {
	id := s.shell
	if id == "" {
		return nil
	}
	s.shell = ""
	return c.cleanUp(http.MethodDelete, "/v1/shell/sessions/"+id)
}
