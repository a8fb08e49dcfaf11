package sandbox_test

import (
	"context"
	"fmt"
	"path/filepath"
	"sync"
	"testing"

	"sallyport/internal/allowlist"
	"sallyport/internal/approval"
	"sallyport/internal/config"
	"sallyport/internal/errkind"
	"sallyport/internal/record"
	"sallyport/internal/sandbox/sandboxtest"
)

func TestGrantStaysInItsInstance(t *testing.T) {
	for _, scope := range []approval.Scope{approval.Temporary, approval.Sandbox} {
		t.Run(string(scope), func(t *testing.T) {
			s := newScene(t)
			a, b := s.Create("a", s.Spec()), s.Create("b", s.Spec())
			s.ok(s.allow("a", unlisted, scope))
			if g := s.Fleet.Grants()[0]; g.Expires.IsZero() == (scope == approval.Temporary) {
				t.Errorf("it expires at %v", g.Expires)
			}
			s.restart("a", "b")
			s.wantReach(unlisted, true, a)
			s.wantReach(unlisted, false, b)

			s.ok(s.Fleet.Remove("a", ""))
			again := s.Create("a", s.Spec())
			s.wantReach(unlisted, false, again)
			s.wantError(s.Fleet.Remove("a", a.Name), errkind.NotFound)
			if s.restart("a"); len(s.Fleet.Grants()) > 0 {
				t.Errorf("left %+v", s.Fleet.Grants())
			}
		})
	}
}

func TestAlwaysCoversEverySandboxOfOneFile(t *testing.T) {
	s := newScene(t)
	elsewhere := s.Spec()
	elsewhere.ConfigPath = filepath.Join(t.TempDir(), "other.yaml")
	s.Create("a", s.Spec())
	sibling, other := s.Create("b", s.Spec()), s.Create("other", elsewhere)
	s.ok(s.allow("a", unlisted, approval.Always))
	s.wantReach(unlisted, true, sibling)

	s.ok(s.Fleet.Remove("a", ""))
	s.restart("b", "other")
	later := s.Create("later", s.Spec())
	s.wantReach(unlisted, false, other)
	first, second := s.open(sibling, unlisted), s.open(later, unlisted)

	s.ok(s.Fleet.RemoveGrant(s.Fleet.Grants()[0].ID, tester))
	s.wantReach(unlisted, false, sibling, later)
	s.awaitCut(first)
	s.awaitCut(second)
}

func TestRevokingASharedGrantHoldsForThatSandboxAlone(t *testing.T) {
	s := newScene(t)
	a, b := s.Create("a", s.Spec()), s.Create("b", s.Spec())
	s.ok(s.allow("a", unlisted, approval.Always))
	s.ok(s.revoke("b", unlisted))
	s.ok(s.allow("a", unlisted, approval.Always))
	s.restart("a", "b")
	s.wantReach(unlisted, true, a)
	s.wantReach(unlisted, false, b)

	s.ok(s.allow("b", unlisted, approval.Sandbox))
	s.wantReach(unlisted, true, b)
}

func TestGrantRemovedDuringACreationIsNotInherited(t *testing.T) {
	for _, step := range []sandboxtest.Step{sandboxtest.Create, sandboxtest.Control, sandboxtest.AgentStart} {
		t.Run(string(step), func(t *testing.T) {
			s := newScene(t)
			s.Create("a", s.Spec())
			s.ok(s.allow("a", unlisted, approval.Always))
			removed := make(chan error, 1)
			s.Runtime.Before(step, func(ctx context.Context, _ string) error {
				w, err := s.Fleet.Watch("", false)
				if err != nil {
					return err
				}
				defer w.Close()
				go func(id string) { removed <- s.Fleet.RemoveGrant(id, tester) }(s.Fleet.Grants()[0].ID)
				for err == nil && len(s.Fleet.Grants()) > 0 {
					_, err = w.Next(ctx)
				}
				return err
			})
			b := s.Create("b", s.Spec())
			s.ok(<-removed)
			s.wantReach(unlisted, false, b)
		})
	}
}

