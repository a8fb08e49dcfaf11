package approval

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"sallyport/internal/allowlist"
)

const (
	hold = time.Minute
	// held is what a test sees of a connection that has no outcome yet.
	held Outcome = 255
)

// desk is a board on virtual time, whose policy asks about all but what decide has named.
type desk struct {
	*testing.T
	*Board
	decided sync.Map
}

func atDesk(t *testing.T, test func(*desk)) {
	synctest.Test(t, func(t *testing.T) {
		d := &desk{T: t}
		d.Board = NewBoard(func(target Subject) allowlist.Verdict {
			if v, ok := d.decided.Load(target); ok {
				return v.(allowlist.Verdict)
			}
			return allowlist.Ask
		})
		d.SetHold(hold)
		test(d)
	})
}

func target(t testing.TB, s string) Subject {
	t.Helper()
	parsed, err := allowlist.ParseTarget(s, 443)
	if err != nil {
		t.Fatal(err)
	}
	return About(parsed)
}

type connection struct {
	outcome atomic.Uint32
	gone    atomic.Bool
	cancel  context.CancelFunc
}

func (d *desk) connect(to string) *connection {
	ctx, cancel := context.WithCancel(d.Context())
	c, t := &connection{cancel: cancel}, target(d, to)
	c.outcome.Store(uint32(held))
	go func() {
		c.outcome.Store(uint32(d.Await(ctx, Question{Subject: t, Protocol: "tls"}, c.gone.Load).Outcome))
	}()
	synctest.Wait()
	return c
}

func (d *desk) want(want Outcome, connections ...*connection) {
	d.Helper()
	synctest.Wait()
	for i, c := range connections {
		if got := Outcome(c.outcome.Load()); got != want {
			d.Fatalf("connection %d has outcome %d, want %d", i, got, want)
		}
	}
}

// wantPrompts compares the prompts with "target waiting/attempts".
func (d *desk) wantPrompts(want ...string) {
	d.Helper()
	synctest.Wait()
	var got []string
	for _, p := range d.Pending() {
		got = append(got, fmt.Sprintf("%s %d/%d", p.Subject, p.Waiting, p.Attempts))
	}
	if !slices.Equal(got, want) {
		d.Fatalf("the prompts are %q, want %q", got, want)
	}
}

func (d *desk) holding() int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.held
}

func (d *desk) asks(about string) bool {
	t := target(d, about)
	return slices.ContainsFunc(d.Pending(), func(p Prompt) bool { return p.Subject == t })
}

func TestConnectionsToOneTargetShareAPrompt(t *testing.T) {
	atDesk(t, func(d *desk) {
		var same []*connection
		for range 20 {
			same = append(same, d.connect("a.test"))
		}
		otherPort, otherHost := d.connect("a.test:22"), d.connect("b.test")
		d.wantPrompts("a.test:443 20/20", "a.test:22 1/1", "b.test:443 1/1")

		d.AnswerOnce(target(d, "a.test"), true)
		d.want(AllowedOnce, same...)
		d.want(held, otherPort, otherHost, d.connect("a.test"))
	})
}

func TestOnceWithNothingHeldServesOnlyTheNextConnection(t *testing.T) {
	for allow, outcome := range map[bool]Outcome{true: AllowedOnce, false: DeniedOnce} {
		atDesk(t, func(d *desk) {
			first := d.connect("a.test")
			time.Sleep(hold)
			d.want(TimedOut, first)
			d.AnswerOnce(target(d, "a.test"), allow)
			d.wantPrompts()
			d.want(held, d.connect("a.test:22"))
			d.want(outcome, d.connect("a.test"))
			d.want(held, d.connect("a.test"))
		})
	}
}

func TestOnceIsNotSpentOnAClientThatHasLeft(t *testing.T) {
	atDesk(t, func(d *desk) {
		c := d.connect("a.test")
		c.gone.Store(true)
		d.AnswerOnce(target(d, "a.test"), true)
		d.want(Abandoned, c)
		d.want(AllowedOnce, d.connect("a.test"))
	})
}

func TestUnusedOnceEnds(t *testing.T) {
	ends := map[string]func(*desk, Subject){
		"with time": func(*desk, Subject) { time.Sleep(idleLifetime) },
		"with a denial, even one that is lifted": func(d *desk, a Subject) {
			d.decided.Store(a, allowlist.Deny)
			d.Review()
			d.decided.Delete(a)
		},
	}
	for name, end := range ends {
		t.Run(name, func(t *testing.T) {
			atDesk(t, func(d *desk) {
				d.AnswerOnce(target(d, "a.test"), true)
				end(d, target(d, "a.test"))
				d.want(held, d.connect("a.test"))
			})
		})
	}
}

func TestPolicyOutranksOnce(t *testing.T) {
	atDesk(t, func(d *desk) {
		d.AnswerOnce(target(d, "a.test"), true)
		d.decided.Store(target(d, "a.test"), allowlist.Deny)
		d.want(Decided, d.connect("a.test"))
		d.wantPrompts()
	})
}

