package sandbox

import (
	"context"
	"time"

	"sallyport/internal/config"
	"sallyport/internal/errkind"
)

// maxClaims bounds the ids that are being claimed at once, waiting ones included.
const maxClaims = 1024

// claim is a Claim in progress.
type claim struct {
	done     chan struct{}
	admitted bool // it counts against the replicas, whether or not its sandbox exists yet
}

// claiming waits until nobody else claims id. The caller calls done when it has finished.
func (f *Fleet) claiming(ctx context.Context, id string) (done func(), err error) {
	mine := &claim{done: make(chan struct{})}
	for {
		f.mu.Lock()
		other, full := f.claims[id], len(f.claims) >= maxClaims
		if other == nil && !full {
			f.claims[id] = mine
		}
		f.mu.Unlock()
		if other == nil && full {
			return nil, errkind.Full.Errorf("%d sandboxes are being asked for already; try again later", maxClaims)
		} else if other == nil {
			return func() {
				f.update(func() { delete(f.claims, id) })
				close(mine.done)
			}, nil
		}
		select {
		case <-other.done:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// admit makes room for the claim on id: by evicting, and then by the overflow policy.
func (f *Fleet) admit(ctx context.Context, id string) error {
	c := f.Capacity
	patience := time.NewTimer(c.AcquireTimeout)
	defer patience.Stop()
	for {
		f.mu.Lock()
		count, oldest := f.occupancyLocked(id)
		fits := c.Replicas == 0 || count < c.Replicas ||
			oldest == nil && c.Overflow == config.OverflowBurst && count < c.Replicas+c.BurstLimit
		f.claims[id].admitted = fits
		changed := f.changed
		f.mu.Unlock()

		switch {
		case fits:
			return nil
		case ctx.Err() != nil:
			return ctx.Err()
		case oldest != nil:
			if err := oldest.removeIf(oldest.evictableLocked); err != nil {
				return err
			}
			continue
		case c.Overflow != config.OverflowWait:
			return errkind.Full.Errorf("all %d sandboxes are in use; release or delete one, or raise sandbox.replicas", count)
		}
		select {
		case <-changed:
		case <-patience.C:
			return errkind.Full.Errorf("all %d sandboxes stayed in use for %v; release or delete one, or raise sandbox.replicas", count, c.AcquireTimeout)
		case <-ctx.Done():
			return ctx.Err()
		case <-f.ctx.Done():
			return errStopping
		}
	}
}

// occupancyLocked counts the clients' sandboxes other than id that run or are about
// to, and finds the one that was released longest ago.
func (f *Fleet) occupancyLocked(id string) (count int, oldest *box) {
	for other, c := range f.claims {
		if c.admitted && other != id {
			count++
		}
	}
	for other, b := range f.boxes {
		if c := f.claims[other]; other == id || c != nil && c.admitted || !b.occupiesLocked() {
			continue
		}
		count++
		if b.evictableLocked() && (oldest == nil || b.doc.Released.Before(oldest.doc.Released)) {
			oldest = b
		}
	}
	return count, oldest
}

// occupiesLocked counts a sandbox that is being removed, since it may still be running.
func (b *box) occupiesLocked() bool {
	return b.doc.Spec.Client != "" && (b.stateLocked() != Stopped || b.doc.Phase == phaseRemoving)
}

func (b *box) evictableLocked() bool {
	return b.occupiesLocked() && b.booting == "" && !b.doc.Released.IsZero() && b.fleet.claims[b.doc.ID] == nil
}

// removeIf removes the sandbox if dueLocked still holds once no operation is under way.
func (b *box) removeIf(dueLocked func() bool) error {
	b.op.Lock()
	defer b.op.Unlock()
	b.fleet.mu.Lock()
	due := dueLocked()
	b.fleet.mu.Unlock()
	if !due || b.ctx.Err() != nil {
		return b.fleet.stopping()
	}
	return b.destroy()
}
