package lifetime_test

import (
	"context"
	"io"
	"net/http"
	"os"
	"testing"
	"time"

	"sallyport/api"
	"sallyport/internal/backend"
	et "sallyport/internal/egress/egresstest"
	"sallyport/internal/record"
	"sallyport/internal/runtime"
	"sallyport/internal/sandbox/sandboxtest"
	"sallyport/internal/store"
)

func TestMain(m *testing.M) { sandboxtest.Main(m) }

func TestLifetimesOutlastARestart(t *testing.T) {
	s := sandboxtest.NewScene(t)
	wanted := s.Spec()
	wanted.TTL, wanted.Tied = time.Hour, true
	for _, id := range []string{"lapsed", "renewed"} {
		s.Create(id, wanted)
	}
	s.OK(s.Lifetimes.SetTTL(s.Get("renewed"), 3*time.Hour, true))
	s.OK(s.Lifetimes.Untie(s.Get("renewed")))
	s.Close()
	state, err := store.OpenState(s.Home.State())
	s.OK(err)
	all, err := state.Sandboxes()
	s.OK(err)
	for _, stored := range all { // two hours pass
		stored.Created, stored.Pulled = stored.Created.Add(-2*time.Hour), stored.Pulled.Add(-2*time.Hour)
		s.OK(state.Apply(store.Change{Put: &stored}))
	}
	s.OK(state.Close())

	s.Open()
	s.AwaitRecord("the removal", func(r record.Record) bool {
		return r.SandboxID == "lapsed" && r.Kind == record.Removal && r.Reason == "expired"
	})
	if info := s.AwaitState("renewed", api.StateRunning); info.Tied || time.Until(info.Expires).Round(time.Hour) != time.Hour {
		t.Errorf("the other is %+v", info)
	}
}

func TestStoppedSandboxWithALifetimeNeedsALauncher(t *testing.T) {
	s := sandboxtest.NewScene(t)
	s.Create("a", s.Spec()).Stop(runtime.Exit{}, "")
	s.AwaitState("a", api.StateStopped)
	before := s.Lifetimes.Pending()
	s.OK(s.Lifetimes.SetTTL(s.Get("a"), time.Hour, true))
	if before || !s.Lifetimes.Pending() {
		t.Errorf("pending without a lifetime: %v; with one: %v", before, s.Lifetimes.Pending())
	}
	s.OK(s.Lifetimes.SetTTL(s.Get("a"), time.Millisecond, true))
	et.Eventually(t, "it has gone", func() bool { return !s.Lifetimes.Pending() })
	s.WantIDs()
}

func TestTiedSandboxIsNeverIdle(t *testing.T) {
	s := sandboxtest.NewScene(t, func(o *backend.Options) { o.Pool.Capacity.IdleTimeout = 100 * time.Millisecond })
	s.Runtime.Serve(func(*sandboxtest.Instance, uint16) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, `{"busy": false}`) })
	})
	wanted := s.Spec()
	wanted.Client, wanted.Tied = "ci", true
	s.Create("tied", wanted)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	s.Lifetimes.Tie(ctx, s.Get("tied"))
	wanted.Tied, wanted.IdleGrace = false, 300*time.Millisecond
	s.Create("control", wanted)
	wentIdle := func(id string) {
		s.AwaitRecord(id+" goes", func(r record.Record) bool { return r.SandboxID == id && r.Reason == "idle" })
	}
	wentIdle("control")
	s.OK(s.Lifetimes.Untie(s.Get("tied")))
	wentIdle("tied")
}

func TestRestoredDatabaseBringsBackNoLifetime(t *testing.T) {
	s := sandboxtest.NewScene(t)
	wanted := s.Spec()
	wanted.TTL, wanted.Tied = time.Hour, true
	var backup []store.Sandbox
	for _, id := range []string{"renewed", "forever", "lapsed"} {
		s.Create(id, wanted)
		backup = append(backup, *s.Get(id).Stored())
		s.OK(s.Lifetimes.Untie(s.Get(id)))
	}
	s.OK(s.Lifetimes.SetTTL(s.Get("renewed"), 3*time.Hour, true))
	s.OK(s.Lifetimes.SetTTL(s.Get("forever"), 0, true))
	s.Close()
	state, err := store.OpenState(s.Home.State())
	s.OK(err)
	for _, stored := range backup { // two hours later
		stored.Created, stored.Pulled = stored.Created.Add(-2*time.Hour), stored.Pulled.Add(-2*time.Hour)
		s.OK(state.Apply(store.Change{Put: &stored}))
	}
	s.OK(state.Close())

	s.Open()
	et.Eventually(t, "the changes are back, and the one that has lapsed has left nothing", func() bool {
		_, err := os.Stat(s.Home.Lifetime(backup[2].Instance))
		return os.IsNotExist(err) && !s.Get("renewed").Info().Tied && !s.Get("forever").Info().Tied
	})
	if a, b := s.Get("renewed").Info().Expires, s.Get("forever").Info().Expires; time.Until(a).Round(time.Hour) != time.Hour || !b.IsZero() {
		t.Errorf("they expire at %v and %v", a, b)
	}
}

func TestLifetimeLeavesOutThePull(t *testing.T) {
	s := sandboxtest.NewScene(t)
	var pulled time.Time
	s.Runtime.Before(sandboxtest.Create, func(context.Context, string) error { pulled = time.Now(); return nil })
	wanted := s.Spec()
	wanted.TTL = time.Hour
	s.Create("a", wanted)
	s.Close()
	s.Open()
	if expires := s.Get("a").Info().Expires; expires.Before(pulled.Add(time.Hour)) {
		t.Errorf("it had its image at %v, and expires at %v", pulled, expires)
	}
}
