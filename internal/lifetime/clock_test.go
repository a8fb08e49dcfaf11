package lifetime

import (
	"context"
	"errors"
	"os"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"sallyport/api"
	"sallyport/internal/errkind"
	"sallyport/internal/home"
	"sallyport/internal/sandbox"
	"sallyport/internal/spec"
	"sallyport/internal/store"
)

// fake is a sandbox on virtual time.
type fake struct {
	*clock
	t      *testing.T
	dir    home.Dir
	ctx    context.Context
	cancel context.CancelFunc
	op     chan struct{} // holds a token during an operation

	mu        sync.Mutex
	stored    store.Sandbox
	state     api.State
	inUse     bool
	elsewhere bool
	refusal   error
	wentFor   string
}

func onVirtualTime(t *testing.T, wanted spec.Spec, test func(*fake), edits ...func(*fake)) {
	synctest.Test(t, func(t *testing.T) {
		f := &fake{t: t, dir: home.Dir(t.TempDir()), op: make(chan struct{}, 1), stored: store.Sandbox{Instance: "i", Created: time.Now(), Spec: wanted}, state: api.StateRunning}
		f.ctx, f.cancel = context.WithCancel(t.Context())
		for _, edit := range edits {
			edit(f)
		}
		f.clock = newClock(f, f.dir)
		go f.run()
		test(f)
	})
}

func (f *fake) with(do func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	do()
}

func (f *fake) Context() context.Context   { return f.ctx }
func (f *fake) OnOurEndpoint() bool        { return !f.elsewhere }
func (f *fake) Stored() (s *store.Sandbox) { f.with(func() { s = new(f.stored) }); return s }
func (f *fake) Info() (info api.Sandbox)   { f.with(func() { info.State = f.state }); return info }

func (f *fake) Unused() (d time.Duration) {
	f.with(func() {
		if !f.inUse {
			d = time.Second
		}
	})
	return d
}

func (f *fake) Update(_ store.Change, edit func(*store.Sandbox) error) (err error) {
	f.with(func() { err = edit(&f.stored) })
	return err
}

func (f *fake) RemoveIf(cause sandbox.Cause, due func() bool) (err error) {
	f.op <- struct{}{}
	defer func() { <-f.op }()
	if due() {
		f.with(func() {
			if err = f.refusal; err == nil {
				f.wentFor = cause.Reason
				f.cancel()
			}
		})
	}
	return err
}

// after lets time pass, and wants the sandbox to have gone for a reason, or with "" to be there.
func (f *fake) after(d time.Duration, reason string) {
	f.t.Helper()
	time.Sleep(d)
	synctest.Wait()
	var got string
	if f.with(func() { got = f.wentFor }); got != reason {
		f.t.Fatalf("%v after its creation, its reason to go is %q, want %q", time.Since(f.Stored().Created), got, reason)
	}
}

// goesIn wants the sandbox to go after just that long.
func (f *fake) goesIn(d time.Duration, reason string) {
	f.t.Helper()
	f.after(d-tick-time.Millisecond, "")
	f.after(2*tick, reason)
}

func (f *fake) hold() (letGo func()) {
	ctx, cancel := context.WithCancel(f.t.Context())
	f.tie(ctx)
	return cancel
}

func (f *fake) want(err, want error) {
	f.t.Helper()
	if !errors.Is(err, want) {
		f.t.Fatalf("got the error %v, want %v", err, want)
	}
}

var tied = spec.Spec{Tied: true}

func TestTiedSandboxGoesSoonAfterItsLastTie(t *testing.T) {
	onVirtualTime(t, tied, func(f *fake) {
		first, second := f.hold(), f.hold()
		first()
		f.after(time.Hour, "")
		second()
		f.after(grace-time.Second, "")
		again := f.hold()
		f.after(time.Hour, "")
		f.with(func() { f.inUse = true }) // a call is no tie
		again()
		f.goesIn(grace, "abandoned")
	})
}

