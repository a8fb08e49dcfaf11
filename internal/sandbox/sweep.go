package sandbox

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"sallyport/internal/errkind"
	"sallyport/internal/runtime"
)

// sweep removes what should be gone. A creation that a crash cut short can finish
// inside the engine afterwards, so it looks again from time to time.
func (f *Fleet) sweep() {
	const soon = time.Second
	for wait := soon; ; wait = min(2*wait, 5*time.Minute) {
		if err := f.removeLeftovers(); err != nil && f.ctx.Err() == nil {
			slog.Debug("cannot remove leftovers", "error", err)
			wait = min(wait, maxRetry)
		}
		if !sleep(f.ctx, soon) {
			return
		}
		select {
		case <-f.leftOver:
			wait = soon
		case <-time.After(wait - soon):
		case <-f.ctx.Done():
			return
		}
	}
}

// removeLeftovers finishes removals that failed, forgets stopped sandboxes that were
// removed by hand, and removes what the runtime has for this home and the fleet does not know.
func (f *Fleet) removeLeftovers() (err error) {
	for _, r := range f.Runtimes {
		err = errors.Join(err, f.removeLeftoversOf(r))
	}
	return err
}

func (f *Fleet) removeLeftoversOf(r runtime.Runtime) error {
	// Listed first: a sandbox is known before the runtime hears of it.
	instances, err := r.List(f.ctx)
	listed := err == nil
	for _, b := range f.all() {
		if b.runtime != r {
			continue
		}
		_, here := instances[b.instance]
		delete(instances, b.instance)
		f.mu.Lock()
		phase := b.doc.Phase
		f.mu.Unlock()
		switch {
		case phase == phaseRemoving:
			err = errors.Join(err, b.removeIf(func() bool { return true }))
		case phase == phaseStopped && listed && !here:
			b.op.Lock()
			b.forgetIfMissing()
			b.op.Unlock()
		}
	}
	for instance := range instances {
		err = errors.Join(err, r.Remove(f.ctx, instance))
	}
	return err
}

// forgetIfMissing forgets a stopped sandbox if its own engine says that it has none
// such. A foreground one is left to its owner. The caller holds op.
func (b *box) forgetIfMissing() bool {
	if b.doc.Phase != phaseStopped || b.booting != "" || b.doc.Spec.Foreground || !b.onOurEngine() {
		return false
	}
	ctx, cancel := context.WithTimeout(b.ctx, 5*time.Second) // someone may have started it by hand
	defer cancel()
	if _, err := b.runtime.Wait(ctx, b.instance); !errors.Is(err, errkind.Gone) {
		return false
	}
	b.discard()
	return true
}
