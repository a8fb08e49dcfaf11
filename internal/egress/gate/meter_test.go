package gate

import (
	"errors"
	"io"
	"net"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"sallyport/internal/allowlist"
	"sallyport/internal/approval"
	et "sallyport/internal/egress/egresstest"
	"sallyport/internal/record"
	"sallyport/internal/splice"
)

var target, _ = allowlist.ParseTarget("a.test", 443)

func newGate(spec allowlist.Spec) *Gate {
	g := New(func(record.Record) {}, true)
	g.SetPolicy(allowlist.Compile(spec))
	g.Board.SetHold(time.Minute)
	return g
}

func stays() bool { return false }

func TestMeterIsPausedWhileItsFlowIsHeld(t *testing.T) {
	for _, allow := range []bool{true, false} {
		synctest.Test(t, func(t *testing.T) {
			g := newGate(allowlist.Spec{Mode: allowlist.Allowlist, Prompt: true})
			f, passed := (&Client{gate: g}).Begin(target), make(chan error, 1)
			go func() { passed <- f.Meter.Pass(splice.Up, 5) }()
			go func() {
				if err := f.Admit(stays); err != nil {
					f.End(err)
				}
			}()
			synctest.Wait()
			if up, _ := f.Meter.Bytes(); len(passed) > 0 || up > 0 {
				t.Fatal("bytes passed before the answer")
			}
			g.Board.AnswerOnce(approval.About(target), allow)
			err := <-passed
			if up, _ := f.Meter.Bytes(); (err == nil) != allow || (up == 5) != allow {
				t.Errorf("after the answer %v, %d bytes passed with %v", allow, up, err)
			}
		})
	}
}

func socketPair(t *testing.T) (*et.Client, *net.TCPConn) {
	l := et.Listen(t)
	near := et.Dial(t, et.AddrOf(l))
	far, err := l.AcceptTCP()
	if err != nil {
		t.Fatal(err)
	}
	return near, far
}

// askedMeter counts the calls of Allow that have not returned.
type askedMeter struct {
	*Meter
	waiting atomic.Int64
}

func (m *askedMeter) Allow(d splice.Direction, n int) (int, error) {
	m.waiting.Add(1)
	defer m.waiting.Add(-1)
	return m.Meter.Allow(d, n)
}

// Nothing here resets the sockets on a cut, as a connection does, so the meter alone stops the bytes.
func TestMeterPausesAndRefusesASplice(t *testing.T) {
	g := newGate(allowlist.Spec{Mode: allowlist.Open})
	f, ended := (&Client{gate: g}).Begin(target), make(chan error, 1)
	client, clientEnd := socketPair(t)
	origin, originEnd := socketPair(t)
	meter := &askedMeter{Meter: &f.Meter}
	splice.Start(clientEnd, originEnd, meter).Release(nil, nil, func(err error) { ended <- err })

	const bulk = 4 << 20 // enough to go through a pipe
	go client.Send(string(make([]byte, bulk)))
	et.Eventually(t, "a piece waits", func() bool { return meter.waiting.Load() > 0 })
	if up, _ := f.Meter.Bytes(); up > 0 {
		t.Fatalf("%d bytes passed during the pause", up)
	}
	if err := f.Admit(nil); err != nil {
		t.Fatal(err)
	}
	if _, err := io.CopyN(io.Discard, origin, bulk); err != nil {
		t.Fatal(err)
	}

	g.SetPolicy(new(allowlist.Policy))
	client.Send("too late")
	if got, err := io.ReadAll(origin); len(got) > 0 || err == nil {
		t.Errorf("after the revocation the origin read %q, and %v", got, err)
	}
	err := <-ended
	if up, _ := f.Meter.Bytes(); !errors.Is(err, errRevoked) || up != bulk {
		t.Errorf("it ended with %v after %d bytes", err, up)
	}
}

func TestOnceCoversAConnectionOnlyIfThatIsToTheHost(t *testing.T) {
	other, _ := allowlist.ParseTarget("b.test", 443)
	for _, pinned := range []bool{true, false} {
		g := newGate(allowlist.Spec{Mode: allowlist.Allowlist, Prompt: true})
		c := &Client{gate: g}
		if pinned {
			c.Begin(target)
			c.HandOver()
		}
		g.Board.AnswerOnce(approval.About(target), true)
		if err := c.BeginRequest(target).Admit(stays); err != nil {
			t.Fatal(err)
		}
		if next := c.BeginRequest(target).Verdict(); (next == allowlist.Allow) != pinned {
			t.Errorf("pinned is %v, and the next request gets %v", pinned, next)
		}
		if c.BeginRequest(other).Verdict() != allowlist.Ask || (&Client{gate: g}).Begin(target).Verdict() != allowlist.Ask {
			t.Error("the answer covers another host, or another connection")
		}
	}
}

func TestHandOverLosesNothingThatHasLeft(t *testing.T) {
	for _, early := range []int64{0, 5} {
		var recorded int64
		g := New(func(r record.Record) { recorded += r.BytesUp }, false)
		g.SetPolicy(allowlist.Compile(allowlist.Spec{Mode: allowlist.Open}))
		c := &Client{gate: g}
		f := c.Begin(target)
		if err := errors.Join(f.Admit(nil), f.Meter.payForName("a.test:443"), f.Meter.Pass(splice.Up, int(early))); err != nil {
			t.Fatal(err)
		}
		c.HandOver()
		if usage := g.TakeUsage(); recorded != early || !slices.Equal(usage, []record.Usage{{Host: "a.test", Up: early, Names: 10}}) {
			t.Errorf("of %d bytes %d are recorded, and the usage is %+v", early, recorded, usage)
		}
	}
}

func TestClaimedNameDoesNotHideAListedAddress(t *testing.T) {
	const listed = "192.0.2.7"
	rule, _ := allowlist.ParseAddressRule(listed + ":443")
	to, _ := allowlist.ParseTarget(listed, 443)
	for _, end := range []error{nil, errRevoked} {
		var last record.Record
		g := New(func(r record.Record) { last = r }, false)
		g.SetPolicy(allowlist.Compile(allowlist.Spec{Mode: allowlist.Allowlist, AllowAddresses: []allowlist.AddressRule{rule}}))
		f := (&Client{gate: g}).Begin(to)
		claim := f.UpdateFacts(func(facts *Facts) { facts.Label = target.Host })
		if err := errors.Join(claim, f.Admit(nil), f.Meter.payForName(to.String()), f.Meter.Pass(splice.Up, 5)); err != nil {
			t.Fatal(err)
		}
		f.End(end)
		usage := g.TakeUsage()
		if record.Recipient(last) != listed || slices.ContainsFunc(usage, func(u record.Usage) bool { return u.Names > 0 && u.Host != listed }) {
			t.Errorf("after %v the record is %+v, and the usage %+v", end, last, usage)
		}
	}
}

func TestNothingGoesUpOnceAFlowHasItsRecord(t *testing.T) {
	f := (&Client{gate: newGate(allowlist.Spec{Mode: allowlist.Open})}).BeginRequest(target)
	if err := f.Admit(nil); err != nil {
		t.Fatal(err)
	}
	f.End(nil)
	if up, down := f.Meter.Pass(splice.Up, 1), f.Meter.Pass(splice.Down, 1); up == nil || down != nil {
		t.Errorf("a byte up gets %v, and one down, as an idle connection reads it, %v", up, down)
	}
}