func TestReviewClosesWhatThePolicyNowDecides(t *testing.T) {
	atDesk(t, func(d *desk) {
		a, b, c := d.connect("a.test"), d.connect("b.test"), d.connect("c.test")
		d.decided.Store(target(d, "a.test"), allowlist.Allow)
		d.decided.Store(target(d, "b.test"), allowlist.Deny)
		d.Review()
		d.want(Decided, a, b)
		d.want(held, c)
		d.wantPrompts("c.test:443 1/1")
	})
}

func TestEachConnectionIsHeldForItsOwnTime(t *testing.T) {
	atDesk(t, func(d *desk) {
		start, first := time.Now(), d.connect("a.test")
		time.Sleep(hold - time.Second)
		second := d.connect("a.test")
		d.want(held, first, second)
		if got := d.Pending()[0].Deadline; !got.Equal(start.Add(hold)) {
			t.Errorf("the deadline is %v, want the first connection's", got)
		}
		time.Sleep(time.Second)
		d.want(TimedOut, first)
		d.want(held, second)
	})
}

func TestPromptSaysWhetherItsProgramLeft(t *testing.T) {
	atDesk(t, func(d *desk) {
		after := func(wait time.Duration, want bool) {
			d.Helper()
			time.Sleep(wait)
			if synctest.Wait(); d.Pending()[0].Left != want {
				d.Errorf("got %+v, want left: %v", d.Pending()[0], want)
			}
		}
		first, second := d.connect("a.test"), d.connect("a.test")
		first.gone.Store(true)
		after(goneInterval, false)
		second.gone.Store(true)
		after(goneInterval, true)
		d.connect("a.test")
		after(0, false)
		after(hold, false) // it was refused, and did not leave
	})
}

func TestPromptOutlivesItsConnectionsUntilNothingAsks(t *testing.T) {
	atDesk(t, func(d *desk) {
		left, cancelled := d.connect("a.test"), d.connect("a.test")
		left.gone.Store(true)
		cancelled.cancel()
		time.Sleep(goneInterval)
		d.want(Abandoned, left, cancelled)
		d.wantPrompts("a.test:443 0/2")

		d.SetHold(0)
		time.Sleep(idleLifetime - time.Second)
		d.want(Unattended, d.connect("a.test"))
		time.Sleep(idleLifetime - time.Second)
		d.wantPrompts("a.test:443 0/3")
		time.Sleep(time.Second)
		d.wantPrompts()
	})
}

func TestEveryChangeIsAnnounced(t *testing.T) {
	atDesk(t, func(d *desk) {
		var c *connection
		for i, change := range []func(){
			func() { c = d.connect("a.test") },
			func() { c.cancel() },
			func() { d.AnswerOnce(target(d, "a.test"), false) },
		} {
			change()
			synctest.Wait()
			select {
			case <-d.Changed():
			default:
				t.Errorf("change %d was not announced", i)
			}
		}
	})
}

func TestHeldConnectionsAreCapped(t *testing.T) {
	atDesk(t, func(d *desk) {
		for i := range maxHeld / maxHeldEach {
			name := fmt.Sprintf("loop%d.test", i)
			for range maxHeldEach {
				d.want(held, d.connect(name))
			}
			d.want(Crowded, d.connect(name))
		}
		d.want(held, d.connect("real.test"))
		d.want(Crowded, d.connect("real.test"))

		d.AnswerOnce(target(d, "loop0.test"), false)
		d.want(held, d.connect("real.test"))
	})
}

func TestFloodNeitherGrowsNorBuriesARealPrompt(t *testing.T) {
	floods := map[string]int{"n%d.flood.test": maxPerDomain + 2, "flood%d.test": MaxPrompts, "flood.test:%d": maxPerDomain + 2}
	for pattern, most := range floods {
		t.Run(pattern, func(t *testing.T) {
			atDesk(t, func(d *desk) {
				var n int
				flood := func(count int) {
					for range count {
						n++
						d.connect(fmt.Sprintf(pattern, n))
					}
				}
				before := d.connect("before.test")
				flood(1000)
				during, retry := d.connect("during.test"), d.connect("during.test")
				flood(2000)

				d.want(held, before, during, retry)
				if !d.asks("before.test") || !d.asks("during.test") {
					t.Error("a real prompt is gone")
				}
				if prompts, holding := len(d.Pending()), d.holding(); prompts > most || holding != prompts+1 {
					t.Errorf("there are %d prompts and %d held connections; want at most %d prompts", prompts, holding, most)
				}
				time.Sleep(hold + idleLifetime)
				d.wantPrompts()
				if holding := d.holding(); holding != 0 {
					t.Errorf("%d connections still count as held", holding)
				}
			})
		})
	}
}

func TestEvictedConnectionIsRefused(t *testing.T) {
	atDesk(t, func(d *desk) {
		var all []*connection
		for i := range MaxPrompts + 1 {
			all = append(all, d.connect(fmt.Sprintf("flood%d.test", i)))
		}
		d.want(Crowded, all[MaxPrompts/2])
		d.want(held, slices.Delete(all, MaxPrompts/2, MaxPrompts/2+1)...)
	})
}
