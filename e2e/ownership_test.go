package e2e

import (
	"strings"
	"testing"
	"time"

	"sallyport/e2e/lab"
	"sallyport/internal/runtime/lease/leasetest"
)

func TestTwoLaunchersOnOneRedis(t *testing.T) {
	t.Parallel()
	const (
		interval  = 500 * time.Millisecond
		leaseTime = 3 * interval
		// A sandbox that nobody renews is removed within this time.
		reapTime = 2*leaseTime + 2*interval
	)
	redis, prefix := leasetest.Start(t), lab.Unique("farm")
	ownership := lab.Set("sandbox.ownership", map[string]any{
		"type": "redis", "redis_url": redis.URL, "key_prefix": prefix,
		"renewal_interval_seconds": interval.Seconds(), "ttl_multiplier": int(leaseTime / interval),
	})
	allowed := lab.NewHost(t, "allowed")
	first, second, loner := lab.NewHome(t, ownership), lab.NewHome(t, ownership), lab.NewHome(t)
	survivor, doomed := first.NewSandbox(t, "--allow", allowed.Name), second.NewSandbox(t, "--allow", allowed.Name)
	loner.NewSandbox(t)
	loner.KillDaemon(t)
	awaitLeases := func(n int) {
		t.Helper()
		lab.Eventually(t, "the leases", func() bool { return len(redis.Do("KEYS", prefix+"/sallyport/lease/*").([]any)) == n })
	}
	wantBothAlive := func() {
		t.Helper()
		time.Sleep(reapTime)
		wantThrough(t, survivor, allowed, allowed, httpProbe)
		wantThrough(t, doomed, allowed, allowed, httpProbe)
	}

	awaitLeases(2)
	redis.Stop()
	first.Run(t, "run", "--", "echo", "ran").OK().WantStdout("ran\n")
	wantBothAlive()
	redis.Restart() // and empty
	first.KillDaemon(t)
	wantList(t, first, survivor.ID)
	wantBothAlive()
	awaitLeases(2)

	// With Redis down, even a dead launcher keeps its sandboxes.
	redis.Stop()
	second.KillDaemon(t)
	time.Sleep(reapTime)
	wantThrough(t, doomed.Container(t, "sandbox"), allowed, allowed, httpProbe)
	redis.Restart()
	lab.Eventually(t, "the dead launcher's sandbox to go", func() bool { return len(second.Containers(t)) == 0 })

	wantThrough(t, survivor, allowed, allowed, httpProbe)
	if len(loner.Containers(t, "status=running")) != 3 {
		t.Error("a home that shares no leases has lost its sandbox")
	}
	lab.Eventually(t, "its launcher to forget it", func() bool { return len(second.List(t)) == 0 })
	lab.Eventually(t, "the peer to record what it did", func() bool {
		return strings.Contains(first.Run(t, "log", "--json", doomed.ID).Stdout, `"reason":"lease_lapsed"`)
	})
	first.Run(t, "rm", survivor.ID).OK()
	awaitLeases(0)
}
