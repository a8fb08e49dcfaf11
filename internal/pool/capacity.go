package pool

import (
	"context"
	"time"

	"sallyport/api"
	"sallyport/internal/config"
	"sallyport/internal/errkind"
	"sallyport/internal/sandbox"
)

// maxClaims bounds the ids that are being claimed at once, those that wait for a slot included.
const maxClaims = 1024

var evicted = sandbox.Decided("evicted", "its client had released it, and sandbox.replicas left no room for another")

// beginClaim waits until nobody else claims id. The caller calls end when it has finished.
func (p *Pool) beginClaim(ctx context.Context, id string) (end func(), err error) {
	unlock, err := p.claimMu.Lock(ctx, id)
	if err != nil {
		return nil, err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.claims) >= maxClaims {
		unlock()
		return nil, errkind.Full.Codef(api.CodeNoCapacity, "%d sandboxes are being asked for already; try again later", maxClaims)
	}
	p.claims[id] = false
	return func() {
		p.mu.Lock()
		delete(p.claims, id)
		p.mu.Unlock()
		unlock()
		p.claimEnded.Notify()
	}, nil
}

func (p *Pool) isClaimed(id string) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	_, claimed := p.claims[id]
	return claimed
}

// reserveSlot makes the claim on id count against sandbox.replicas until it ends. It makes
// room by removing released sandboxes, and then follows the overflow policy.
func (p *Pool) reserveSlot(ctx context.Context, id string) error {
	c := p.Capacity
	patience := time.After(c.AcquireTimeout)
	for {
		changed, claimEnded := p.fleet.Changed(), p.claimEnded.Next()
		p.mu.Lock()
		count, oldest := p.occupancyLocked(id)
		fits := c.Replicas == 0 || count < c.Replicas ||
			oldest == nil && c.Overflow == config.OverflowBurst && count < c.Replicas+c.BurstLimit
		p.claims[id] = fits
		p.mu.Unlock()
		switch {
		case fits:
			return nil
		case ctx.Err() != nil:
			return ctx.Err()
		case oldest != nil:
			if err := p.evict(oldest); err != nil {
				return err
			}
			continue
		case c.Overflow != config.OverflowWait:
			return errkind.Full.Codef(api.CodeNoCapacity, "all %d sandboxes are in use; release or delete one, or raise sandbox.replicas", count)
		}
		select {
		case <-changed:
		case <-claimEnded:
		case <-patience:
			return errkind.Full.Codef(api.CodeNoCapacity, "all %d sandboxes stayed in use for %v; release or delete one, or raise sandbox.replicas", count, c.AcquireTimeout)
		case <-ctx.Done():
			return ctx.Err()
		case <-p.fleet.Context().Done():
			return sandbox.ErrStopping
		}
	}
}

// evict removes a released sandbox. A release from before this launcher's time may come from
// a backup, so such a sandbox must also say that it is idle, or it counts as in use again.
func (p *Pool) evict(s *sandbox.Sandbox) error {
	if s.Stored().Released.Before(p.began) && !s.SaysIdle() {
		return setReleased(s, time.Time{})
	}
	return s.RemoveIf(evicted, func() bool { return isReleased(s) && !p.isClaimed(s.ID()) })
}

// occupancyLocked counts the clients' sandboxes other than id that run or are about to,
// and finds the unclaimed one that was released longest ago.
func (p *Pool) occupancyLocked(id string) (count int, oldest *sandbox.Sandbox) {
	for other, reserved := range p.claims {
		if reserved && other != id {
			count++
		}
	}
	for _, s := range p.fleet.List() {
		stored := s.Stored()
		reserved, claimed := p.claims[stored.ID]
		if stored.ID == id || reserved || stored.Spec.Client == "" || !s.Active() {
			continue
		}
		count++
		if !claimed && isReleased(s) && (oldest == nil || stored.Released.Before(oldest.Stored().Released)) {
			oldest = s
		}
	}
	return count, oldest
}

// isReleased reports whether removing s would free a slot that its client has given back.
func isReleased(s *sandbox.Sandbox) bool {
	return !s.Stored().Released.IsZero() && s.Active() && s.Info().State != api.StateStarting
}
