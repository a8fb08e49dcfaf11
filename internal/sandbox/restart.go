package sandbox

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"sallyport/internal/store"
)

// killed is the exit of a sandbox that the launcher had to stop.
var killed = Exit{Code: 137}

// Start starts a stopped sandbox again, with its files, its grants and its current
// policy. It succeeds at once for one that is not stopped. After an error the
// sandbox is stopped, as it was.
func (f *Fleet) Start(ctx context.Context, id string, progress func(Progress)) (Info, error) {
	b, err := f.acquire(id)
	if err != nil {
		return Info{}, err
	}
	defer b.op.Unlock()
	if err := b.start(ctx, progress); err != nil {
		return Info{}, err
	}
	return b.info(), nil
}

func (b *box) start(ctx context.Context, progress func(Progress)) error {
	f := b.fleet
	switch {
	case !b.elsewhere && (b.doc.Phase != phaseStopped || b.booting != ""):
		return nil
	case b.doc.Spec.Foreground:
		return errorf(ErrConflict, "the sandbox %s belongs to a 'launcher run' that is ending", b.doc.ID)
	case b.doc.Engine != f.Engine:
		return errorf(ErrConflict, "the sandbox %s is on the engine at %s; restart the daemon with that one", b.doc.ID, b.doc.Engine)
	}
	ctx, cancel := f.within(ctx)
	defer cancel()
	f.update(func() { b.booting, b.linkLost = phaseRestarting, false })
	err := b.save(store.Change{}, func(*document) {})
	if err == nil {
		_, err = b.openPorts()
	}
	if err == nil {
		err = f.Runtime.Start(ctx, b.plan(), progress)
	}
	if err == nil {
		err = b.boot(ctx, true, progress)
	}
	switch {
	case err == nil || b.removed():
	case errors.Is(err, ErrGone):
		b.discard()
	default:
		b.halt()
		return fmt.Errorf("the sandbox %s stays stopped: %w", b.doc.ID, err)
	}
	return err
}

// halt undoes a start, whose sandbox may be running with nothing started in it.
func (b *box) halt() {
	ctx, cancel := context.WithTimeout(context.Background(), removeTimeout)
	defer cancel()
	if err := b.fleet.Runtime.Stop(ctx, b.instance); err != nil {
		slog.Warn("cannot stop a sandbox whose start failed", "sandbox", b.doc.ID, "error", err)
	}
	exit := killed
	if b.doc.Exit != nil {
		exit = *b.doc.Exit
	}
	b.fleet.update(func() { b.booting = "" })
	b.stopped(exit)
}
