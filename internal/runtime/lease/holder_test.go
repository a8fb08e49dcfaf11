package lease

import (
	"errors"
	"math"
	"strings"
	"testing"
	"time"

	"sallyport/internal/runtime/lease/leasetest"
)

func TestOpenRefusesBadOptions(t *testing.T) {
	for _, c := range []struct {
		want   string
		change func(*Options)
	}{
		{"key_prefix", func(o *Options) { o.KeyPrefix = "" }},
		{"owner has no name", func(o *Options) { o.Owner = "" }},
		{"renewal_interval_seconds", func(o *Options) { o.Interval = 0 }},
		{"ttl_multiplier", func(o *Options) { o.Multiplier = 1.9 }},
		{"ttl_multiplier", func(o *Options) { o.Multiplier = math.NaN() }},
		{"over a year", func(o *Options) { o.Multiplier = math.Inf(1) }},
		{"redis_url", func(o *Options) { o.URL = "" }},
		{"redis_url", func(o *Options) { o.URL = "http://:hunter2@127.0.0.1:1" }},
		{"redis_url", func(o *Options) { o.URL = "redis://:hunter2%zz@127.0.0.1:1" }},
		{"redis_url", func(o *Options) { o.URL = "redis://:1/hunter2@127.0.0.1:1" }},
		{"redis_url", func(o *Options) { o.URL = "redis://:1#hunter2@127.0.0.1:1" }},
	} {
		o := Options{URL: "unix://" + t.TempDir() + "/none", KeyPrefix: "p", Owner: "a", Interval: time.Hour, Multiplier: 2}
		c.change(&o)
		h, err := openHolder(o)
		if err == nil {
			h.Close()
		}
		if err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%+v: got %v, want %q and no password", o, err, c.want)
		}
	}
}

func TestResolveURL(t *testing.T) {
	env := map[string]string{}
	getenv := func(name string) string { return env[name] }
	if got := ResolveURL("", getenv); got != "redis://localhost:6379/0" {
		t.Errorf("default: %s", got)
	}
	for _, name := range []string{"REDIS_URL", "DEER_FLOW_STREAM_BRIDGE_REDIS_URL", "DEER_FLOW_SANDBOX_OWNERSHIP_REDIS_URL"} {
		env[name] = name
		if got := ResolveURL("", getenv); got != name {
			t.Errorf("got %s, want %s", got, name)
		}
	}
	if got := ResolveURL("mine", getenv); got != "mine" {
		t.Errorf("configured: %s", got)
	}
}

func TestAnEchoedPasswordIsHidden(t *testing.T) {
	options, err := parseURL("redis://:hunter2@127.0.0.1:1")
	if err != nil {
		t.Fatal(err)
	}
	err = newConn(*options, time.Second).explain(errors.New("ERR unknown command 'auth', with args 'hunter2'"))
	if strings.Contains(err.Error(), "hunter2") {
		t.Error(err)
	}
}

func TestAFailedHoldIsTakenLater(t *testing.T) {
	t.Parallel()
	s := leasetest.Start(t)
	s.Stop()
	h := open(t, s, "a", interval)
	if err := h.Hold(t.Context(), "x"); err == nil || errors.Is(err, errLost) {
		t.Fatalf("Hold without Redis: %v", err)
	}
	s.Restart()
	eventually(t, "the lease is taken", func() bool { return s.Do("GET", h.key("x")) == "own:a" })
}

func TestReleaseAndClose(t *testing.T) {
	t.Parallel()
	s := leasetest.Start(t)
	a, b := open(t, s, "a", time.Hour), open(t, s, "b", time.Hour)
	hold(t, a, "x")
	hold(t, a, "y")
	b.Release(t.Context(), "x")
	a.Release(t.Context(), "y")
	if _, err := a.take(t.Context(), []string{a.key("y")}); err != nil { // a renewal already under way
		t.Fatal(err)
	}
	a.Close()
	if x, y := s.Do("GET", a.key("x")), s.Do("GET", a.key("y")); x != "own:a" || y != nil {
		t.Errorf("x = %v, y = %v; want only x held", x, y)
	}
	if err := a.Hold(t.Context(), "z"); !errors.Is(err, errClosed) {
		t.Errorf("Hold after Close: %v", err)
	}
	restarted := open(t, s, "a", time.Hour)
	restarted.Release(t.Context(), "x")
	if x := s.Do("GET", a.key("x")); x != nil {
		t.Errorf("x = %v after its restarted owner released it", x)
	}
}

func TestKeysStayClearOfDeerFlows(t *testing.T) {
	t.Parallel()
	s := leasetest.Start(t)
	h := open(t, s, "a", time.Hour)
	hold(t, h, "x")
	ripen(t, h, "y")
	ours, theirs := s.Do("KEYS", "deerflow:sandbox:owner*").([]any), s.Do("KEYS", "deerflow:sandbox:owner:*").([]any)
	if len(ours) != 2 || len(theirs) != 0 {
		t.Errorf("keys %v, of which DeerFlow could use %v", ours, theirs)
	}
}
