package store

import (
	"maps"

	"sallyport/internal/record"
)

// Totals count what has been given to the log since it was opened.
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

// Totals returns the counts so far.
func (l *Log) Totals() Totals {
	l.mu.Lock()
	defer l.mu.Unlock()
	totals := l.totals
	totals.Records = maps.Clone(totals.Records)
	return totals
}

func (l *Log) count(e Entry, lost bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, r := range e.Records {
		l.totals.Records[RecordClass{r.Kind, r.Verdict}] += max(r.Count, 1)
	}
	for _, u := range e.Usage {
		l.totals.BytesUp += u.Up
		l.totals.BytesDown += u.Down
	}
	if lost {
		l.totals.Lost += int64(len(e.Records))
	}
}
