package daemon

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"sync"
	"time"

	"sallyport/internal/config"
	"sallyport/internal/runtime"
	"sallyport/internal/runtime/docker"
	"sallyport/internal/runtime/lease"
)

// leased is a runtime whose engine is shared with peers: it holds a lease on each of
// its own sandboxes, and removes those of a peer that has died.
type leased struct {
	*docker.Runtime
	keeper *lease.Keeper
	stop   context.CancelFunc
	worker sync.WaitGroup

	mu   sync.Mutex
	held map[string]bool // true if it was made here, and false if it was found
}

func withLeases(runtime *docker.Runtime, o Options, homeID string) (*leased, error) {
	c := o.Config.Ownership
	if o.OnDemand && c.RedisURL == "" {
		// Guessing another Redis than the peers' would have each remove the other's sandboxes.
		return nil, errors.New("a daemon started on demand cannot take its Redis from your environment; set sandbox.ownership.redis_url, or use 'launcher serve'")
	}
	keeper, err := lease.Open(lease.Options{
		URL: lease.ResolveURL(c.RedisURL, os.Getenv), KeyPrefix: c.KeyPrefix, Owner: homeID, Interval: c.Renewal, Multiplier: c.TTLMultiplier,
	})
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	l := &leased{Runtime: runtime, keeper: keeper, stop: stop, held: map[string]bool{}}
	l.worker.Go(func() { every(ctx, 0, c.Renewal, l.patrol) })
	return l, nil
}

// peersOf returns the name under which the engine knows the homes that share leases.
func peersOf(c config.Ownership) string {
	if c.Type != config.OwnershipRedis {
		return ""
	}
	return c.KeyPrefix
}

// Close lets the leases lapse, so a launcher that is back in time keeps its sandboxes.
func (l *leased) Close() error {
	l.stop()
	l.keeper.Close()
	l.worker.Wait()
	return nil
}

// Create goes on with Redis down: the lease is taken once it is back, and peers wait
// a full lease time from then.
func (l *leased) Create(ctx context.Context, p runtime.Plan, progress func(runtime.Progress)) (runtime.Image, error) {
	l.mu.Lock()
	l.held[p.Instance] = true
	l.mu.Unlock()
	l.hold(ctx, p.Instance)
	return l.Runtime.Create(ctx, p, progress)
}

// List holds what it finds, which is how survivors get their leases back. The fleet
// lists at its start, and goes on to remove the instances that it does not know.
func (l *leased) List(ctx context.Context) (map[string]bool, error) {
	instances, err := l.Runtime.List(ctx)
	if err != nil {
		return nil, err
	}
	// However many there are, a frozen Redis delays the caller only once. The keeper
	// takes the remaining leases at its next renewal.
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	found, vanished := l.compare(instances)
	for _, instance := range found {
		l.hold(ctx, instance)
	}
	for _, instance := range vanished {
		l.keeper.Release(ctx, instance)
	}
	return instances, nil
}

// compare brings held up to date. A listing can name an instance that has been removed
// since, so one that was only found is let go when it is found no more.
func (l *leased) compare(instances map[string]bool) (found, vanished []string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for instance, made := range l.held {
		if _, listed := instances[instance]; !listed && !made {
			delete(l.held, instance)
			vanished = append(vanished, instance)
		}
	}
	for instance := range instances {
		if _, known := l.held[instance]; !known {
			l.held[instance] = false
			found = append(found, instance)
		}
	}
	return found, vanished
}

func (l *leased) Remove(ctx context.Context, instance string) error {
	if err := l.Runtime.Remove(ctx, instance); err != nil {
		return err
	}
	l.mu.Lock()
	delete(l.held, instance)
	l.mu.Unlock()
	l.keeper.Release(ctx, instance)
	return nil
}

func (l *leased) hold(ctx context.Context, instance string) {
	if err := l.keeper.Hold(ctx, instance); err != nil {
		slog.Warn("a sandbox has no lease yet", "instance", instance, "error", err)
	}
}

func (l *leased) patrol(ctx context.Context) {
	_, _ = l.List(ctx) // the engine may have been away when the fleet asked
	foreign, err := l.PeerInstances(ctx)
	if err != nil {
		return
	}
	l.keeper.Reap(ctx, foreign, func(ctx context.Context, instance string) error {
		slog.Info("removing the sandbox of a launcher whose lease has lapsed", "instance", instance)
		return l.RemovePeerInstance(ctx, instance)
	})
}

// every calls work after first, and then at each interval, until ctx ends.
func every(ctx context.Context, first, interval time.Duration, work func(context.Context)) {
	timer := time.NewTimer(first)
	defer timer.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-timer.C:
		}
		timer.Reset(interval)
		work(ctx)
	}
}
