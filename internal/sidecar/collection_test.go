package sidecar_test

import (
	"testing"
	"time"

	"sallyport/internal/control"
	et "sallyport/internal/egress/egresstest"
	"sallyport/internal/wait"
)

func TestItAwaitsTheLauncherThatTakesItsLastRecords(t *testing.T) {
	r := newRig(t)
	r.AwaitCollection() // no launcher knows of it yet

	first := r.connect(true)
	r.ok(first.apply(time.Now()))
	collected := make(chan struct{})
	go func() {
		r.AwaitCollection()
		close(collected)
	}()
	first.leave()
	r.wantRefused(unlisted)

	second := r.connect(true)
	r.ok(second.Do(t.Context(), control.Order{Finish: true}))
	if wait.IsClosed(collected) {
		t.Error("it did not wait for the launcher to leave")
	}
	second.leave()
	et.Eventually(t, "it stops waiting", func() bool { return wait.IsClosed(collected) })
}

func TestItAwaitsNobodyForWhatFollowsItsLastRecords(t *testing.T) {
	r := newRig(t)
	l := r.connect(true)
	r.ok(l.apply(time.Now()))
	r.ok(l.Do(t.Context(), control.Order{Finish: true}))
	l.leave()
	r.rejected.Store(1)
	polls := r.polls.Load()
	et.Eventually(t, "a late record", func() bool { return r.polls.Load() > polls+1 })

	collected := make(chan struct{})
	go func() {
		r.AwaitCollection()
		close(collected)
	}()
	et.Eventually(t, "it stops waiting", func() bool { return wait.IsClosed(collected) })
}