func TestRevocationCutsOnlyItsConnectionsAndOutlastsReloadAndRestart(t *testing.T) {
	s := newScene(t)
	spec := s.Spec(listed, unlisted)
	box := s.Create("a", spec)
	revoked, spared := s.open(box, listed), s.open(box, unlisted)
	s.ok(s.revoke("a", listed))
	s.awaitCut(revoked)
	s.awaitRecord("the revocation", func(r record.Record) bool { return r.Reason == "revoke" && r.Rule == listed && r.By == tester })

	_, err := s.Fleet.Reload("a", config.Policy{Network: spec.Config.Network}, "", tester)
	s.ok(err)
	s.restart("a")
	s.wantReach(listed, false, box)
	if !spared.Works() {
		t.Error("another connection was cut")
	}
	s.wantError(s.revoke("a", listed), errkind.NotFound)
}

func TestRevokeDoesNotPretend(t *testing.T) {
	s := newScene(t)
	s.Create("a", s.Spec("*.wide.test:7000"))
	s.wantError(s.revoke("a", "x.wide.test:7000"), errkind.Conflict)
	s.ok(s.allow("a", "x.wide.test:7000", approval.Sandbox))
	if notes, err := s.Fleet.Revoke("a", s.Rule("x.wide.test:7000"), tester); err != nil || len(notes) != 1 {
		t.Errorf("got %q, %v; want a note that it is still reachable", notes, err)
	}
}

func TestIsolationOutranksGrantsAndOutlastsAReload(t *testing.T) {
	s := newScene(t)
	box := s.Create("a", s.Spec(listed))
	conn := s.open(box, listed)
	s.ok(s.Fleet.SetMode("a", allowlist.Isolated, tester))
	s.awaitCut(conn)
	s.ok(s.allow("a", unlisted, approval.Sandbox))
	_, err := s.Fleet.Reload("a", config.Policy{Network: s.Spec(listed).Config.Network}, "", tester)
	s.ok(err)
	s.wantReach(listed, false, box)
	s.wantReach(unlisted, false, box)
}

func TestConcurrentChangesAreAllKept(t *testing.T) {
	s := newScene(t)
	const n = 12
	name := func(kind string, i int) string { return fmt.Sprintf("%s%d.test:7000", kind, i) }
	var rules []string
	for i := range n {
		rules = append(rules, name("old", i))
	}
	ids := []string{"a", "b"}
	boxes := []*sandboxtest.Instance{s.Create("a", s.Spec(rules...)), s.Create("b", s.Spec(rules...))}
	var group sync.WaitGroup
	for i := range n {
		for _, change := range []func() error{
			func() error { return s.revoke(ids[i%2], name("old", i)) },
			func() error { return s.allow(ids[i%2], name("new", i), approval.Always) },
		} {
			group.Go(func() {
				if err := change(); err != nil {
					t.Error(err)
				}
			})
		}
	}
	group.Go(boxes[0].Sidecar().CutControl)
	group.Wait()
	for range 2 {
		for i := range n {
			s.wantReach(name("new", i), true, boxes...)
			s.wantReach(name("old", i), false, boxes[i%2])
			s.wantReach(name("old", i), true, boxes[1-i%2])
		}
		s.restart(ids...)
	}
}

func TestFullDiskRefusesChangesButNotARemoval(t *testing.T) {
	s := newScene(t)
	box := s.Create("a", s.Spec(listed))
	s.ok(s.allow("a", "granted.test:7000", approval.Sandbox))
	mend := s.failWrites(s.Home.State(), "sandboxes", "grants")
	for name, err := range map[string]error{
		"allow":        s.allow("a", unlisted, approval.Sandbox),
		"revoke":       s.revoke("a", listed),
		"remove grant": s.Fleet.RemoveGrant(s.Fleet.Grants()[0].ID, tester),
		"mode":         s.Fleet.SetMode("a", allowlist.Open, tester),
	} {
		if err == nil {
			t.Errorf("%s succeeded without being stored", name)
		}
	}
	s.wantReach(unlisted, false, box)
	s.wantReach(listed, true, box)

	s.ok(s.Fleet.Remove("a", ""))
	mend()
	again := s.Create("a", s.Spec())
	s.restart("a")
	s.wantReach("granted.test:7000", false, again)
}

func TestPolicyWorksWithoutTheLog(t *testing.T) {
	s := newScene(t)
	box := s.Create("a", s.Spec(listed))
	mend := s.failWrites(s.Home.Log(), "records")
	s.ok(s.revoke("a", listed))
	s.wantReach(listed, false, box)
	if s.Fleet.Totals().Lost == 0 {
		t.Error("no record counts as lost")
	}
	mend()
	s.ok(s.allow("a", listed, approval.Sandbox))
	s.awaitRecord("a gap", func(r record.Record) bool { return r.Kind == record.Gap && r.SandboxID == "a" })
}
