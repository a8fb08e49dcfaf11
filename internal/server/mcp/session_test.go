package mcp

import (
	"testing"
	"testing/synctest"
	"time"

	"sallyport/internal/mcptools"
)

type idleSandbox struct{ Sandbox }

func (idleSandbox) Idle() bool { return true }

func TestSilenceCostsASessionItsSandboxOnlyAfterAWhile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		own, named := newSession(nil, "", new(mcptools.Calls)), newSession(nil, "work", new(mcptools.Calls))
		want := func(when string, ownSpare, namedSpare bool) {
			if a, b := own.isSpare(own.activity()), named.isSpare(named.activity()); a != ownSpare || b != namedSpare {
				t.Errorf("%s: the session with a sandbox of its own is spare (%v), and the one with a name (%v)", when, a, b)
			}
		}
		time.Sleep(time.Hour)
		want("during a request", false, false)
		for _, s := range []*session{own, named} {
			s.sandbox.Store(new(Sandbox(idleSandbox{})))
			s.end(false)
		}
		time.Sleep(quietEnough - time.Second)
		want("soon after it", false, true)
		time.Sleep(time.Second)
		want("later", true, true)
		hangUp := own.begin(true)
		named.begin(true)
		time.Sleep(time.Hour)
		want("while their hosts listen", false, false)
		hangUp()
		want("just after a stream has broken", false, false)
		time.Sleep(reconnectTime)
		want("when it has not come back", true, false)
		own.begin(false)()
		time.Sleep(quietEnough - time.Second)
		want("when its host goes on without a stream", false, false)
	})
}
