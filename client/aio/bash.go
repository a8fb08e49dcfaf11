package aio

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	protocol "sallyport/internal/aio"
)

// ErrImageTooOld means that the sandbox lacks the routes that Command.Env needs.
var ErrImageTooOld = errors.New("this AIO image is older than 1.9.3 and cannot set variables for one command; use 1.11.0")

// execBash makes one attempt, in a session of its own so that nothing of the
// environment can reach a later command.
func (c *Client) execBash(ctx context.Context, cmd Command) (Result, error) {
	if c.noBash.Load() {
		return Result{}, ErrImageTooOld
	}
	id := newSessionID()
	defer func() { _ = c.cleanUp(http.MethodPost, "/v1/bash/sessions/"+id+"/close") }()

	r := post("/v1/bash/exec", protocol.BashExecRequest{
		SessionID: id,
		// AIO leaves stdin open, and has no route that closes it.
		Command:     "exec </dev/null; " + cmd.Line,
		Env:         cmd.Env,
		HardTimeout: new(cmd.Timeout.Seconds()),
	})
	r.Timeout = cmd.Timeout + replyGrace
	var reply protocol.BashExecResult
	err := c.invoke(ctx, post("/v1/bash/sessions/create", protocol.BashCreateRequest{SessionID: id}), nil)
	if err == nil {
		err = c.invoke(ctx, r, &reply)
	}
	if statusOf(err) == http.StatusNotFound && !sessionLost(err) {
		c.noBash.Store(true)
		return Result{}, ErrImageTooOld
	}
	if err != nil {
		return Result{}, err
	}

	result := Result{Output: reply.Stdout, Stderr: reply.Stderr, ExitCode: reply.ExitCode}
	switch reply.Status {
	case protocol.BashCompleted, protocol.BashKilled:
	case protocol.BashTimedOut, protocol.BashRunning, protocol.BashPending: // closing the session ends the command
		result.TimedOut = true
	default:
		return Result{}, fmt.Errorf("%s: unknown status %.50q", r, reply.Status)
	}
	return result, nil
}
