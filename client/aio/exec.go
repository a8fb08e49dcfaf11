package aio

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"math"
	"net/http"
	"regexp"
	"strings"
	"time"
	"unicode/utf8"

	protocol "sallyport/internal/aio"

	"sallyport/api/aiotypes"
	"sallyport/internal/agentproto"
)

const (
	// allowedSilence replaces AIO's 120 s, which a quiet build exceeds.
	allowedSilence = 600 * time.Second
	// replyGrace is the time a server gets to report that a command timed out.
	replyGrace = 30 * time.Second
	maxTimeout = 30 * 24 * time.Hour

	// brokenShellOutput is what AIO's server prints, in place of a command's
	// output, once a shell's bookkeeping is corrupt.
	brokenShellOutput = "'ErrorObservation' object has no attribute 'exit_code'"
)

// ErrBrokenShell means that AIO's server corrupted a shell and its replacement.
var ErrBrokenShell = errors.New("the sandbox's shell server failed twice in a row; restart the sandbox")

// Command is a command line for Exec.
type Command struct {
	Line string
	// Scope names the queue and the shell to use; empty is the default one.
	Scope string
	// Env, unless empty, runs the command outside the scope's shell, with these
	// variables and an empty stdin. It neither sees nor changes the shell's state.
	Env map[string]string
	// Timeout kills the command. The default is 600 s.
	Timeout time.Duration
}

// Result is the outcome of a Command. The server cuts long output.
type Result struct {
	Output   string // both streams, or only stdout if the command had an Env
	Stderr   string
	ExitCode *int // nil if the server gave none
	TimedOut bool
}

// Exec runs a command after the earlier ones of its scope. A non-zero exit code
// is not an error. A shell that the sandbox has lost, or that may still be busy
// after a cancelled call, is replaced, and its directory and variables are gone.
func (c *Client) Exec(ctx context.Context, cmd Command) (Result, error) {
	if err := cmd.validate(); err != nil {
		return Result{}, err
	}
	cmd.Timeout = cmp.Or(cmd.Timeout, allowedSilence)
	return c.inScope(ctx, cmd.Scope, func(ctx context.Context, s *scope) (Result, error) {
		attempt := func() (Result, error) {
			if len(cmd.Env) > 0 {
				return c.execBash(ctx, cmd)
			}
			return c.execShell(ctx, s, cmd)
		}
		result, err := attempt()
		if sessionLost(err) || errors.Is(err, ErrBrokenShell) {
			return attempt()
		}
		return result, err
	})
}

func (cmd Command) validate() error {
	if !isText(cmd.Line) {
		return errors.New("the command must be UTF-8 without NUL; write binary data to a file instead")
	}
	if cmd.Timeout < 0 || cmd.Timeout > maxTimeout {
		return fmt.Errorf("the timeout is %v; it must be between 0 and 30 days", cmd.Timeout)
	}
	for name, value := range cmd.Env {
		if !agentproto.IsVariableName(name) {
			name, _, _ = strings.Cut(name, "=") // the rest would be a value
			return fmt.Errorf("variable %.100q: a name is letters, digits and _, and does not start with a digit", name)
		}
		if !isText(value) {
			return fmt.Errorf("variable %s: the value must be UTF-8 without NUL", name)
		}
	}
	return nil
}

// isText reports whether s survives both JSON and a system call unchanged.
func isText(s string) bool { return utf8.ValidString(s) && !strings.Contains(s, "\x00") }

// newSessionID names a session on this side, so that it can be cleaned up even
// if the reply is lost, and no id from a sandbox ever enters a URL.
func newSessionID() string { return "sallyport-" + strings.ToLower(rand.Text()) }

// lostMessage allows for the bash routes, which put the id in the middle.
var lostMessage = regexp.MustCompile(`(?i)session (\S+ )?not found`)

func sessionLost(err error) bool {
	e, ok := errors.AsType[*aiotypes.APIError](err)
	return ok && e.Status == http.StatusNotFound && lostMessage.MatchString(e.Message)
}

// execShell makes one attempt, and leaves the scope with a usable shell or none.
func (c *Client) execShell(ctx context.Context, s *scope, cmd Command) (Result, error) {
	silence := int(math.Ceil(max(allowedSilence, cmd.Timeout).Seconds()))
	fresh, usable := s.shell == "", false
	defer func() {
		if !usable {
			_ = c.dropShell(s)
		}
	}()
	if fresh {
		s.shell = newSessionID()
		if err := c.callEnveloped(ctx, post("/v1/shell/sessions/create", protocol.ShellCreateRequest{ID: s.shell}), nil); err != nil {
			return Result{}, err
		}
	}

	r := post("/v1/shell/exec", protocol.ShellExecRequest{
		ID: s.shell, Command: cmd.Line, NoChangeTimeout: &silence, HardTimeout: new(cmd.Timeout.Seconds()),
	})
	r.Timeout = cmd.Timeout + replyGrace
	var reply struct { // without the history, which is not used
		Status   protocol.ShellStatus `json:"status"`
		Output   string               `json:"output"`
		ExitCode *int                 `json:"exit_code"`
	}
	if err := c.callEnveloped(ctx, r, &reply); err != nil {
		// A refused request never reached the shell.
		usable = !fresh && statusOf(err)/100 == 4 && !sessionLost(err)
		return Result{}, err
	}
	if strings.Contains(reply.Output, brokenShellOutput) && !c.servedByAgent(ctx) {
		return Result{}, ErrBrokenShell
	}

	result := Result{Output: reply.Output, ExitCode: reply.ExitCode}
	switch reply.Status {
	case protocol.ShellCompleted:
		usable = true
	case protocol.ShellHardTimeout:
		usable, result.TimedOut = true, true
	case protocol.ShellNoChangeTimeout, protocol.ShellRunning: // deleting the shell ends the command
		result.TimedOut = true
	case protocol.ShellTerminated:
	default:
		return Result{}, fmt.Errorf("%s: unknown status %.50q", r, reply.Status)
	}
	return result, nil
}

// servedByAgent tells sandbox-agent from AIO's own server. With the agent,
// brokenShellOutput is only what a command printed, and must not run it twice.
func (c *Client) servedByAgent(ctx context.Context) bool {
	info, err := c.cachedInfo(ctx)
	return err == nil && strings.HasPrefix(info.Version, "sallyport")
}

// ErrImageTooOld means that the sandbox lacks the routes that Command.Env needs.
var ErrImageTooOld = errors.New("this AIO image is older than 1.9.3 and cannot set variables for one command; use 1.11.0")

// execBash makes one attempt, in a session of its own so that nothing of the
// environment can reach a later command.
func (c *Client) execBash(ctx context.Context, cmd Command) (Result, error) {
	if c.lacksBashRoutes.Load() {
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
	err := c.callEnveloped(ctx, post("/v1/bash/sessions/create", protocol.BashCreateRequest{SessionID: id}), nil)
	if err == nil {
		err = c.callEnveloped(ctx, r, &reply)
	}
	if statusOf(err) == http.StatusNotFound && !sessionLost(err) {
		c.lacksBashRoutes.Store(true)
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
