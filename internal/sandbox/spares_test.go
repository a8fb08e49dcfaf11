package sandbox_test

import (
	"slices"
	"testing"

	"sallyport/internal/approval"
	"sallyport/internal/config"
	et "sallyport/internal/egress/egresstest"
	"sallyport/internal/errkind"
	"sallyport/internal/record"
	"sallyport/internal/sandbox"
	"sallyport/internal/sandbox/sandboxtest"
)

// awaitSpare waits for a pool of one to be full, and returns that one.
func (f farm) awaitSpare() (spare *sandboxtest.Instance) {
	f.Helper()
	et.Eventually(f, "the pool is full", func() bool {
		ready := f.Fleet.Spares()
		spares := slices.DeleteFunc(f.Runtime.Instances(), func(box *sandboxtest.Instance) bool {
			return slices.ContainsFunc(f.Fleet.List(), func(info sandbox.Info) bool { return info.Instance == box.Name })
		})
		if len(spares) == 1 {
			spare = spares[0]
		}
		return ready == 1 && len(spares) == 1
	})
	return spare
}

func TestSpareBecomesTheClientsSandbox(t *testing.T) {
	f := newFarm(t, config.Capacity{WarmPool: 1, Replicas: 1, Overflow: config.OverflowReject})
	first := f.awaitSpare()
	f.wantIDs()
	if f.claim("a") != first {
		t.Fatal("the claim did not get the spare")
	}
	f.ok(f.allow("a", unlisted, approval.Always))
	f.wantError(f.tryClaim("b"), errkind.Full)

	second := f.awaitSpare()
	f.wantReach(unlisted, false, second)
	f.release("a")
	if f.claim("b") != second {
		t.Fatal("the claim did not get the unused spare")
	}
	f.wantReach(unlisted, true, second)
	f.awaitRecord("its traffic under the new id", func(r record.Record) bool {
		return r.SandboxID == "b" && r.Kind.IsTraffic() && r.Verdict == record.Allow
	})

	f.restart("b")
	f.wantReach(unlisted, true, second)
	third := f.awaitSpare()
	f.ok(f.Fleet.Remove("b", ""))
	_, _, err := f.claimAs(t.Context(), "another", "c")
	f.ok(err)
	f.wantReach(unlisted, false, third)
}

func TestPoolFollowsTheFile(t *testing.T) {
	f := newFarm(t, config.Capacity{WarmPool: 1})
	stale := f.awaitSpare()
	f.editFile(listed)
	box := f.claim("a")
	if box == stale {
		t.Fatal("the claim got a spare of the old file")
	}
	f.wantReach(listed, true, box)
	et.Eventually(t, "the stale spare goes", func() bool { return !stale.Running() })
	if spare := f.awaitSpare(); f.claim("b") != spare {
		t.Error("the claim did not get the new spare")
	}
}

func TestClaimOutlivesAFailedSpare(t *testing.T) {
	f := newFarm(t, config.Capacity{WarmPool: 1})
	spare := f.awaitSpare()
	f.Runtime.Fail(sandboxtest.Relink, errInjected)
	spare.KillSidecar()
	if f.claim("a") == spare {
		t.Error("the claim got a spare without a sidecar")
	}
}

func TestNoSpareOutlivesItsLauncher(t *testing.T) {
	f := newFarm(t, config.Capacity{WarmPool: 1})
	f.awaitSpare()
	if f.Close(); len(f.Runtime.Instances()) > 0 {
		t.Fatal("a stop left a spare")
	}

	// A launcher that cannot remove anything leaves what a crash would.
	f.Open()
	orphan := f.awaitSpare()
	f.Runtime.Fail(sandboxtest.Remove, errInjected)
	f.Close()
	f.Runtime.Fail(sandboxtest.Remove, nil)
	f.Open()
	et.Eventually(t, "the old spare goes", func() bool { return !orphan.Running() })
	f.wantIDs()
}
