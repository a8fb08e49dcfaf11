package lease

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
)

// errLost means that a peer is removing the instance, or just has.
var errLost = errors.New("another launcher is removing this sandbox, because its lease had lapsed")

// holder holds and renews one launcher's leases. It is safe for concurrent use.
type holder struct {
	conn *conn
	// namespace starts every key. DeerFlow's keys have a colon after the prefix,
	// so the slash keeps ours apart whatever its sandboxes are called.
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

// openHolder starts a holder, whether or not Redis is up. The caller must Close it.
func openHolder(o Options) (*holder, error) {
	if err := o.validate(); err != nil {
		return nil, fmt.Errorf("ownership: %w", err)
	}
	options, err := parseURL(o.URL)
	if err != nil {
		return nil, fmt.Errorf("ownership: %w", err)
	}
	h := &holder{
		conn:      newConn(*options, min(max(o.Interval/2, 500*time.Millisecond), 2*time.Second)),
		namespace: strings.TrimRight(o.KeyPrefix, ":") + "/sallyport/",
		owner:     o.Owner,
		interval:  o.Interval,
		ttl:       time.Duration(float64(o.Interval) * o.Multiplier),
		done:      make(chan struct{}),
		held:      map[string]bool{},
	}
	h.life, h.stop = context.WithCancel(context.Background())
	go h.renew()
	return h, nil
}

// Hold takes the lease now and renews it until Release or Close. After any
// error, errLost included, the holder goes on trying to take it.
func (h *holder) Hold(ctx context.Context, instance string) error {
	key := h.key(instance)
	h.mu.Lock()
	h.held[key] = true
	h.mu.Unlock()
	lost, err := h.take(ctx, []string{key})
	if len(lost) > 0 {
		return errLost
	}
	return err
}

// Release gives up the lease if it is ours. With Redis down it lapses instead.
func (h *holder) Release(ctx context.Context, instance string) {
	key := h.key(instance)
	h.mu.Lock()
	delete(h.held, key)
	h.mu.Unlock()
	_, _ = h.run(ctx, releaseScript, []string{key}, "own:"+h.owner)
}

// Close stops renewing and cancels any removal. The leases are left to lapse,
// so a launcher that restarts in time keeps its sandboxes.
func (h *holder) Close() {
	h.stop()
	<-h.done
	h.conn.close()
}

func (h *holder) key(instance string) string { return h.namespace + "lease/" + instance }

func (h *holder) epochKey() string { return h.namespace + "epoch" }

// renew renews the leases until Close. It also keeps up the contact that Reap relies on,
// however seldom that runs.
func (h *holder) renew() {
	defer close(h.done)
	timer := time.NewTimer(h.interval)
	defer timer.Stop()
	down := false
	for {
		select {
		case <-h.life.Done():
			return
		case <-timer.C:
		}
		timer.Reset(h.interval)
		h.mu.Lock()
		keys := slices.Collect(maps.Keys(h.held))
		h.mu.Unlock()
		lost, err := h.take(h.life, keys)
		if err == nil {
			_, _, err = h.survey(h.life, nil)
		}
		if err != nil {
			timer.Reset(h.interval / 4)
		}
		switch {
		case err != nil && !down && h.life.Err() == nil:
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
func (h *holder) take(ctx context.Context, keys []string) (lost []string, err error) {
	err = h.conn.do(ctx, func(ctx context.Context, client *redis.Client) (err error) {
		h.mu.Lock()
		keys = slices.DeleteFunc(keys, func(key string) bool { return !h.held[key] })
		h.mu.Unlock()
		lost, err = takeScript.Run(ctx, client, keys, "own:"+h.owner, h.ttl.Milliseconds()).StringSlice()
		return err
	})
	return lost, err
}

// run runs a script that answers yes or no.
func (h *holder) run(ctx context.Context, script *redis.Script, keys []string, args ...any) (ok bool, err error) {
	err = h.conn.do(ctx, func(ctx context.Context, client *redis.Client) (err error) {
		ok, err = script.Run(ctx, client, keys, args...).Bool()
		return err
	})
	return ok, err
}
