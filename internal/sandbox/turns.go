package sandbox

import (
	"context"
	"sync"
	"time"
)

// Leased sidecars come in thousands, behind one shared server. If all were called at once, as after a
// restart or when a page opens, a slow server would let the calls time out, and each be made again.
const (
	reconnectsPerSecond = 200
	reconnectBurst      = 20
	// turnsAtOnce is how many such calls are under way. One stops counting after longestTurn, so
	// that the sidecars which are out of reach hold up the others only briefly.
	turnsAtOnce = 64
	longestTurn = 2 * time.Second
)

// turns holds a token for each call that is under way.
type turns chan struct{}

// timed returns what ends a turn whose token has just been sent.
func (t turns) timed() (done func()) {
	end := sync.OnceFunc(func() { <-t })
	timer := time.AfterFunc(longestTurn, end)
	return func() {
		timer.Stop()
		end()
	}
}

// awaitTurn paces the sessions that nobody is waiting for. It returns early if someone needs this one.
func (s *Sandbox) awaitTurn(ctx context.Context) (done func()) {
	if !s.isLeased() {
		return func() {}
	}
	var queue turns // nil until the rate allows it
	for due := time.After(s.fleet.reconnects.Reserve().Delay()); ; {
		select {
		case <-due:
			queue = s.fleet.reconnecting
			continue
		case queue <- struct{}{}:
			return queue.timed()
		case <-s.needed:
		case <-s.removeRequested.Done():
		case <-ctx.Done():
		}
		return func() {}
	}
}

// hurry ends the wait for a turn, the present one or else the next.
func (s *Sandbox) hurry() {
	select {
	case s.needed <- struct{}{}:
	default:
	}
}
