package sandbox

import (
	"errors"
	"log/slog"
	"time"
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

// removeLeftovers finishes removals that failed, and removes what the runtime has
// for this home and the fleet does not know.
func (f *Fleet) removeLeftovers() error {
	// Listed first: a sandbox is known before the runtime hears of it.
	instances, err := f.Runtime.List(f.ctx)
	for _, b := range f.all() {
		delete(instances, b.instance)
		removing := func() bool { return b.doc.Phase == phaseRemoving }
		f.mu.Lock()
		due := removing()
		f.mu.Unlock()
		if due {
			err = errors.Join(err, b.removeIf(removing))
		}
	}
	for instance := range instances {
		err = errors.Join(err, f.Runtime.Remove(f.ctx, instance))
	}
	return err
}
