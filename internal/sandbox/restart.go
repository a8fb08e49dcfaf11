package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"sallyport/internal/errkind"
	"sallyport/internal/runtime"
	"sallyport/internal/store"
)

// killed is the exit of a sandbox that the launcher had to stop.
var killed = runtime.Exit{Code: 137}

// Start starts a stopped sandbox again, with its files, its grants and its current
// policy. It succeeds at once for one that is not stopped. After an error the
// sandbox is stopped, as it was.
func (f *Fleet) Start(ctx context.Context, id string, progress func(runtime.Progress)) (Info, error) {
	b, err := f.acquire(id)
	if err != nil {
		return Info{}, err
	}
	defer b.op.Unlock()
	if err := b.checkUsable(); err != nil {
		return Info{}, err
	}
	if err := b.catchUp(ctx); err != nil {
		return Info{}, err
	}
	if b.removed() {
		return Info{}, b.errRemoved()
	}
	if b.doc.Phase == phaseStopped {
		if err := b.start(ctx, progress); err != nil {
			return Info{}, err
		}
	}
	return b.info(), nil
}

// checkUsable refuses a sandbox that is on its way in or out. The caller holds op.
func (b *box) checkUsable() error {
	switch {
	case b.booting != "":
		return errkind.Unavailable.Errorf("the sandbox %s is still starting; try again", b.doc.ID)
	case b.doc.Phase == phaseRemoving:
		return errkind.Conflict.Errorf("the sandbox %s is being removed", b.doc.ID)
	}
	return nil
}

func (b *box) errRemoved() error {
	return errkind.Gone.Errorf("the sandbox %s has been removed", b.doc.ID)
}

// start starts a sandbox that is stopped. The caller holds op.
func (b *box) start(ctx context.Context, progress func(runtime.Progress)) error {
	f := b.fleet
	if b.doc.Spec.Foreground {
		return errkind.Conflict.Errorf("the sandbox %s belongs to a 'launcher run' that is ending", b.doc.ID)
	}
	ctx, cancel := f.within(ctx)
	defer cancel()
	last := b.doc.Exit
	f.update(func() { b.booting, b.linkLost = phaseRestarting, false })
	err := b.save(store.Change{}, func(*document) {})
	if err == nil {
		_, err = b.openPorts()
	}
	if err == nil {
		err = b.runtime.Start(ctx, b.plan(), progress)
	}
	if err == nil {
		err = b.boot(ctx, true, progress)
	}
	if err == nil || b.removed() {
		return err
	}
	f.update(func() { b.doc.Exit = cmp.Or(b.doc.Exit, last) })
	if b.halt(); errors.Is(err, errkind.Gone) && b.forgetIfMissing() {
		return b.errRemoved()
	}
	return fmt.Errorf("the sandbox %s stays stopped: %w", b.doc.ID, err)
}

// halt undoes a start, whose sandbox may be running with nothing started in it. Until
// that has worked the sandbox counts as starting, and no change of its policy succeeds
// without reaching or removing its sidecar.
func (b *box) halt() {
	f := b.fleet
	b.runs++ // which dismisses its supervisor
	b.closePorts()
	b.finish()
	b.insist("cannot stop a sandbox whose start failed yet", func() error {
		if b.doc.Phase == phaseRemoving {
			return nil
		}
		ctx, cancel := context.WithTimeout(context.Background(), removeTimeout)
		defer cancel()
		if err := b.runtime.Stop(ctx, b.instance); err != nil {
			f.update(func() { b.doc.Phase = phaseStarted })
			return err
		}
		f.update(func() { b.booting, b.doc.Phase = "", phaseStopped })
		b.stopped(*cmp.Or(b.doc.Exit, &killed))
		return nil
	})
}
