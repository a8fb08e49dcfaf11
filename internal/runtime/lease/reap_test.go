package lease

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"sallyport/internal/runtime/lease/leasetest"
)

func TestLiveInstancesAreNeverReaped(t *testing.T) {
	t.Parallel()
	// Each trouble lasts longer than a lease.
	for name, trouble := range map[string]func(*leasetest.Server){
		"outage": func(s *leasetest.Server) { s.Stop(); time.Sleep(ttl + interval); s.Restart() },
		"pause":  func(s *leasetest.Server) { s.Pause(); time.Sleep(ttl + interval); s.Resume() },
		"flushes": func(s *leasetest.Server) {
			for end := time.Now().Add(ttl + 2*interval); time.Now().Before(end); time.Sleep(5 * time.Millisecond) {
				s.Do("FLUSHALL")
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := leasetest.Start(t)
			a, b := open(t, s, "a", interval), open(t, s, "b", interval)
			hold(t, a, "a's")
			hold(t, b, "b's")
			var removed atomic.Int32
			remove := func(_ context.Context, instance string) error {
				if instance != "dead" {
					t.Errorf("%s was removed", instance)
				}
				removed.Add(1)
				return nil
			}
			stopA, stopB := patrol(t, a, remove, "b's"), patrol(t, b, remove, "a's")
			trouble(s)
			stopA()
			stopB()
			// The control: by the time it goes, the others could have gone too.
			patrol(t, a, remove, "b's", "dead")
			patrol(t, b, remove, "a's", "dead")
			eventually(t, "the control is removed", func() bool { return removed.Load() > 0 })
			for h, instance := range map[*holder]string{a: "a's", b: "b's"} {
				eventually(t, "the lease is back", func() bool { return s.Do("GET", h.key(instance)) == "own:"+h.owner })
			}
		})
	}
}

func TestOnePeerReapsADeadHoldersInstance(t *testing.T) {
	t.Parallel()
	s := leasetest.Start(t)
	dead := open(t, s, "dead", interval)
	hold(t, dead, "x")
	dead.Close()
	var calls atomic.Int32
	var gone atomic.Bool
	remove := func(ctx context.Context, _ string) error {
		if gone.Load() {
			return nil
		}
		calls.Add(1)
		time.Sleep(2*ttl + 2*interval) // a lease left alone would lapse and be claimed
		gone.Store(true)
		return ctx.Err()
	}
	patrol(t, open(t, s, "a", interval), remove, "x")
	patrol(t, open(t, s, "b", interval), remove, "x")
	eventually(t, "x is removed", gone.Load)
	if n := calls.Load(); n != 1 {
		t.Errorf("removed %d times", n)
	}
}

func TestWhatStartsTheCountAgain(t *testing.T) {
	t.Parallel()
	for name, event := range map[string]func(*testing.T, *leasetest.Server, *holder){
		"nothing":           func(*testing.T, *leasetest.Server, *holder) {},
		"flush":             func(_ *testing.T, s *leasetest.Server, _ *holder) { s.Do("FLUSHALL") },
		"restart":           func(_ *testing.T, s *leasetest.Server, _ *holder) { s.Restart() },
		"restart with data": func(_ *testing.T, s *leasetest.Server, _ *holder) { s.Do("SAVE"); s.Restart() },
		"pause of this process": func(_ *testing.T, _ *leasetest.Server, h *holder) {
			h.contact.last = h.contact.last.Add(-2 * h.interval)
		},
		"no Reap for a lease time": func(_ *testing.T, _ *leasetest.Server, h *holder) {
			o := h.orphans[h.key("x")]
			o.last = o.first
			h.orphans[h.key("x")] = o
		},
		"full Redis": func(t *testing.T, s *leasetest.Server, h *holder) {
			s.Do("CONFIG", "SET", "maxmemory", "1")
			_, _, _ = h.survey(t.Context(), nil)
			s.Do("CONFIG", "SET", "maxmemory", "0")
		},
		"a lease seen": func(t *testing.T, s *leasetest.Server, h *holder) {
			s.Do("SET", h.key("x"), "own:b")
			if reaps(t, h, "x") {
				t.Error("removed while owned")
			}
			s.Do("DEL", h.key("x"))
		},
		"our own": func(t *testing.T, s *leasetest.Server, h *holder) {
			hold(t, h, "x")
			s.Do("DEL", h.key("x"))
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := leasetest.Start(t)
			h := open(t, s, "a", time.Hour)
			ripen(t, h, "x")
			event(t, s, h)
			first, second := reaps(t, h, "x"), reaps(t, h, "x") // the first may only reconnect
			if first != (name == "nothing") || second {
				t.Errorf("removed by the first Reap: %v; by the second: %v", first, second)
			}
		})
	}
}

func TestWhatStopsAClaim(t *testing.T) {
	t.Parallel()
	s := leasetest.Start(t)
	h := open(t, s, "a", time.Hour)
	for name, event := range map[string]func(){
		"nothing":    func() {},
		"owner back": func() { s.Do("SET", h.key("owner back"), "own:b") },
		"flush":      func() { s.Do("FLUSHALL") },
		"break":      func() { h.conn.drop() },
	} {
		_, seen, err := h.survey(t.Context(), nil)
		if err != nil {
			t.Fatal(err)
		}
		event()
		removed := false
		h.removeLeased(t.Context(), seen, name, func(context.Context, string) error { removed = true; return nil })
		if removed != (name == "nothing") {
			t.Errorf("%s after the survey: removed = %v", name, removed)
		}
	}
}

func TestTheRemovalLease(t *testing.T) {
	t.Parallel()
	s := leasetest.Start(t)
	a, b, owner := open(t, s, "a", time.Hour), open(t, s, "b", time.Hour), open(t, s, "owner", time.Hour)
	ripen(t, a, "x")
	ripen(t, b, "x")
	calls := 0
	a.Reap(t.Context(), []string{"x"}, func(ctx context.Context, _ string) error {
		calls++
		if err := owner.Hold(ctx, "x"); !errors.Is(err, errLost) {
			t.Errorf("Hold during a removal: %v", err)
		}
		return errors.New("the engine is busy")
	})
	if calls != 1 || !reaps(t, a, "x") {
		t.Errorf("after %d failed removals, want 1 and then a retry", calls)
	}
	if reaps(t, b, "x") {
		t.Error("a peer with an old listing removed it again")
	}
}

func TestARemovalEndsWithItsLease(t *testing.T) {
	t.Parallel()
	s := leasetest.Start(t)
	h := open(t, s, "a", interval)
	var started, ended atomic.Bool
	patrol(t, h, func(ctx context.Context, _ string) error {
		started.Store(true)
		<-ctx.Done()
		ended.Store(true)
		return ctx.Err()
	}, "x")
	eventually(t, "the removal starts", started.Load)
	s.Do("SET", h.key("x"), "own:b")
	eventually(t, "the removal is cancelled", ended.Load)
}

func TestNothingIsRemovedWhileRedisIsSilent(t *testing.T) {
	t.Parallel()
	s := leasetest.Start(t)
	h := open(t, s, "a", time.Hour)
	h.conn.timeout = 300 * time.Millisecond
	ripen(t, h, "x")
	s.Pause()
	if reaps(t, h, "x") || h.Hold(t.Context(), "y") == nil {
		t.Error("Reap or Hold succeeded")
	}
	s.Resume()
	if reaps(t, h, "x") {
		t.Error("the count outlived the pause")
	}
}
