package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"sallyport/internal/agentproto"
	"sallyport/internal/aio"
	"sallyport/internal/errkind"
	"sallyport/internal/runtime"
	"sallyport/internal/store"
	"sallyport/internal/text"
)

const (
	startTimeout = time.Minute
	// readyTimeout is how long the AIO image may take to answer; it allows itself as long.
	readyTimeout = 5 * time.Minute
	// earlyExit is how long a detached command is watched for failing at once.
	earlyExit = 150 * time.Millisecond
)

// boot takes a sandbox whose containers run to the point where it is ready: it gives
// the sidecar its policy, and only then has the agent start anything. It is called
// with op held, but lets go of it while it waits, so that prompts can be answered.
func (b *box) boot(ctx context.Context, again bool, progress func(runtime.Progress)) error {
	p, err := b.doc.program(again)
	if err != nil {
		return err
	}
	for _, note := range b.doc.lostValues() {
		progress(runtime.Progress{Note: note})
	}
	if err := b.launch(ctx, p); err != nil {
		return err
	}
	b.fleet.update(func() { b.doc.Phase, b.doc.Exit = phaseStarted, nil })
	b.fleet.workers.Go(b.supervisor())

	b.op.Unlock()
	err = b.settle(ctx, p, progress)
	b.op.Lock()
	if b.ctx.Err() != nil {
		return cmp.Or(b.fleet.stopping(), errkind.Conflict.Errorf("the sandbox %s was removed while it started", b.doc.ID))
	} else if err != nil {
		return err
	}
	stored := b.booting
	b.fleet.update(func() { b.booting, b.used = "", time.Now() })
	if err := b.save(store.Change{}, func(*document) {}); err != nil {
		b.fleet.update(func() { b.booting = stored })
		return err
	}
	return nil
}

func (b *box) launch(ctx context.Context, p program) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	if err := b.connect(ctx); err != nil {
		return b.withOutput(fmt.Errorf("the sidecar did not come up: %w", err))
	}
	return b.tellAgent(ctx, func() error {
		if err := b.agent.Configure(ctx, p.defaults); err != nil {
			return err
		}
		if err := b.equip(ctx); err != nil || p.first == nil {
			return err
		}
		return b.agent.Start(ctx, *p.first)
	})
}

// tellAgent repeats call for a while, since the agent may not be listening yet.
func (b *box) tellAgent(ctx context.Context, call func() error) error {
	for wait := time.Millisecond; ; wait *= 2 {
		if err := call(); !errors.Is(err, agentproto.ErrUnreachable) {
			return err
		} else if wait > 4*time.Second || !sleep(ctx, wait) {
			return b.withOutput(err)
		}
	}
}

// settle waits until what was started is ready, or is seen to have failed.
func (b *box) settle(ctx context.Context, p program, progress func(runtime.Progress)) error {
	command := p.first
	if p.await {
		if err := b.awaitAPI(ctx, command.ID, progress); err != nil {
			return err
		}
		if command = p.last; command != nil {
			if err := b.tellAgent(ctx, func() error { return b.agent.Start(ctx, *command) }); err != nil {
				return err
			}
		}
	}
	if command == nil || !command.Detached {
		return nil
	}
	return b.checkEarlyExit(ctx, progress)
}

// awaitAPI returns once the AIO image, whose entrypoint has that id, answers.
func (b *box) awaitAPI(ctx context.Context, entrypoint string, progress func(runtime.Progress)) error {
	failed := func(what string) error {
		return fmt.Errorf("%w\n%s", b.withOutput(errors.New("the AIO image "+what)), aio.StartAdvice)
	}
	began := time.Now()
	for told := time.Duration(0); b.checkHealth(ctx) != nil; {
		waited := time.Since(began)
		switch {
		case !sleep(ctx, min(20*time.Millisecond+waited/10, time.Second/2)) || b.ctx.Err() != nil:
			return cmp.Or(ctx.Err(), b.ctx.Err())
		case b.info().ExitCode != nil || errors.Is(b.agent.Check(ctx, entrypoint), agentproto.ErrGone):
			return failed("ended before its API answered")
		case waited > readyTimeout:
			return failed(fmt.Sprintf("did not answer within %v", readyTimeout))
		case told == 0:
			progress(runtime.Progress{Note: "waiting for the AIO image's API"})
			told = time.Nanosecond
		case waited > told+10*time.Second:
			progress(runtime.Progress{Note: fmt.Sprintf("still waiting, after %v", waited.Round(time.Second))})
			told = waited
		}
	}
	return nil
}

// checkHealth asks the sandbox's API, be it AIO's or the agent's, about itself.
func (b *box) checkHealth(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	client := aio.NewClient(b.api(), agentURL, nil)
	defer client.Close()
	_, err := client.Sandbox(ctx)
	if refusal, ok := errors.AsType[*aio.APIError](err); ok && refusal.Status == http.StatusUnauthorized && b.info().AIO {
		return nil // the user has turned AIO's own authentication on
	}
	return err
}

func (b *box) checkEarlyExit(ctx context.Context, progress func(runtime.Progress)) error {
	waitCtx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	if sleep(ctx, earlyExit) && b.agent.Check(waitCtx, agentproto.MainCommand) == nil {
		return nil
	}
	exit, err := b.runtime.Wait(waitCtx, b.instance)
	switch {
	case err != nil:
		return ctx.Err() // nil if it is running after all
	case exit.Code != 0:
		return b.withOutput(fmt.Errorf("the sandbox's command exited at once with code %d", exit.Code))
	}
	progress(runtime.Progress{Note: b.withOutput(errors.New("the sandbox's command has ended already")).Error()})
	return nil
}

// withOutput adds what the sandbox and its sidecar last wrote to err.
func (b *box) withOutput(err error) error {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	sandbox, sidecar := b.runtime.LastOutput(ctx, b.instance)
	for _, output := range [][2]string{{"sandbox", sandbox}, {"sidecar", sidecar}} {
		if lines := text.Lines(output[1]); strings.TrimSpace(lines) != "" {
			err = fmt.Errorf("%w\nthe %s's last output:\n  %s", err, output[0], strings.ReplaceAll(lines, "\n", "\n  "))
		}
	}
	return err
}
