package pool

import (
	"log/slog"
	"maps"
	"time"

	"sallyport/api"
	"sallyport/internal/sandbox"
	"sallyport/internal/wait"
)

// removeIdle removes clients' sandboxes that are seen to have no traffic, command or call.
func (p *Pool) removeIdle() {
	pace := max(min(p.Capacity.IdleTimeout/4, 10*time.Second), 10*time.Millisecond)
	watched := map[*sandbox.Sandbox]bool{}
	for {
		changed := p.fleet.Changed()
		maps.DeleteFunc(watched, func(s *sandbox.Sandbox, _ bool) bool { return s.Context().Err() != nil })
		for _, s := range p.fleet.List() {
			if !watched[s] && p.manages(s) {
				watched[s] = true
				p.fleet.Go(func() { p.removeWhenIdle(s, pace) })
			}
		}
		if !wait.Sleep(p.fleet.Context(), pace/4) {
			return
		}
		select {
		case <-changed:
		case <-p.fleet.Context().Done():
		}
	}
}

// removeWhenIdle counts the times in a row that a sandbox is found idle, and not the clock.
// So the time for which the launcher was suspended, or got no answer, does not count.
func (p *Pool) removeWhenIdle(s *sandbox.Sandbox, pace time.Duration) {
	timeout := p.Capacity.IdleTimeout + s.Stored().Spec.IdleGrace
	cause := sandbox.Decided("idle", "it had no call, command or traffic for %v", timeout)
	for seen := time.Duration(0); wait.Sleep(s.Context(), pace); {
		if p.idleFor(s) >= pace && !s.SaysIdle() {
			s.Touch() // so the timeout counts from the end of the last command
		}
		// The flush brings in any traffic that has not been reported yet.
		if seen = min(seen+pace, p.idleFor(s)); seen < timeout || !s.Flush() {
			continue
		}
		if err := s.RemoveIf(cause, func() bool { return p.idleFor(s) >= timeout }); err != nil && p.fleet.Err() == nil {
			slog.Warn("cannot remove an idle sandbox yet", "sandbox", s.ID(), "error", err)
		}
	}
}

// idleFor returns how long a client's sandbox is known to have gone unused. A tied one has a caller, or goes anyway.
func (p *Pool) idleFor(s *sandbox.Sandbox) time.Duration {
	if state := s.Info().State; state != api.StateRunning && state != api.StateReleased || p.isClaimed(s.ID()) || s.Stored().IsTied() {
		return 0
	}
	return s.Unused()
}
