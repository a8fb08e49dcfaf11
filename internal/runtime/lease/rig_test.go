package lease

import (
	"context"
	"sync"
	"testing"
	"time"

	"sallyport/internal/runtime/lease/leasetest"
)

const (
	interval = 150 * time.Millisecond
	ttl      = 4 * interval
)

func open(t *testing.T, s *leasetest.Server, owner string, every time.Duration) *Keeper {
	t.Helper()
	k, err := Open(Options{URL: s.URL, KeyPrefix: "deerflow:sandbox:owner", Owner: owner, Interval: every, Multiplier: 4})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(k.Close)
	return k
}

func hold(t *testing.T, k *Keeper, instance string) {
	t.Helper()
	eventually(t, "the lease is taken", func() bool { return k.Hold(t.Context(), instance) == nil })
}

func eventually(t *testing.T, what string, ok func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !ok(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("never true: %s", what)
		}
	}
}

// patrol reaps in the background until stop is called or the test ends.
func patrol(t *testing.T, k *Keeper, remove func(context.Context, string) error, foreign ...string) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var wg sync.WaitGroup
	wg.Go(func() {
		for ctx.Err() == nil {
			k.Reap(ctx, foreign, remove)
			time.Sleep(interval / 4)
		}
	})
	stop = func() { cancel(); wg.Wait() }
	t.Cleanup(stop)
	return stop
}

// reaps reports whether one Reap removes the instance.
func reaps(t *testing.T, k *Keeper, instance string) (removed bool) {
	k.Reap(t.Context(), []string{instance}, func(context.Context, string) error {
		removed = true
		return nil
	})
	return removed
}

// ripen makes it seem that k has watched the instance for a full lease time.
func ripen(t *testing.T, k *Keeper, instance string) {
	t.Helper()
	key := k.key(instance)
	eventually(t, "the instance is seen unowned", func() bool {
		if reaps(t, k, instance) {
			t.Fatal("removed at first sight")
		}
		return k.orphans[key] != orphan{}
	})
	o := k.orphans[key]
	o.first = o.first.Add(-k.ttl)
	k.orphans[key] = o
}
