package sandbox

import (
	"context"
	"time"
)

// After a restart or an outage, all leased sidecars want a session at once, and each is a request
// to one shared server. This is a rate and not a number at once, so that those which are out of
// reach hold up no others.
const (
	reconnectsPerSecond = 200
	reconnectBurst      = 20
)

// awaitTurn paces the sessions that nobody is waiting for. It returns early if someone needs this one.
func (s *Sandbox) awaitTurn(ctx context.Context) {
	if !s.isLeased() {
		return
	}
	select {
	case <-time.After(s.fleet.reconnects.Reserve().Delay()):
	case <-s.needed:
	case <-s.removeRequested.Done():
	case <-ctx.Done():
	}
}

// hurry ends the wait for a turn, the present one or else the next.
func (s *Sandbox) hurry() {
	select {
	case s.needed <- struct{}{}:
	default:
	}
}
