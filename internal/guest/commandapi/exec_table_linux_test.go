package commandapi

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"sallyport/api/commands"
	"sallyport/internal/guest/job"
)

// unstarted returns a named process that has a log and no program.
func unstarted() *process {
	j := &job.Job{Output: job.LogOptions{Limit: 4, Reread: true, Binary: true}.New()}
	return &process{Job: j, control: &job.Process{Job: j}, id: "p", named: true}
}

func TestResultIsKeptForItsRetention(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		table, p := newProcessTable(), unstarted()
		table.byID[p.id], table.active = p, []*process{p}
		table.ended(p)
		table.retire(p)
		time.Sleep(commands.Retention - time.Second)
		if table.get(t.Context(), p.id) != p {
			t.Error("it was forgotten early")
		}
		time.Sleep(2 * time.Second)
		if table.get(t.Context(), p.id) != nil || len(table.retained) != 0 {
			t.Error("it is still kept")
		}
	})
}

func TestWaitingCallerKeepsTheOutputOfAProcessThatLostItsPlace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		table, p := newProcessTable(), unstarted()
		table.byID[p.id], p.named = p, false
		_, _ = p.Output.Writer(job.Stdout).Write([]byte("kept"))
		request, end := context.WithCancel(t.Context())
		table.retire(table.get(request, p.id))
		if got := p.Output.Since(job.Offsets{}).Text[job.Stdout]; got != "kept" {
			t.Errorf("the caller got %q", got)
		}
		end()
		if synctest.Wait(); p.Output.Since(job.Offsets{}).Text[job.Stdout] != "" {
			t.Error("the output outlived the request")
		}
	})
}

func TestCommandWaitsForItsStreamOnlyWithinTheWindow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := unstarted()
		visit := func() {
			s := &attachment{}
			if err := p.attach(s, true); err != nil {
				t.Fatal(err)
			}
			p.detach(s)
		}
		visit()
		var ranOn atomic.Bool
		go func() {
			for range 2 {
				_, _ = p.Output.Writer(job.Stdout).Write([]byte("full"))
			}
			ranOn.Store(true)
		}()
		time.Sleep(commands.ResumeWindow - time.Second)
		visit()
		if time.Sleep(commands.ResumeWindow - time.Second); ranOn.Load() {
			t.Error("it dropped output within the window")
		}
		if time.Sleep(2 * time.Second); !ranOn.Load() {
			t.Error("it still waits")
		}
	})
}

func TestProcessThatLostItsPlaceHoldsOutputOnlyWithinTheBudget(t *testing.T) {
	for _, c := range []struct {
		budget   int64
		streamed bool
		want     string
	}{{100, false, "unsent"}, {2, false, ""}, {2, true, "unsent"}} {
		table, p, s := newProcessTable(), unstarted(), &attachment{}
		table.budget.Size, table.byID[p.id], table.active = c.budget, p, []*process{p}
		p.Output = job.LogOptions{Limit: 4, Reread: true, Binary: true, Budget: table.budget}.New()
		if err := p.attach(s, true); err != nil {
			t.Fatal(err)
		}
		if !c.streamed {
			p.detach(s)
		}
		_, _ = p.Output.Writer(job.Stdout).Write([]byte("unsent"))
		table.evictLocked(p)
		if got := p.Output.Since(job.Offsets{}).Text[job.Stdout]; got != c.want {
			t.Errorf("%+v: kept %q", c, got)
		}
		table.forget(p)
	}
}
