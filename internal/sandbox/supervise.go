package sandbox

import (
	"context"
	"errors"
	"log/slog"
	"time"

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
		b.halt()
	case phaseStarted:
		// If the sidecar is not there, the supervisor finds out why.
		if b.doc.Relink {
			_ = b.replaceSidecar()
		} else if err := b.connect(b.ctx); err != nil {
			slog.Info("cannot reach a sidecar", "sandbox", b.doc.ID, "error", err)
		}
		if _, err := b.openPorts(); err != nil {
			slog.Warn("cannot forward a port again", "sandbox", b.doc.ID, "error", err)
		}
		b.fleet.workers.Go(b.supervisor())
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
	for retry := time.Duration(0); sleep(ctx, retry); {
		b.op.Lock()
		var err error
		if ctx.Err() == nil && b.doc.Phase == phaseStarted && !b.connected() {
			err = b.enforce()
		}
		sidecar := b.sidecar
		b.op.Unlock()

		if err != nil && !errors.Is(err, ErrGone) && ctx.Err() == nil {
			slog.Warn("cannot replace a sidecar; the sandbox has no network", "sandbox", b.info().ID, "error", err)
		}
		began := time.Now()
		if sidecar != nil {
			select {
			case <-sidecar.Done():
			case <-ctx.Done():
			}
		}
		if retry = min(max(2*retry, 50*time.Millisecond), maxRetry); time.Since(began) > steady {
			retry = 0
		}
	}
}

// awaitExit returns once the sandbox's end has been dealt with, or ctx ends.
func (b *box) awaitExit(ctx context.Context, run int) {
	f := b.fleet
	exit, err := f.Runtime.Wait(ctx, b.instance)
	for retry := time.Second / 4; err != nil && !errors.Is(err, ErrGone); retry = min(2*retry, maxRetry) {
		if !sleep(ctx, retry) { // the engine is away
			return
		}
		exit, err = f.Runtime.Wait(ctx, b.instance)
	}
	b.op.Lock()
	defer b.op.Unlock()
	switch {
	case b.ctx.Err() != nil || b.doc.Phase != phaseStarted || b.runs != run:
	case err == nil:
		b.stopped(exit)
	case b.doc.Engine == f.Engine: // removed by hand
		b.discard()
	default:
		slog.Warn("a sandbox is on another engine", "sandbox", b.doc.ID, "engine", b.doc.Engine)
		b.closePorts()
		f.update(func() { b.elsewhere = true })
	}
}

// stopped keeps the sandbox's files and takes its sidecar away.
func (b *box) stopped(exit Exit) {
	b.closePorts()
	b.finish()
	edit := func(d *document) { d.Phase, d.Exit = phaseStopped, &exit }
	// A foreground sandbox is about to be removed, sidecar and all.
	if b.doc.Spec.Foreground || b.save(store.Change{}, edit) != nil {
		b.fleet.update(func() { edit(&b.doc) })
	}
	if !b.doc.Spec.Foreground {
		if err := b.fleet.Runtime.Unlink(b.ctx, b.instance); err != nil && b.ctx.Err() == nil {
			slog.Warn("cannot remove a stopped sandbox's sidecar", "sandbox", b.doc.ID, "error", err)
		}
	}
}
