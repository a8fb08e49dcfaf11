package sandbox

import (
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/time/rate"

	"sallyport/internal/store"
)

func TestReconnectsArePaced(t *testing.T) {
	const count = 2000
	for name, c := range map[string]struct {
		takes               time.Duration
		inASecond, inAWhile int64
	}{
		"a fast server": {0, reconnectsPerSecond + reconnectBurst, count},
		"a silent one":  {time.Minute, turnsAtOnce, 6 * turnsAtOnce},
	} {
		synctest.Test(t, func(t *testing.T) {
			f := &Fleet{ctx: t.Context(), reconnects: rate.NewLimiter(reconnectsPerSecond, reconnectBurst), reconnecting: make(turns, turnsAtOnce)}
			var begun atomic.Int64
			reconnect := func() *Sandbox {
				s := newSandbox(f, store.Sandbox{PolicyLease: time.Minute}, running)
				go func() {
					defer s.awaitTurn(t.Context())()
					begun.Add(1)
					time.Sleep(c.takes)
				}()
				return s
			}
			want := func(after time.Duration, n int64) {
				t.Helper()
				time.Sleep(after)
				if synctest.Wait(); begun.Load() != n {
					t.Errorf("with %s, %d have begun, want %d", name, begun.Load(), n)
				}
			}
			for range count {
				reconnect()
			}
			want(time.Second+time.Millisecond, c.inASecond)
			reconnect().hurry()
			want(0, c.inASecond+1)
			want(10*time.Second, c.inAWhile+1)
			time.Sleep(time.Hour)
		})
	}
}

func TestADialOutwaitsASlowReconnect(t *testing.T) {
	for _, c := range []struct {
		lease   time.Duration
		failure error
		waits   time.Duration
		says    string
	}{
		{0, nil, dialPatience, "being replaced"},
		{time.Minute, nil, connectTimeout + dialPatience, "has not answered yet"},
		{time.Minute, errors.New("no such context"), dialPatience, "no such context"},
	} {
		synctest.Test(t, func(t *testing.T) {
			s, began := newSandbox(&Fleet{ctx: t.Context()}, store.Sandbox{PolicyLease: c.lease}, running), time.Now()
			s.unreachable.Store(&c.failure)
			if _, err := s.dial(t.Context(), "tcp", agentHost); err == nil || !strings.Contains(err.Error(), c.says) || time.Since(began) != c.waits {
				t.Errorf("after %v: %v; want %q after %v", time.Since(began), err, c.says, c.waits)
			}
		})
	}
}
