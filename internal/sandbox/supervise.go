package sandbox

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"sallyport/internal/errkind"
	"sallyport/internal/runtime"
	"sallyport/internal/store"
)

const (
	maxRetry = 10 * time.Second
	// steady is how long a session must last for its end to be met without a pause.
	steady = 3 * time.Second
)

// adopt takes over a sandbox from the database. It is called with op held.
func (b *box) adopt() {
	defer b.op.Unlock()
	if last, err := b.fleet.Log.LastID(); err == nil && last < b.doc.LogStart { // the log has been started afresh
		_ = b.save(store.Change{}, func(d *document) { d.LogStart = 0 })
	}
	switch b.doc.Phase {
	case phaseCreating, phaseRemoving:
		b.discard()
		return
	case phaseRestarting:
		b.fleet.update(func() { b.booting = phaseRestarting })
		b.halt()
	case phaseStarted:
		// If the sidecar is not there, the supervisor finds out why.
		if b.doc.Relink {
			_ = b.replaceSidecar()
		} else if err := b.connect(b.ctx); err != nil {
			slog.Info("cannot reach a sidecar", "sandbox", b.doc.ID, "error", err)
			if errors.Is(err, context.DeadlineExceeded) { // a crash left it without a link
				b.fleet.update(func() { b.linkLost = true })
			}
		}
		if _, err := b.openPorts(); err != nil {
			slog.Warn("cannot forward a port again", "sandbox", b.doc.ID, "error", err)
		}
		b.fleet.workers.Go(b.supervisor())
		b.upgradeSidecar()
	}
	b.reopenRelay()
	b.expectOwner()
}

// supervisor returns what watches the run that has just begun. The caller holds op.
func (b *box) supervisor() func() {
	b.runs++
	run := b.runs
	return func() { b.supervise(run) }
}

// supervise keeps a sidecar behind the sandbox until the sandbox stops.
func (b *box) supervise(run int) {
	ctx, stopped := context.WithCancel(b.ctx)
	defer stopped()
	b.fleet.workers.Go(func() {
		defer stopped()
		b.awaitExit(ctx, run)
	})
	for pause := time.Duration(0); sleep(ctx, pause); {
		b.op.Lock()
		if b.runs != run {
			b.op.Unlock()
			return
		}
		var err error
		if ctx.Err() == nil && b.doc.Phase == phaseStarted && !b.connected() {
			err = b.enforce()
		}
		sidecar := b.sidecar
		b.op.Unlock()

		if err != nil && !errors.Is(err, errkind.Gone) && ctx.Err() == nil {
			slog.Warn("cannot replace a sidecar; the sandbox has no network", "sandbox", b.info().ID, "error", err)
		}
		began := time.Now()
		if sidecar != nil {
			select {
			case <-sidecar.Done():
			case <-ctx.Done():
			}
		}
		if pause = min(max(2*pause, 50*time.Millisecond), maxRetry); time.Since(began) > steady {
			pause = 0
		}
	}
}

// awaitExit returns once the sandbox's end has been dealt with, or ctx ends.
func (b *box) awaitExit(ctx context.Context, run int) {
	exit, err := b.runtime.Wait(ctx, b.instance)
	for pause := time.Second / 4; err != nil && !errors.Is(err, errkind.Gone); pause = min(2*pause, maxRetry) {
		if !sleep(ctx, pause) { // the engine is away
			return
		}
		exit, err = b.runtime.Wait(ctx, b.instance)
	}
	b.op.Lock()
	defer b.op.Unlock()
	if b.ctx.Err() == nil && b.doc.Phase == phaseStarted && b.runs == run {
		b.ended(exit, err != nil)
	}
}

// catchUp deals with an end that the supervisor has yet to see, as just after a
// reboot. An error means that the engine cannot say. The caller holds op.
func (b *box) catchUp(ctx context.Context) error {
	instances, err := b.runtime.List(ctx)
	running, here := instances[b.instance]
	switch {
	case err != nil && !here:
		return errkind.Unavailable.Errorf("%w", err)
	case !here && !b.onOurEngine():
		return errkind.Conflict.Errorf("the sandbox %s is on the engine at %s; restart the daemon with that one", b.doc.ID, b.doc.Engine)
	case running || b.doc.Phase != phaseStarted:
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	exit, err := b.runtime.Wait(ctx, b.instance)
	if err != nil && !errors.Is(err, errkind.Gone) {
		return errkind.Unavailable.Errorf("%w", err)
	}
	b.ended(exit, err != nil)
	return nil
}

// ended deals with a sandbox that has stopped, or that is missing from the engine.
func (b *box) ended(exit runtime.Exit, missing bool) {
	switch {
	case !missing:
		b.stopped(exit)
	case b.onOurEngine(): // removed by hand
		b.discard()
	default:
		slog.Warn("a sandbox is on another engine", "sandbox", b.doc.ID, "engine", b.doc.Engine)
		b.closePorts()
		b.fleet.update(func() { b.elsewhere = true })
	}
}

// stopped keeps the sandbox's files and takes its sidecar away. Only then is the
// stop stored, so that after a crash the next launcher does it again.
func (b *box) stopped(exit runtime.Exit) {
	f := b.fleet
	b.closePorts()
	b.finish()
	f.update(func() { b.doc.Phase, b.doc.Exit = phaseStopped, &exit })
	if b.doc.Spec.Foreground { // it is about to be removed, sidecar and all
		return
	}
	b.insist("cannot remove a stopped sandbox's sidecar yet", func() error {
		ctx, cancel := context.WithTimeout(context.Background(), removeTimeout)
		defer cancel()
		if b.doc.Phase != phaseStopped {
			return nil
		} else if err := b.runtime.Unlink(ctx, b.instance); err != nil {
			return err
		}
		_ = b.save(store.Change{}, func(*document) {}) // else the next launcher finds out
		f.leftOver.send()                              // a removal by hand looks like a stop at first
		return nil
	})
}

// insist calls try, and after a failure repeats it in the background until it succeeds
// or the sandbox is removed or started again. The caller holds op, and so does try.
func (b *box) insist(complaint string, try func() error) {
	err := try()
	if err == nil || b.ctx.Err() != nil {
		return
	}
	slog.Warn(complaint, "sandbox", b.doc.ID, "error", err)
	run := b.runs
	b.fleet.workers.Go(func() {
		retry(b.ctx, func() bool {
			b.op.Lock()
			defer b.op.Unlock()
			return b.ctx.Err() != nil || b.runs != run || try() == nil
		})
	})
}

// retry calls done after ever longer pauses, until it returns true or ctx ends.
func retry(ctx context.Context, done func() bool) {
	for pause := 50 * time.Millisecond; sleep(ctx, pause) && !done(); {
		pause = min(2*pause, maxRetry)
	}
}
