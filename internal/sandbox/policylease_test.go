package sandbox_test

import (
	"net/http"
	"regexp"
	"sync"
	"testing"
	"time"

	"sallyport/api"
	"sallyport/internal/backend"
	et "sallyport/internal/egress/egresstest"
	"sallyport/internal/errkind"
	"sallyport/internal/record"
	"sallyport/internal/runtime"
	"sallyport/internal/runtime/catalog"
	"sallyport/internal/sandbox/sandboxtest"
)

func withLease(length *time.Duration) func(*backend.Options) {
	return func(o *backend.Options) { o.PolicyLeases = map[string]time.Duration{catalog.Docker: *length} }
}

// promised returns the time from which a revocation that was not confirmed is said to hold.
func promised(s sandboxtest.Scene, err error) time.Time {
	s.Helper()
	s.WantError(err, errkind.Unavailable)
	when, parseErr := time.Parse(time.RFC3339, regexp.MustCompile(`\d{4}-\S+Z`).FindString(err.Error()))
	if parseErr != nil {
		s.Fatalf("the error names no time: %v", err)
	}
	return when
}

func TestRevocationIsNotOutrunByAPartition(t *testing.T) {
	const kept = "kept.test:7000"
	s := sandboxtest.NewScene(t, withLease(new(time.Second)))
	box := s.Create("a", s.Spec(listed, kept))
	sidecar := box.Sidecar()
	et.Eventually(s, "it gets through", func() bool { return box.Reaches(listed) })

	s.Runtime.SetReachable(false)
	et.Eventually(s, "the revocation is said to hold", func() bool { return s.Get("a").Tighten() == nil })
	s.OK(s.Revoke("a", listed))
	for _, target := range []string{listed, kept} {
		if status := box.Connect(target).Status(); status != http.StatusServiceUnavailable {
			s.Fatalf("%s gets %d", target, status)
		}
	}

	s.Runtime.SetReachable(true)
	et.Eventually(s, "it resumes", func() bool { return box.Reaches(kept) })
	s.WantReach(listed, false, box)
	s.AwaitRecord("the refusal", func(r record.Record) bool { return r.Reason == "policy_lapsed" && r.Host == "listed.test" })
	if box.Sidecar() != sidecar || s.Runtime.Calls(sandboxtest.Unlink) > 0 {
		s.Error("a sidecar that was only out of reach was to be removed")
	}
}

func TestLeaseIsRenewedWithinOneSession(t *testing.T) {
	s := sandboxtest.NewScene(t, withLease(new(200*time.Millisecond)))
	box := s.Create("a", s.Spec(listed))
	first := time.Now().Add(200 * time.Millisecond)
	et.Eventually(s, "it gets through after its first lease", func() bool { return time.Now().After(first) && box.Reaches(listed) })
	if sessions := s.Runtime.Calls(sandboxtest.Control); sessions != 1 {
		s.Errorf("it took %d sessions", sessions)
	}
}

func TestUnconfirmedRevocationSaysWhenItHolds(t *testing.T) {
	length := time.Hour
	s := sandboxtest.NewScene(t, withLease(&length))
	earliest := time.Now().Add(time.Hour)
	box := s.Create("a", s.Spec(listed))
	wantWithin := func(err error) {
		s.Helper()
		if when := promised(s, err); when.Before(earliest) || when.After(time.Now().Add(length+2*time.Second)) {
			s.Errorf("at %v: %v", time.Now(), err)
		}
	}
	s.Runtime.SetReachable(false)
	wantWithin(s.Revoke("a", listed))

	// The sidecar still has the lease of an hour, whatever the next launcher would give it.
	length = time.Minute
	s.Open()
	length = time.Hour
	wantWithin(s.Get("a").Tighten())

	s.Runtime.SetReachable(true)
	s.AwaitState("a", api.StateRunning)
	s.WantReach(listed, false, box)
	s.Runtime.SetReachable(false)
	length, earliest = time.Minute, time.Time{}
	wantWithin(s.Get("a").Tighten())
}

func TestLostSandboxIsTakenToRunUntilItsLeaseEnds(t *testing.T) {
	s := sandboxtest.NewScene(t, withLease(new(time.Hour)))
	seen, lost := s.Create("seen", s.Spec(listed)), s.Create("lost", s.Spec(listed))
	seen.Stop(runtime.Exit{Cause: runtime.CausePodDeleted}, "")
	s.AwaitState("seen", api.StateStopped)
	s.Runtime.Fail(sandboxtest.Control, sandboxtest.ErrInjected)
	lost.Sidecar().CutControl()
	lost.Stop(runtime.Exit{Cause: runtime.CauseNodeLost}, "")
	s.AwaitState("lost", api.StateStopped)

	s.OK(s.Revoke("seen", listed))
	if when := promised(s, s.Revoke("lost", listed)); time.Until(when) < 30*time.Minute {
		s.Errorf("it is said to hold from %v", when)
	}
}

func TestLeasedSidecarThatIsDeadIsReplaced(t *testing.T) {
	s := sandboxtest.NewScene(t, withLease(new(time.Hour)))
	box := s.Create("a", s.Spec(listed))
	box.KillSidecar()
	et.Eventually(s, "it has a new one", func() bool { return box.Reaches(listed) })
	s.OK(s.Revoke("a", listed))
	s.WantReach(listed, false, box)
}

func TestRenewalDoesNotOvertakeARevocation(t *testing.T) {
	const kept = "kept.test:7000"
	s := sandboxtest.NewScene(t, withLease(new(500*time.Millisecond)))
	box := s.Create("a", s.Spec(listed, kept))
	et.Eventually(s, "it gets through", func() bool { return box.Reaches(listed) })

	// The session lives and its questions arrive, but no policy can be sent.
	release := sync.OnceFunc(s.Get("a").HoldSidecar())
	defer release()
	s.OK(s.Revoke("a", listed))
	if status := box.Connect(listed).Status(); status != http.StatusServiceUnavailable {
		s.Fatalf("the revoked host gets %d", status)
	}
	release()
	et.Eventually(s, "it resumes", func() bool { return box.Reaches(kept) })
	if box.Reaches(listed) {
		s.Error("it has resumed with the old policy")
	}
}

// A cluster's Unlink succeeds for a pod that it has given up, which can be before the stop shows.
func TestUnlinkThatNoSidecarConfirmsEndsNoLease(t *testing.T) {
	s := sandboxtest.NewScene(t, withLease(new(time.Hour)))
	box := s.Create("a", s.Spec(listed))
	s.Runtime.Fail(sandboxtest.Control, sandboxtest.ErrInjected)
	s.Runtime.Fail(sandboxtest.Relink, sandboxtest.ErrInjected)
	box.Sidecar().CutControl()
	et.Eventually(s, "it is unlinked", func() bool { return s.Runtime.Calls(sandboxtest.Relink) > 0 })
	if when := promised(s, s.Revoke("a", listed)); time.Until(when) < 30*time.Minute {
		s.Errorf("it is said to hold from %v", when)
	}
}
