package source

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"sallyport/internal/runtime"
	"sallyport/internal/secret"
)

const (
	timeout         = 30 * time.Second
	terminalTimeout = 2 * time.Minute // a person may be typing a password

	// How long a Fetcher that remembers goes without running a command again.
	rememberValue   = 5 * time.Minute
	rememberFailure = 10 * time.Second
)

// command is a line for the shell, with what must stay out of its way.
type command struct {
	line     string
	writable []runtime.Mount
	path     []string // the folders of PATH that no sandbox can write
}

// run starts the command in /, so that it meets no project's settings or programs.
func (c command) run(ctx context.Context, terminal *os.File) (secret.Value, error) {
	limit := timeout
	if terminal != nil {
		limit = terminalTimeout
	}
	ctx, cancel := context.WithTimeoutCause(ctx, limit, fmt.Errorf("its command gave no value within %v", limit))
	defer cancel()
	out := &boundedOutput{full: cancel}
	cmd := exec.CommandContext(ctx, "/bin/sh", "-c", c.line)
	cmd.Dir, cmd.Stdout, cmd.WaitDelay = "/", out, time.Second
	cmd.Env = append(c.outOfReach(cmd.Environ()), "PATH="+strings.Join(c.path, ":"))
	if terminal != nil {
		cmd.Stderr = terminal
	} else {
		cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
		cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	}
	switch err := cmd.Run(); {
	case len(out.data) > maxRead, err == nil:
	case ctx.Err() != nil:
		return secret.Value{}, context.Cause(ctx)
	case errors.Is(err, exec.ErrWaitDelay): // it succeeded, and left an agent of its own running
	case cmd.ProcessState.ExitCode() == 127:
		return secret.Value{}, errors.New("its command's program was not found; install it, or write its full path")
	default:
		return secret.Value{}, fmt.Errorf("its command failed (%w); run it yourself to see why", err)
	}
	return parse(out.data, "in its command's output")
}

type boundedOutput struct {
	data []byte
	full func()
}

func (b *boundedOutput) Write(p []byte) (int, error) {
	if b.data = append(b.data, p...); len(b.data) > maxRead {
		b.full()
		return 0, errors.New("too much output")
	}
	return len(p), nil
}

type outcome struct {
	value secret.Value
	err   error
	until time.Time
}

// runOrRecall runs one command at a time.
func (f *Fetcher) runOrRecall(ctx context.Context, c command) (secret.Value, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	o := f.outcomes[c.line]
	if time.Now().Before(o.until) {
		return o.value, o.err
	}
	o.value, o.err = c.run(ctx, f.Terminal)
	if o.until = time.Now().Add(rememberValue); o.err != nil {
		o.until = time.Now().Add(rememberFailure)
	}
	if f.outcomes == nil {
		f.outcomes = map[string]outcome{}
	}
	f.outcomes[c.line] = o
	return o.value, o.err
}
