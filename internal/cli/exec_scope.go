package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"sallyport/api/commands"
	"sallyport/internal/agentclient"
	"sallyport/internal/agentproto"
	"sallyport/internal/daemon"
)

const (
	exitTimedOut = 124 // as timeout(1) has it
	stopPatience = 10 * time.Second
)

// timeoutFlag is a time in seconds, or with a unit. Zero is none.
type timeoutFlag time.Duration

func (t *timeoutFlag) Set(s string) error {
	if _, err := strconv.ParseFloat(s, 64); err == nil {
		s += "s"
	}
	d, err := time.ParseDuration(s)
	if err != nil || d != 0 && d < time.Millisecond || d > commands.MaxTimeout {
		return errors.New("write seconds, up to 30 days' worth, like 30 or 5m")
	}
	*t = timeoutFlag(d)
	return nil
}

func (t *timeoutFlag) String() string {
	return strconv.FormatFloat(time.Duration(*t).Seconds(), 'f', -1, 64)
}

func (*timeoutFlag) Type() string { return "time" }

func timedOut(after time.Duration) error {
	return exitWith(exitTimedOut, fmt.Errorf("the command was killed after %v (--timeout)", after))
}

// attachWithin is attach, but ends the command's process group at a timeout.
func attachWithin(ctx context.Context, c *daemon.Client, inside *agentclient.Client, command agentproto.Command, timeout time.Duration) (int, error) {
	limited := ctx
	if timeout > 0 {
		var cancel context.CancelFunc
		limited, cancel = context.WithTimeout(ctx, timeout)
		defer cancel()
	}
	code, err := attach(limited, inside, command.ID, command.Terminal != nil, reviver(c))
	if err == nil || limited.Err() == nil {
		return code, err
	}
	// No SIGTERM comes first: once the command had ended, the rest of its group could not be signalled.
	signals := make(chan agentproto.Signal, 1)
	signals <- agentproto.Signal{Name: "SIGKILL", Group: true}
	ctx, cancel := context.WithTimeout(ctx, stopPatience)
	defer cancel()
	if _, err := inside.Attach(ctx, command.ID, agentclient.Streams{Signals: signals}); err != nil && !errors.Is(err, agentproto.ErrGone) {
		return 0, fmt.Errorf("the command timed out, and may still be running: %w", err)
	}
	return 0, timedOut(timeout)
}

var plainWord = regexp.MustCompile(`^[A-Za-z0-9_@%+=:,./-]+$`)

// shellLine takes one argument as a line of shell, and several as a command's words.
func shellLine(args []string) string {
	if len(args) == 1 {
		return args[0]
	}
	words := make([]string, len(args))
	for i, arg := range args {
		if words[i] = arg; !plainWord.MatchString(arg) {
			words[i] = "'" + strings.ReplaceAll(arg, "'", `'\''`) + "'"
		}
	}
	return strings.Join(words, " ")
}

// executeInScope runs a command in a named shell, with an empty stdin. An interrupt
// stops the command and keeps the shell.
func executeInScope(cmd *cobra.Command, c *daemon.Client, id, scope string, command agentproto.Command, timeout time.Duration) error {
	if scope == "" {
		return errors.New("--scope is empty; name one, or leave the flag out")
	} else if len(command.Env) > 0 {
		return errors.New("-e cannot go with --scope; run 'export KEY=VALUE' in the scope")
	}
	info, err := getSandbox(cmd, c, id)
	if err != nil {
		return err
	}
	if timeout == 0 {
		timeout = commands.MaxTimeout
	}
	request := commands.ExecRequest{
		Command: shellLine(command.Args), Scope: scope, Dir: command.Dir, User: command.User, CloseStdin: true, TimeoutMS: timeout.Milliseconds(),
	}
	ctx, stop := signal.NotifyContext(cmd.Context(), syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGPIPE)
	defer stop()
	context.AfterFunc(ctx, stop)

	var process string
	var exit commands.Event
	inside := c.Commands(info)
	err = inside.ExecStream(ctx, request, func(e commands.Event) (err error) {
		switch e.Type {
		case commands.EventStart:
			process = e.ProcessID
		case commands.EventExit:
			exit = e
		case commands.EventStdout, commands.EventStderr:
			if e.DroppedBytes > 0 {
				say(cmd, "%s of output was lost here, since a scope does not wait for its reader", byteSize(e.DroppedBytes))
			}
			_, err = io.WriteString(os.Stdout, e.Data)
		}
		return err
	})
	if err != nil && process != "" {
		stopping, cancel := context.WithTimeout(cmd.Context(), stopPatience)
		defer cancel()
		_, _ = inside.Stop(stopping, process) // err says more
	}
	switch {
	case err != nil && ctx.Err() != nil:
		return exitCode(128 + int(syscall.SIGINT))
	case err != nil:
		return err
	case exit.TimedOut:
		return timedOut(timeout)
	}
	return exitCode(*exit.ExitCode)
}
