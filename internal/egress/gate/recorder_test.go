package gate

import (
	"testing"
	"testing/synctest"
	"time"

	"sallyport/internal/record"
)

func TestFloodOfRefusalsHidesNoBytesThatWereSent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var last record.Record
		g := New(func(r record.Record) { last = r }, false)
		for range refusalBurst {
			g.Record(record.Record{Kind: record.Lookup, Verdict: record.Deny, Reason: "not_listed"})
		}
		g.Record(record.Record{Kind: record.Connection, Host: "a.test", Verdict: record.Deny, Reason: "revoked", BytesUp: 5})
		if last.Host != "a.test" || last.BytesUp != 5 {
			t.Errorf("the last record is %+v", last)
		}
	})
}

func TestFloodOfRefusalsIsSummed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		records := make(chan record.Record, 3*refusalBurst)
		g := New(func(r record.Record) { records <- r }, false)
		for range 2 * refusalBurst {
			g.Record(record.Record{Kind: record.Lookup, Verdict: record.Deny, Reason: "not_listed"})
		}
		g.Record(record.Record{Verdict: record.Allow})
		time.Sleep(2 * time.Second)
		for range refusalBurst {
			<-records
		}
		if allowed, sum := <-records, <-records; allowed.Verdict != record.Allow || sum.Count != refusalBurst || len(records) > 0 {
			t.Errorf("after the burst came %+v, %+v and %d more", allowed, sum, len(records))
		}
	})
}