func TestFirstTieIsAwaitedFromTheEndOfTheCreation(t *testing.T) {
	onVirtualTime(t, tied, func(f *fake) {
		f.after(time.Hour, "")
		f.with(func() { f.state, f.inUse = api.StateRunning, true })
		f.after(time.Hour, "")
		f.with(func() { f.inUse = false })
		f.goesIn(firstGrace, "abandoned")
	}, func(f *fake) { f.state = api.StateStarting })
}

func TestTieIsAwaitedAnewAfterARestart(t *testing.T) {
	onVirtualTime(t, tied, func(f *fake) { f.goesIn(firstGrace, "abandoned") },
		func(f *fake) { f.stored.Created, f.state = time.Now().Add(-time.Hour), api.StateStopped })
}

func TestLifetimeEndsEvenWhileTied(t *testing.T) {
	onVirtualTime(t, spec.Spec{Tied: true, TTL: time.Hour}, func(f *fake) {
		f.hold()
		f.goesIn(time.Hour, "expired")
		f.want(f.setTTL(time.Hour, false), errkind.Gone)
	})
}

func TestLifetimeCanBeChanged(t *testing.T) {
	onVirtualTime(t, spec.Spec{TTL: time.Minute}, func(f *fake) {
		f.after(59*time.Second, "")
		f.want(f.setTTL(time.Minute, true), nil)
		f.after(59*time.Second, "")
		f.want(f.setTTL(0, true), nil)
		f.after(24*time.Hour, "")
		f.want(f.setTTL(time.Second, true), nil)
		f.goesIn(time.Second, "expired")
	})
}

func TestRenewingCannotOutlastTheTemplate(t *testing.T) {
	onVirtualTime(t, spec.Spec{TTL: time.Hour, MaxTTL: time.Hour}, func(f *fake) {
		f.after(40*time.Minute, "")
		f.want(f.setTTL(21*time.Minute, true), errkind.Forbidden)
		f.want(f.setTTL(0, true), errkind.Forbidden)
		f.want(f.setTTL(20*time.Minute, true), nil)
		f.want(f.setTTL(2*time.Hour, false), nil)
		f.goesIn(2*time.Hour, "expired")
	})
}

func TestRemovalThatHadToWaitIsJudgedAgain(t *testing.T) {
	onVirtualTime(t, spec.Spec{Tied: true, TTL: 2 * firstGrace}, func(f *fake) {
		f.op <- struct{}{}
		f.after(time.Hour, "")
		f.hold()
		f.want(f.setTTL(time.Hour, true), nil)
		<-f.op
		f.goesIn(time.Hour, "expired")
	})
}

func TestRefusedRemovalIsTriedAgain(t *testing.T) {
	onVirtualTime(t, spec.Spec{TTL: time.Second}, func(f *fake) {
		f.after(2*time.Second, "")
		f.want(f.setTTL(time.Second, true), nil)
		f.with(func() { f.refusal = nil })
		f.after(retry, "expired")
	}, func(f *fake) { f.refusal = errkind.Conflict })
}

func TestSandboxOnAnotherEngineIsLeftAlone(t *testing.T) {
	onVirtualTime(t, spec.Spec{Tied: true, TTL: time.Second}, func(f *fake) { f.after(time.Hour, "") }, func(f *fake) { f.elsewhere = true })
}

func TestSuspendedOwnerKeepsItsSandboxAfterARestart(t *testing.T) {
	var release func()
	onVirtualTime(t, tied, func(f *fake) {
		f.after(5*firstGrace, "")
		release()
		f.goesIn(firstGrace, "abandoned")
	}, func(f *fake) {
		var err error
		release, err = f.dir.Own("i")
		f.want(err, nil)
	})
}

func TestDamagedTermsRemoveNothing(t *testing.T) {
	onVirtualTime(t, spec.Spec{TTL: time.Second}, func(f *fake) {
		f.after(2*retry+time.Second, "")
		f.dir.ForgetLifetime("i")
		f.after(retry, "expired")
	}, func(f *fake) {
		f.want(writeTerms(f.dir.Lifetime("i"), &f.stored), nil)
		f.want(os.WriteFile(f.dir.Lifetime("i"), []byte("{"), 0o600), nil)
	})
}
