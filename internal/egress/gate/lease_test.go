package gate

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"sallyport/internal/allowlist"
	"sallyport/internal/approval"
	"sallyport/internal/splice"
)

func wantLapsed(t *testing.T, what string, err error) {
	t.Helper()
	if r, ok := errors.AsType[*Refusal](err); !ok || r.Reason != ReasonLapsed || !r.Denied() {
		t.Errorf("%s gives %v, want a denial for %s", what, err, ReasonLapsed)
	}
}

func TestNothingNewPassesOnceTheLeaseHasEnded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := newGate(allowlist.Spec{Mode: allowlist.Open})
		g.SetLease(time.Now().Add(time.Minute))
		time.Sleep(time.Minute - 1)
		early := (&Client{gate: g}).Begin(target)
		if err := early.Admit(stays); err != nil {
			t.Fatal(err)
		}
		time.Sleep(time.Nanosecond)
		wantLapsed(t, "a connection", (&Client{gate: g}).Begin(target).Admit(stays))
		wantLapsed(t, "a request", (&Client{gate: g}).BeginRequest(target).Admit(stays))
		_, err := early.Dial(nil)
		wantLapsed(t, "the dial of an admitted flow", err)
		if g.PayForLookup("allowed.test.", "TXT") {
			t.Error("a question that was judged in time may still go upstream")
		}

		g.SetLease(time.Now().Add(time.Minute))
		if err := (&Client{gate: g}).Begin(target).Admit(stays); err != nil {
			t.Errorf("with a new lease: %v", err)
		}
	})
}

func TestYesDoesNotOutlastTheLease(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, result := newGate(allowlist.Spec{Mode: allowlist.Allowlist, Prompt: true}), make(chan error)
		g.SetLease(time.Now().Add(time.Second))
		go func() { result <- (&Client{gate: g}).Begin(target).Admit(stays) }()
		time.Sleep(time.Second)
		g.Board.AnswerOnce(approval.About(target), true)
		wantLapsed(t, "a held connection", <-result)
	})
}

func TestOpenFlowStandsStillUntilTheNextPolicyJudgesIt(t *testing.T) {
	for next, goesOn := range map[allowlist.Mode]bool{allowlist.Open: true, allowlist.Allowlist: false} {
		synctest.Test(t, func(t *testing.T) {
			g := newGate(allowlist.Spec{Mode: allowlist.Open})
			g.SetLease(time.Now().Add(time.Minute))
			f, passed := (&Client{gate: g}).Begin(target), make(chan error, 2)
			if err := f.Admit(stays); err != nil {
				t.Fatal(err)
			}
			time.Sleep(time.Minute)
			go func() { passed <- f.Meter.Pass(splice.Up, 5) }()
			go func() { passed <- f.Meter.Pass(splice.Down, 5) }()
			time.Sleep(time.Hour)
			g.SetLease(time.Now()) // as from an answer that came too late
			g.SetPolicy(allowlist.Compile(allowlist.Spec{Mode: next}))
			if synctest.Wait(); goesOn && len(passed) > 0 {
				t.Fatal("bytes passed without a lease")
			}
			g.SetLease(time.Now().Add(time.Minute))
			for range 2 {
				if err := <-passed; (err == nil) != goesOn {
					t.Errorf("in %v mode, a piece gives %v", next, err)
				}
			}
			if up, down := f.Meter.Bytes(); (up+down > 0) != goesOn {
				t.Errorf("in %v mode, %d bytes passed", next, up+down)
			}
		})
	}
}
