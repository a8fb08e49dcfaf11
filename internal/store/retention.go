package store

import (
	"context"
	"database/sql"
	"time"

	"sallyport/internal/allowlist"
	"sallyport/internal/record"
)

const (
	// trimStep is how many records one transaction deletes, so that writers never wait long.
	trimStep = 2000
	// keptNames is how many of an instance's bindings a new sidecar gets.
	keptNames = 2 * allowlist.MaxBindings
	// usageShare is the part of a full log, as a divisor, that bytes by host may take.
	usageShare = 4
	// keptTrimmed is how long a gap outlasts the last record of a sandbox that is gone.
	keptTrimmed = time.Hour
)

// Trim deletes the oldest records while they are older than maxAge or the log
// holds more than maxSize bytes. The file keeps its size, and the space is reused.
// Only what the first format counted counts, so that no migration costs a record, and a sandbox
// cannot empty the log by looking names up. Bindings, notes, summaries and lives have bounds of their own.
// It also writes the gaps that a full disk held up.
// If ctx ends, it leaves the remaining records for the next call.
func (l *Log) Trim(ctx context.Context, maxAge time.Duration, maxSize int64, now time.Time) error {
	defer l.UnstoredGaps("")
	l.upkeep.Lock()
	defer l.upkeep.Unlock()
	l.room.isFull = false
	return l.explain(l.trim(ctx, maxAge, maxSize, now))
}

func (l *Log) trim(ctx context.Context, maxAge time.Duration, maxSize int64, now time.Time) error {
	t := trimmer{Log: l}
	t.delete("DELETE FROM usage WHERE time < ?", now.Add(-min(maxAge, UsageKept)).Unix())
	t.delete(`DELETE FROM names WHERE rowid IN (
		SELECT id FROM (
			SELECT rowid AS id, row_number() OVER (PARTITION BY instance ORDER BY rowid DESC) AS age FROM names
			WHERE instance IN (SELECT instance FROM names GROUP BY instance HAVING count(*) > ?1)
		) WHERE age > ?1)`, keptNames)
	var uncounted int64 // stays 0 if the log is small with it too, since measuring takes long
	if t.used() > maxSize {
		uncounted = t.number(uncountedSQL)
	}
	isFull := func() bool { return uncounted > 0 && t.used()-uncounted > maxSize }
	if isFull() {
		if size, share := t.sizeOf("usage"), maxSize/usageShare; size > share {
			t.delete(`DELETE FROM usage WHERE time <= (
				SELECT time FROM usage ORDER BY time LIMIT 1 OFFSET (SELECT cast(count(*) * ? AS INTEGER) FROM usage))`,
				1-float64(share)/float64(size))
		}
	}
	for again := true; again; {
		again = false
		for ctx.Err() == nil && t.trimRecords(now.Add(-maxAge), isFull()) {
			l.UnstoredGaps("") // gives the writer its turn
			again = uncounted > 0
		}
		if again { // summaries have gone with their records
			uncounted = t.number(uncountedSQL)
		}
	}
	var livesSize int64
	if uncounted > 0 {
		livesSize = maxSize / livesShare
	}
	t.trimLives(now.Add(-maxAge), livesSize)
	// A trimmed gap stays while somebody may read the records that it stands before.
	t.delete(`DELETE FROM records WHERE id < coalesce((SELECT min(id) FROM records WHERE NOT `+isTrimmedSQL+`), 1 << 62)
		AND `+endSQL+` < ? AND sandbox_id NOT IN (SELECT sandbox_id FROM sources)
		AND NOT EXISTS (SELECT 1 FROM records AS later WHERE later.sandbox_id = records.sandbox_id AND later.id > records.id)`,
		now.Add(-keptTrimmed).UnixMilli())
	return t.err
}

// These give sizes in bytes. The table dbstat reads every page of what it is asked about.
const (
	usedSQL      = "SELECT (page_count - freelist_count) * page_size FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
	sizeSQL      = "SELECT sum(pgsize) FROM (SELECT name AS part FROM sqlite_schema UNION SELECT 'sqlite_schema') CROSS JOIN dbstat WHERE name = part AND aggregate = TRUE AND part "
	uncountedSQL = sizeSQL + "NOT IN ('records', 'records_by_sandbox', 'records_by_verdict', 'usage')"
	summariesSQL = sizeSQL + "IN ('summaries', 'summaries_unnamed', 'busy_minutes')"
)

// isTrimmedSQL selects the gaps that stand for trimmed records.
const isTrimmedSQL = "(kind = 'gap' AND CAST(document AS TEXT) ->> 'reason' = '" + string(record.Trimmed) + "')"

// trimRecords deletes some of the oldest records, if they are from before cutoff or the log
// is full, and reports whether it did. The last of each sandbox becomes a gap for all that
// the sandbox has lost so. Whoever reads from an id thus finds that gap only if they miss something.
func (t *trimmer) trimRecords(cutoff time.Time, full bool) (trimmed bool) {
	if t.err != nil {
		return false
	}
	t.err = transact(t.db, func(tx *sql.Tx) error {
		oldest, err := collect(tx, scanRecord, `SELECT id, document FROM (
			SELECT * FROM records WHERE NOT `+isTrimmedSQL+` ORDER BY id LIMIT ?) WHERE time < ? OR ? ORDER BY id`,
			trimStep, cutoff.UnixMilli(), full)
		if err != nil {
			return err
		}
		bySandbox := map[string][]record.Record{}
		for _, r := range oldest {
			bySandbox[r.SandboxID] = append(bySandbox[r.SandboxID], r)
		}
		w := newWriter(tx)
		w.unsummarize(oldest)
		for id, records := range bySandbox {
			w.replaceWithGap(id, records)
		}
		trimmed = len(oldest) > 0
		return w.err
	})
	return trimmed && t.err == nil
}

// replaceWithGap takes a sandbox's oldest records, in order.
func (w *writer) replaceWithGap(sandboxID string, records []record.Record) {
	last := records[len(records)-1].ID
	earlier := w.read("SELECT id, document FROM records WHERE sandbox_id = ? AND id < ? AND "+isTrimmedSQL, sandboxID, last)
	var gap record.Record
	for _, r := range append(earlier, records...) {
		gap = record.Trimmed.Add(gap, r)
		w.exec("DELETE FROM records WHERE id = ?", r.ID)
	}
	w.addRecord(last, sandboxID, gap)
}

// trimmer runs statements until one fails.
type trimmer struct {
	*Log
	err error
}

func (t *trimmer) delete(statement string, args ...any) {
	if t.err == nil {
		_, t.err = t.db.Exec(statement, args...)
	}
}

func (t *trimmer) used() int64 { return t.number(usedSQL) }

func (t *trimmer) sizeOf(name string) int64 { return t.number(sizeSQL+"= ?", name) }

func (t *trimmer) number(query string, args ...any) (n int64) {
	if t.err == nil {
		t.err = t.db.QueryRow(query, args...).Scan(&n)
	}
	return n
}
