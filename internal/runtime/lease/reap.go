package lease

import (
	"context"
	"crypto/rand"
	"log/slog"
	"slices"
	"sync"
	"time"
)

// orphan is an instance that every survey from first to last found unowned,
// all in one stretch of contact.
type orphan struct {
	stretch     uint64
	first, last time.Time
}

// Reap calls remove, one at a time, for those of foreign that it has seen
// unowned for a full lease time of uninterrupted contact with Redis. Call it
// about every Interval with all of the peers' instances. The context of remove
// ends if the removal lease cannot be kept; a failed removal is tried again
// later. A Reap that overlaps another returns at once.
func (k *Keeper) Reap(ctx context.Context, foreign []string, remove func(ctx context.Context, instance string) error) {
	if !k.reaping.TryLock() {
		return
	}
	defer k.reaping.Unlock()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(k.life, cancel)()

	untried := slices.Clone(foreign)
	for ctx.Err() == nil {
		// A removal takes time, so each gets a fresh survey.
		seen, err := k.watch(ctx, foreign)
		if err != nil {
			return
		}
		i := slices.IndexFunc(untried, k.due)
		if i < 0 {
			return
		}
		instance := untried[i]
		untried = slices.Delete(untried, i, i+1)
		k.removeLeased(ctx, seen, instance, remove)
	}
}

// watch brings k.orphans up to date.
func (k *Keeper) watch(ctx context.Context, foreign []string) (contact, error) {
	var keys []string
	k.mu.Lock()
	for _, instance := range foreign {
		if key := k.key(instance); !k.held[key] {
			keys = append(keys, key)
		}
	}
	k.mu.Unlock()

	before := k.orphans
	k.orphans = map[string]orphan{}
	unowned, seen, err := k.survey(ctx, keys)
	for _, key := range unowned {
		o, known := before[key]
		// Between surveys a lease time apart, a lease may have come and gone.
		if !known || o.stretch != seen.stretch || gap(o.last, seen.last) >= k.ttl {
			o = orphan{stretch: seen.stretch, first: seen.last}
		}
		o.last = seen.last
		k.orphans[key] = o
	}
	return seen, err
}

func (k *Keeper) due(instance string) bool {
	o, known := k.orphans[k.key(instance)]
	return known && o.last.Sub(o.first) >= k.ttl
}

// removeLeased calls remove if it wins the removal lease. After a success that
// lease is left to lapse, which stops a peer whose listing is out of date.
func (k *Keeper) removeLeased(ctx context.Context, seen contact, instance string, remove func(context.Context, string) error) {
	key, value := k.key(instance), "del:"+k.owner+":"+rand.Text()
	if won, _ := k.run(ctx, claimScript, []string{k.epochKey(), key}, seen.epoch, value, k.ttl.Milliseconds()); !won {
		return
	}
	if k.unbroken(seen) {
		err := k.whileExtending(ctx, key, value, func(ctx context.Context) error { return remove(ctx, instance) })
		if err == nil {
			return
		}
		slog.Warn("an unowned sandbox could not be removed", "instance", instance, "error", err)
	}
	_, _ = k.run(context.WithoutCancel(ctx), releaseScript, []string{key}, value)
}

// whileExtending keeps a lease alive during work, and cancels work if it cannot.
func (k *Keeper) whileExtending(ctx context.Context, key, value string, work func(context.Context) error) error {
	var extender sync.WaitGroup
	defer extender.Wait()
	working, cancel := context.WithCancel(ctx)
	defer cancel()
	extender.Go(func() {
		defer cancel()
		ticker := time.NewTicker(k.interval / 2)
		defer ticker.Stop()
		for {
			select {
			case <-working.Done():
				return
			case <-ticker.C:
			}
			if kept, _ := k.run(ctx, extendScript, []string{key}, value, k.ttl.Milliseconds()); !kept {
				return
			}
		}
	})
	return work(working)
}
