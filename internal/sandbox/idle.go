package sandbox

import (
	"context"
	"log/slog"
	"time"

	"golang.org/x/sync/errgroup"

	"sallyport/internal/agentclient"
)

// Use marks a sandbox as in use until done is called, so that it is not idle.
func (f *Fleet) Use(id, instance string) (done func()) {
	b, err := f.instance(id, instance)
	if err != nil {
		return func() {}
	}
	count := func(delta int) {
		f.mu.Lock()
		defer f.mu.Unlock()
		b.calls, b.used = b.calls+delta, time.Now()
	}
	count(+1)
	return func() { count(-1) }
}

// quietLocked returns how long a client's sandbox is known to have gone unused.
func (b *box) quietLocked() time.Duration {
	switch state := b.stateLocked(); {
	case state == Reconnecting: // its traffic and commands cannot be seen
		b.used = time.Now()
	case state == Starting, state == Stopped, !b.isOurClients(), b.calls > 0, b.fleet.claims[b.doc.ID] != nil:
	default:
		return time.Since(b.used)
	}
	return 0
}

// removeIdle removes clients' sandboxes that have had no traffic, command or call.
func (f *Fleet) removeIdle() {
	pace := max(min(f.Capacity.IdleTimeout/4, 10*time.Second), 10*time.Millisecond)
	for sleep(f.ctx, pace) {
		var group errgroup.Group
		group.SetLimit(16)
		for _, b := range f.all() {
			group.Go(func() error { return b.removeIfIdle(pace) })
		}
		if err := group.Wait(); err != nil && f.ctx.Err() == nil {
			slog.Warn("cannot remove an idle sandbox yet", "error", err)
		}
	}
}

// removeIfIdle asks about commands long before the timeout, which thus counts from
// the end of the last one.
func (b *box) removeIfIdle(pace time.Duration) error {
	f := b.fleet
	f.mu.Lock()
	quiet, timeout, id := b.quietLocked(), f.Capacity.IdleTimeout+b.doc.Spec.IdleGrace, b.doc.ID
	f.mu.Unlock()
	switch {
	case quiet < pace:
	case b.runsCommand():
		f.Use(id, b.instance)()
	case quiet > timeout:
		return b.removeIf(func() bool { return b.quietLocked() > timeout })
	}
	return nil
}

// runsCommand asks the agent. A hostile one can keep its sandbox alive, as traffic could.
func (b *box) runsCommand() bool {
	ctx, cancel := context.WithTimeout(b.ctx, 5*time.Second)
	defer cancel()
	busy, _ := agentclient.NewCommands(roundTripper(b.toAgent), agentURL).Busy(ctx)
	return busy
}
