package sandbox

import (
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"sallyport/internal/approval"
	"sallyport/internal/control"
	"sallyport/internal/record"
	"sallyport/internal/secret"
	"sallyport/internal/store"
	"sallyport/internal/text"
)

const (
	// maxCount is more than a sidecar has to report at once, and too little to overflow a sum.
	maxCount = 1 << 40
	// maxPast is longer than any connection lasts.
	maxPast = 10 * 365 * 24 * time.Hour
)

// logTrouble keeps a full disk from filling the daemon's own messages.
var logTrouble = rate.Sometimes{Interval: time.Minute}

// receiver takes the reports of one session with a sidecar.
type receiver struct {
	box      *box
	storing  atomic.Bool
	closing  sync.Once
	recalled atomic.Pointer[secret.Parcel]
}

func (b *box) newReceiver() *receiver { return &receiver{box: b} }

func (r *receiver) id() string { return *r.box.name.Load() }

func (r *receiver) receive(from *control.Sidecar, report control.Report) {
	b := r.box
	if !withinBounds(report) || report.Batch != nil && r.storing.Swap(true) {
		slog.Warn("a sidecar broke the protocol", "sandbox", r.id())
		from.Close()
		return
	}
	if report.Values != nil {
		r.recalled.Store(&report.Values)
	}
	if report.Batch != nil {
		r.store(from, report.Batch)
	}
	if report.Prompts == nil && report.Open == nil && !report.LinkLost {
		return
	}
	var raised []record.Record
	b.fleet.update(func() {
		if from != b.current {
			return
		}
		if report.Prompts != nil {
			raised = b.setPromptsLocked(*report.Prompts)
		}
		if report.Open != nil {
			b.open = r.vet(*report.Open)
			b.openRev++
		}
		b.linkLost = b.linkLost || report.LinkLost
	})
	if len(raised) > 0 {
		b.fleet.log(store.Entry{SandboxID: r.id(), Records: raised}, func() {})
	}
	if report.LinkLost {
		// Usually the sandbox has stopped, and its last records are still to be
		// collected. If it has not, the supervisor replaces the sidecar.
		r.closing.Do(func() { time.AfterFunc(finishTimeout, from.Close) })
	}
}

func withinBounds(r control.Report) bool {
	return (r.Prompts == nil || len(*r.Prompts) <= approval.MaxPrompts) && (r.Open == nil || len(*r.Open) <= control.MaxOpen) &&
		(r.Batch == nil || max(len(r.Batch.Records), len(r.Batch.Names), len(r.Batch.Usage)) <= control.MaxBatch)
}

func (r *receiver) store(from *control.Sidecar, batch *control.Batch) {
	for i, u := range batch.Usage {
		batch.Usage[i] = record.Usage{Host: text.Clip(u.Host, 256), Up: plausibleCount(u.Up), Down: plausibleCount(u.Down)}
	}
	if len(batch.Usage) > 0 { // refusals do not count: a browser causes them all day
		r.box.fleet.Use(r.id(), r.box.instance)()
	}
	entry := store.Entry{SandboxID: r.id(), Instance: r.box.instance, Records: r.vet(batch.Records), Names: batch.Names, Usage: batch.Usage}
	r.box.fleet.log(entry, func() {
		r.storing.Store(false)
		go from.Stored()
	})
}

// vet keeps a sidecar to reporting its own sandbox's traffic.
func (r *receiver) vet(records []record.Record) []record.Record {
	records = slices.DeleteFunc(records, func(rec record.Record) bool {
		return !rec.Kind.IsTraffic() && rec.Kind != record.Gap || rec.Verdict != record.Allow && rec.Verdict != record.Deny
	})
	for i, rec := range records {
		rec.ID, rec.SandboxID, rec.By = 0, r.id(), ""
		rec.Time, rec.Count = plausibleTime(rec.Time, 0), plausibleCount(rec.Count)
		records[i] = rec.Bounded()
	}
	return records
}

func plausibleCount(n int64) int64 { return min(max(n, 0), maxCount) }

// plausibleTime returns t, or else the present if t is more than ahead after it or
// absurdly old. A record from the future would never be trimmed, and a time that
// cannot be encoded would fail every reply that holds it.
func plausibleTime(t time.Time, ahead time.Duration) time.Time {
	if now := time.Now(); t.After(now.Add(ahead)) || t.Before(now.Add(-maxPast)) {
		t = now
	}
	return t.UTC()
}

// Totals count what has been logged since the launcher started.
type Totals struct {
	Records            map[RecordClass]int64
	BytesUp, BytesDown int64
	Lost               int64 // records that could not be stored
}

// RecordClass is what Totals counts records by.
type RecordClass struct {
	Kind    record.Kind
	Verdict string
}

// log stores e and then calls done, which must not block. If the log cannot be
// written the entry is lost, and the sandbox carries on under its policy.
func (f *Fleet) log(e store.Entry, done func()) {
	f.Log.Append(e, func(err error) {
		if err != nil {
			logTrouble.Do(func() { slog.Error("records are being lost", "error", err) })
		}
		f.update(func() {
			f.logRev++
			f.totals.add(e, err != nil)
		})
		done()
	})
}

// logEvent records something that the launcher did, and waits until it shows in the log.
func (f *Fleet) logEvent(sandboxID string, r record.Record) {
	r.Time = time.Now()
	stored := make(chan struct{})
	f.log(store.Entry{SandboxID: sandboxID, Records: []record.Record{r}}, func() { close(stored) })
	<-stored
}

func (t *Totals) add(e store.Entry, lost bool) {
	if t.Records == nil {
		t.Records = map[RecordClass]int64{}
	}
	for _, r := range e.Records {
		t.Records[RecordClass{r.Kind, r.Verdict}] += max(r.Count, 1)
	}
	for _, u := range e.Usage {
		t.BytesUp, t.BytesDown = t.BytesUp+u.Up, t.BytesDown+u.Down
	}
	if lost {
		t.Lost += int64(len(e.Records))
	}
}
