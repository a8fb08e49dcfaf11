package store

import (
	"errors"
	"os"
	"slices"

	"sallyport/api"
	"sallyport/internal/record"
)

// owed is what the log has failed to write, and writes before anything else. If the
// launcher ends first, the next finds the sources behind their sidecars, and so makes a gap.
type owed struct {
	gaps    map[string]record.Record // by sandbox
	sources map[string]source        // by instance
	firstID int64                    // if it is not 0, the ids must jump to it
}

// add takes what could not be written.
func (o *owed) add(q queued) {
	for _, r := range slices.Concat(q.Records, q.notes) {
		o.gaps[q.SandboxID] = record.LogFailed.Add(o.gaps[q.SandboxID], r)
	}
	if s := q.source; s != nil {
		s.staleNotes = s.staleNotes || o.sources[q.Instance].staleNotes
		o.sources[q.Instance] = *s
	}
}

func (o *owed) write(w *writer) {
	if o.firstID > 0 { // AUTOINCREMENT remembers a row that is gone
		w.addRecord(o.firstID-1, "", record.Record{})
		w.exec("DELETE FROM records WHERE id = ?", o.firstID-1)
	}
	for id, gap := range o.gaps {
		w.addRecord(0, id, gap)
	}
	for instance, s := range o.sources {
		w.putSource(instance, s)
	}
}

func (o *owed) clear() {
	clear(o.gaps)
	clear(o.sources)
	o.firstID = 0
}

// Gaps says where the records that f selects may be incomplete: there is no gap if they
// are all there. Call it after reading them. It cannot know what a running sidecar still holds.
func (l *Log) Gaps(f Filter) ([]record.Record, error) {
	unstored := l.UnstoredGaps(f.SandboxID)
	// A gap may hide records of any host, verdict and kind.
	f.Host, f.Verdict, f.Kinds, f.OldestFirst, f.Limit = "", "", []record.Kind{record.Gap}, false, api.MaxRecords
	stored, err := l.Records(f)
	return append(stored, unstored...), err
}

// UnstoredGaps waits for what is queued, and returns the gaps that still cannot be written,
// of one sandbox or, with no id, of all.
func (l *Log) UnstoredGaps(sandboxID string) []record.Record {
	result := make(chan []record.Record, 1)
	l.Append(Entry{}, func(err error) {
		var gaps []record.Record
		if !errors.Is(err, os.ErrClosed) { // else this is not the writer
			for id, gap := range l.owed.gaps {
				if gap.SandboxID, gap.Time = id, gap.Time.UTC(); sandboxID == "" || sandboxID == id {
					gaps = append(gaps, gap)
				}
			}
		}
		result <- gaps
	})
	return <-result
}
