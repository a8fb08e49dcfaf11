package lease

import (
	"context"
	"crypto/rand"
	"log/slog"
	"slices"
	"sync"
	"time"

	"sallyport/internal/wait"
)

// orphan is an instance that every survey from first to last found unowned,
// all in one period of contact.
type orphan struct {
	period      uint64
	first, last time.Time
}

// Reap calls remove, one at a time, for those of foreign that it has seen
// unowned for a full lease time of uninterrupted contact with Redis. Call it
// about every Interval with all of the peers' instances. The context of remove
// ends if the removal lease cannot be kept; a failed removal is tried again
// later. A Reap that overlaps another returns at once.
func (h *holder) Reap(ctx context.Context, foreign []string, remove func(ctx context.Context, instance string) error) {
	if !h.reaping.TryLock() {
		return
	}
	defer h.reaping.Unlock()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(h.life, cancel)()

	untried := slices.Clone(foreign)
	for ctx.Err() == nil {
		// A removal takes time, so each gets a fresh survey.
		seen, err := h.watch(ctx, foreign)
		if err != nil {
			return
		}
		i := slices.IndexFunc(untried, h.due)
		if i < 0 {
			return
		}
		instance := untried[i]
		untried = slices.Delete(untried, i, i+1)
		h.removeLeased(ctx, seen, instance, remove)
	}
}

// watch brings h.orphans up to date.
func (h *holder) watch(ctx context.Context, foreign []string) (contact, error) {
	before := h.orphans
	h.orphans = map[string]orphan{}
	unowned, seen, err := h.survey(ctx, h.keysOf(foreign, false))
	for _, key := range unowned {
		o, known := before[key]
		// Between surveys a lease time apart, a lease may have come and gone.
		if !known || o.period != seen.period || gap(o.last, seen.last) >= h.ttl {
			o = orphan{period: seen.period, first: seen.last}
		}
		o.last = seen.last
		h.orphans[key] = o
	}
	return seen, err
}

// due reports whether the instance has been seen unowned for a full lease time.
func (h *holder) due(instance string) bool {
	o, known := h.orphans[h.key(instance)]
	return known && o.last.Sub(o.first) >= h.ttl
}

// removeLeased calls remove if it wins the removal lease. After a success that
// lease is left to lapse, which stops a peer whose listing is out of date.
func (h *holder) removeLeased(ctx context.Context, seen contact, instance string, remove func(context.Context, string) error) {
	key, value := h.key(instance), "del:"+h.owner+":"+rand.Text()
	if won, _ := h.run(ctx, claimScript, []string{h.epochKey(), key}, seen.epoch, value, h.ttl.Milliseconds()); !won {
		return
	}
	if h.unbroken(seen) {
		slog.Info("removing the sandbox of a launcher whose lease has lapsed", "instance", instance)
		err := h.whileExtending(ctx, key, value, func(ctx context.Context) error { return remove(ctx, instance) })
		if err == nil {
			return
		}
		slog.Warn("an unowned sandbox could not be removed", "instance", instance, "error", err)
	}
	_, _ = h.run(context.WithoutCancel(ctx), releaseScript, []string{key}, value)
}

// whileExtending keeps a lease alive during work, and cancels work if it cannot.
func (h *holder) whileExtending(ctx context.Context, key, value string, work func(context.Context) error) error {
	var extender sync.WaitGroup
	defer extender.Wait()
	working, cancel := context.WithCancel(ctx)
	defer cancel()
	extender.Go(func() {
		defer cancel()
		for wait.Sleep(working, h.interval/2) {
			if kept, _ := h.run(ctx, extendScript, []string{key}, value, h.ttl.Milliseconds()); !kept {
				return
			}
		}
	})
	return work(working)
}
