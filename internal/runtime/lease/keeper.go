// Package lease decides which launcher may remove a sandbox when several share
// an engine. Each holds a lease in Redis for every sandbox instance of its own,
// and removes a peer's only when that has long been unowned. In doubt, nothing
// is removed.
package lease

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
)

// ErrLost means that a peer is removing the instance, or just has.
var ErrLost = errors.New("another launcher is removing this sandbox, because its lease had lapsed")

// Keeper holds one launcher's leases. It is safe for concurrent use.
type Keeper struct {
	conn      *conn
	namespace string
	owner     string
	interval  time.Duration
	ttl       time.Duration

	life context.Context // ends at Close
	stop context.CancelFunc
	done chan struct{}

	mu      sync.Mutex
	held    map[string]bool // by key
	contact contact

	reaping sync.Mutex
	orphans map[string]orphan // by key; guarded by reaping
}

// Open starts a Keeper, whether or not Redis is up. The caller must Close it.
func Open(o Options) (*Keeper, error) {
	if err := o.validate(); err != nil {
		return nil, fmt.Errorf("ownership: %w", err)
	}
	options, err := parseURL(o.URL)
	if err != nil {
		return nil, fmt.Errorf("ownership: %w", err)
	}
	k := &Keeper{
		conn:      newConn(*options, min(max(o.Interval/2, 500*time.Millisecond), 2*time.Second)),
		namespace: o.namespace(),
		owner:     o.Owner,
		interval:  o.Interval,
		ttl:       o.leaseTime(),
		done:      make(chan struct{}),
		held:      map[string]bool{},
	}
	k.life, k.stop = context.WithCancel(context.Background())
	go k.renew()
	return k, nil
}

// Hold takes the lease now and renews it until Release or Close. After any
// error, ErrLost included, the Keeper goes on trying to take it.
func (k *Keeper) Hold(ctx context.Context, instance string) error {
	key := k.key(instance)
	k.mu.Lock()
	k.held[key] = true
	k.mu.Unlock()
	lost, err := k.take(ctx, []string{key})
	if len(lost) > 0 {
		return ErrLost
	}
	return err
}

// Release gives up the lease if it is ours. With Redis down it lapses instead.
func (k *Keeper) Release(ctx context.Context, instance string) {
	key := k.key(instance)
	k.mu.Lock()
	delete(k.held, key)
	k.mu.Unlock()
	_, _ = k.run(ctx, releaseScript, []string{key}, "own:"+k.owner)
}

// Close stops renewing and cancels any removal. The leases are left to lapse,
// so a launcher that restarts in time keeps its sandboxes.
func (k *Keeper) Close() {
	k.stop()
	<-k.done
	k.conn.close()
}

func (k *Keeper) key(instance string) string { return k.namespace + "lease/" + instance }

func (k *Keeper) epochKey() string { return k.namespace + "epoch" }

// renew also keeps up the contact that Reap relies on, however seldom that runs.
func (k *Keeper) renew() {
	defer close(k.done)
	timer := time.NewTimer(k.interval)
	defer timer.Stop()
	down := false
	for {
		select {
		case <-k.life.Done():
			return
		case <-timer.C:
		}
		timer.Reset(k.interval)
		k.mu.Lock()
		keys := slices.Collect(maps.Keys(k.held))
		k.mu.Unlock()
		lost, err := k.take(k.life, keys)
		if err == nil {
			_, _, err = k.survey(k.life, nil)
		}
		if err != nil {
			timer.Reset(k.interval / 4)
		}
		switch {
		case err != nil && !down && k.life.Err() == nil:
			slog.Warn("leases cannot be renewed; no peer's sandbox is removed meanwhile", "error", err)
		case err == nil && down:
			slog.Info("leases are renewed again")
		case len(lost) > 0:
			slog.Warn("another launcher is removing sandboxes whose leases had lapsed", "keys", lost)
		}
		down = err != nil
	}
}

// take writes those of keys that are still held when its turn comes, so that it
// cannot undo a Release. It returns the ones that a peer is removing.
func (k *Keeper) take(ctx context.Context, keys []string) (lost []string, err error) {
	err = k.conn.do(ctx, func(ctx context.Context, client *redis.Client) (err error) {
		k.mu.Lock()
		keys = slices.DeleteFunc(keys, func(key string) bool { return !k.held[key] })
		k.mu.Unlock()
		lost, err = takeScript.Run(ctx, client, keys, "own:"+k.owner, k.ttl.Milliseconds()).StringSlice()
		return err
	})
	return lost, err
}

// run runs a script that answers yes or no.
func (k *Keeper) run(ctx context.Context, script *redis.Script, keys []string, args ...any) (ok bool, err error) {
	err = k.conn.do(ctx, func(ctx context.Context, client *redis.Client) (err error) {
		ok, err = script.Run(ctx, client, keys, args...).Bool()
		return err
	})
	return ok, err
}
