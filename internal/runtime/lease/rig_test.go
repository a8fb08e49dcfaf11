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

func open(t *testing.T, s *leasetest.Server, owner string, every time.Duration) *holder {
	t.Helper()
	h, err := openHolder(Options{URL: s.URL, KeyPrefix: "deerflow:sandbox:owner", Owner: owner, Interval: every, Multiplier: 4})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(h.Close)
	return h
}

func hold(t *testing.T, h *holder, instance string) {
	t.Helper()
	eventually(t, "the lease is taken", func() bool { return h.Hold(t.Context(), instance) == nil })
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
func patrol(t *testing.T, h *holder, remove func(context.Context, string) error, foreign ...string) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var wg sync.WaitGroup
	wg.Go(func() {
		for ctx.Err() == nil {
			h.Reap(ctx, foreign, remove)
			time.Sleep(interval / 4)
		}
	})
	stop = func() { cancel(); wg.Wait() }
	t.Cleanup(stop)
	return stop
}

// reaps reports whether one Reap removes the instance.
func reaps(t *testing.T, h *holder, instance string) (removed bool) {
	h.Reap(t.Context(), []string{instance}, func(context.Context, string) error {
		removed = true
		return nil
	})
	return removed
}

// ripen makes it seem that k has watched the instance for a full lease time.
func ripen(t *testing.T, h *holder, instance string) {
	t.Helper()
	key := h.key(instance)
	eventually(t, "the instance is seen unowned", func() bool {
		if reaps(t, h, instance) {
			t.Fatal("removed at first sight")
		}
		return h.orphans[key] != orphan{}
	})
	o := h.orphans[key]
	o.first = o.first.Add(-h.ttl)
	h.orphans[key] = o
}
