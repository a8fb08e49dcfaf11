package sandbox_test

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"sallyport/internal/approval"
	et "sallyport/internal/egress/egresstest"
	"sallyport/internal/errkind"
	"sallyport/internal/record"
	"sallyport/internal/sandbox"
	"sallyport/internal/store"
)

func answer(allow bool, scope approval.Scope) sandbox.Answer {
	return sandbox.Answer{Allow: allow, Scope: scope, By: tester}
}

// awaitClosed returns the next prompt that w sees closed.
func (s scene) awaitClosed(w *sandbox.Watcher) sandbox.ClosedPrompt {
	s.Helper()
	ctx, cancel := context.WithTimeout(s.Context(), et.Patience)
	defer cancel()
	for {
		changes, err := w.Next(ctx)
		if s.ok(err); len(changes.Closed) > 0 {
			return changes.Closed[0]
		}
	}
}

func TestAnswerReleasesTheHeldConnection(t *testing.T) {
	for scope, grants := range map[approval.Scope]int{approval.Once: 0, approval.Temporary: 1, approval.Sandbox: 1, approval.Always: 1} {
		t.Run(string(scope), func(t *testing.T) {
			s := newScene(t)
			box := s.Create("a", s.Spec())
			s.attend()
			conn := box.Connect(unlisted)
			p := s.AwaitPrompt("a", unlisted, 1)
			if asked := s.Runtime.DNS.Asked(); len(asked)+len(s.Runtime.Dialled()) > 0 {
				t.Errorf("something left before the answer: %q", asked)
			}
			s.ok(s.Fleet.Answer(p.ID, answer(true, scope)))
			if !conn.Works() || len(s.Fleet.Prompts()) > 0 || len(s.Fleet.Grants()) != grants {
				t.Errorf("status %d, prompts %+v, grants %+v", conn.Status(), s.Fleet.Prompts(), s.Fleet.Grants())
			}
			s.awaitRecord("the answer", func(r record.Record) bool {
				return r.Kind == record.Answer && r.Reason == string(scope) && r.By == tester
			})
		})
	}
}

func TestDenialIsRememberedUntilAnApprovalLiftsIt(t *testing.T) {
	s := newScene(t)
	box := s.Create("a", s.Spec())
	s.wantReach(unlisted, false, box)
	s.ok(s.Fleet.Answer(s.AwaitPrompt("a", unlisted, 0).ID, answer(false, approval.Sandbox)))
	s.restart("a")
	s.attend()
	if status := box.Connect(unlisted).Status(); status != http.StatusForbidden || len(s.Fleet.Prompts()) > 0 {
		t.Errorf("got %d, and the prompts %+v", status, s.Fleet.Prompts())
	}
	s.ok(s.allow("a", unlisted, approval.Sandbox))
	s.wantReach(unlisted, true, box)
}

func TestPromptSurvivesARestartAndALateAnswerMakesTheRetryWork(t *testing.T) {
	s := newScene(t)
	box := s.Create("a", s.Spec())
	s.wantReach(unlisted, false, box)
	p := s.AwaitPrompt("a", unlisted, 0)
	s.restart("a")
	s.ok(s.Fleet.Answer(p.ID, answer(true, approval.Once)))
	s.wantReach(unlisted, true, box)
	s.wantReach(unlisted, false, box)
}

func TestOfManyAnswersOneWins(t *testing.T) {
	s := newScene(t)
	box := s.Create("a", s.Spec())
	s.attend()
	conn := box.Connect(unlisted)
	p := s.AwaitPrompt("a", unlisted, 1)
	var group sync.WaitGroup
	var winners atomic.Int64
	for i := range 16 {
		group.Go(func() {
			allow := i%2 == 0
			if err := s.Fleet.Answer(p.ID, answer(allow, approval.Sandbox)); err == nil && conn.Works() == allow {
				winners.Add(1)
			} else if !errors.Is(err, errkind.Conflict) {
				t.Errorf("got %v, and the connection %d", err, conn.Status())
			}
		})
	}
	if group.Wait(); winners.Load() != 1 || len(s.Fleet.Grants()) != 1 {
		t.Errorf("%d answers won, and left %+v", winners.Load(), s.Fleet.Grants())
	}
}

func TestAnswerThatIsRefusedLeavesThePromptOpen(t *testing.T) {
	s := newScene(t)
	box := s.Create("a", s.Spec())
	s.wantReach("x.wide.test:7000", false, box)
	p := s.AwaitPrompt("a", "x.wide.test:7000", 0)
	with := func(rule string, scope approval.Scope) error {
		return s.Fleet.Answer(p.ID, sandbox.Answer{Allow: true, Scope: scope, Rule: new(s.Rule(rule))})
	}
	for _, rule := range []string{"other.test:7000", "*.x.wide.test:7000", "x.wide.test:22", "x.wide.test"} {
		s.wantError(with(rule, approval.Sandbox), errkind.Invalid)
	}
	s.wantError(with("*.wide.test:7000", approval.Once), errkind.Invalid)
	mend := s.failWrites(s.Home.State(), "grants")
	if with("*.wide.test:7000", approval.Sandbox) == nil {
		t.Error("an answer succeeded without being stored")
	}
	mend()
	s.ok(with("*.wide.test:7000", approval.Sandbox))
	s.wantReach("y.wide.test:7000", true, box)
}

func TestPromptOfARemovedSandboxCannotBeAnsweredForItsSuccessor(t *testing.T) {
	s := newScene(t)
	s.wantReach(unlisted, false, s.Create("a", s.Spec()))
	old := s.AwaitPrompt("a", unlisted, 0)
	s.ok(s.Fleet.Remove("a", ""))
	s.wantReach(unlisted, false, s.Create("a", s.Spec()))
	s.AwaitPrompt("a", unlisted, 0)
	s.wantError(s.Fleet.Answer(old.ID, answer(true, approval.Sandbox)), errkind.NotFound)
}

func TestExpiryCutsConnectionsAndIsNotMistakenForAnApproval(t *testing.T) {
	s := newScene(t)
	box := s.Create("a", s.Spec())
	// No setting gives a grant this brief.
	brief := approval.Grant{ID: "brief", Rule: s.Rule(unlisted), Allow: true, Scope: approval.Temporary, Expires: time.Now().Add(3 * time.Second)}
	s.ok(s.Fleet.State.Apply(store.Change{AddGrants: []store.Grant{{Grant: brief, Instance: box.Name}}}))
	s.restart("a")
	conn := box.Connect(unlisted)
	if !conn.Works() && !brief.Expired(time.Now()) {
		t.Fatal("the grant does not hold")
	}
	s.awaitCut(conn)
	s.awaitRecord("the expiry", func(r record.Record) bool { return r.Reason == "grant_expired" })

	s.wantReach(unlisted, false, box)
	s.AwaitPrompt("a", unlisted, 0)
	w := s.attend()
	_, err := w.Next(t.Context())
	s.ok(errors.Join(err, s.Fleet.Remove("a", "")))
	if closed := s.awaitClosed(w); closed.Outcome != "withdrawn" {
		t.Errorf("a prompt that nobody answered was %s", closed.Outcome)
	}
}

func TestConnectionsAreHeldOnlyWhileAnApproverWatches(t *testing.T) {
	s := newScene(t)
	box := s.Create("a", s.Spec())
	for _, approver := range []bool{false, true} {
		w, err := s.Fleet.Watch("", approver)
		s.ok(err)
		if approver {
			w.Close()
		} else {
			defer w.Close()
		}
		if status := box.Connect(unlisted).Status(); status != http.StatusForbidden {
			t.Errorf("got %d", status)
		}
	}
}
