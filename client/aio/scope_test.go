package aio

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

func TestEachScopeKeepsOneShell(t *testing.T) {
	f := newFake(t)
	wantIs(t, f.ReleaseScope("unknown"), nil)
	f.wantHistory("")
	for _, name := range []string{"", "a", "", "a"} {
		f.run(Command{Scope: name})
	}
	wantIs(t, f.ReleaseScope("a"), nil)
	wantIs(t, f.ReleaseScope("a"), nil)
	f.run(Command{Scope: "a"})
	f.run(Command{})
	f.wantHistory("create 1, exec 1, create 2, exec 2, exec 1, exec 2, delete 2, create 3, exec 3, exec 1")
}

func TestSerialInsideAScopeAndParallelBetween(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for minutes, scopes := range map[time.Duration][]string{3: {"", "", ""}, 2: {"a", "a", "b"}, 1: {"", "a", "b"}} {
			c, _ := newSleeper(time.Minute)
			start := time.Now()
			var wg sync.WaitGroup
			for _, name := range scopes {
				wg.Go(func() {
					_, err := c.Exec(t.Context(), Command{Scope: name})
					wantSame(t, err, nil)
				})
			}
			wg.Wait()
			wantSame(t, time.Since(start), minutes*time.Minute) // virtual time
		}
	})
}

func TestReleaseFailsQueuedCallsForGood(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, requests := newSleeper(time.Minute)
		errs := make(chan error)
		for range 20 {
			go func() {
				_, err := c.Exec(t.Context(), Command{Scope: "a"})
				errs <- err
			}()
		}
		synctest.Wait()
		wantIs(t, c.ReleaseScope("a"), nil)
		for range 20 {
			wantIs(t, <-errs, ErrScopeReleased)
		}
		wantSame(t, len(requests), 3) // create, exec, delete
		wantSame(t, len(c.scopes), 0)
	})
}

func TestACancelledCommandTakesItsShellAlong(t *testing.T) {
	f := newFake(t)
	ctx, cancel := context.WithCancel(t.Context())
	arrived := f.stall(routeExec)
	go func() { <-arrived; cancel() }()
	_, err := f.Exec(ctx, Command{Line: "sleep 1000"})
	wantIs(t, err, context.Canceled)
	f.run(Command{})
	for range 20 { // one that never started leaves the shell alone
		_, err = f.Exec(ctx, Command{})
		wantIs(t, err, context.Canceled)
	}
	f.wantHistory("create 1, exec 1, delete 1, create 2, exec 2")
}
