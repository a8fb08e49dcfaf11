package store

import (
	"time"

	"sallyport/internal/allowlist"
)

const (
	// trimStep is how many records one transaction deletes, so that writers never wait long.
	trimStep = 2000
	// keptNames is how many of an instance's bindings a new sidecar gets.
	keptNames = 2 * allowlist.MaxBindings
	// usageShare is the part of a full log, as a divisor, that bytes by host may take.
	usageShare = 4
)

// Trim deletes the oldest records while they are older than maxAge or the log
// holds more than maxSize bytes. The file keeps its size, and the space is reused.
// Bindings have a bound of their own and do not count, so that a sandbox cannot
// empty the log by looking names up.
func (l *Log) Trim(maxAge time.Duration, maxSize int64, now time.Time) error {
	return l.explain(l.trim(maxAge, maxSize, now))
}

func (l *Log) trim(maxAge time.Duration, maxSize int64, now time.Time) error {
	t := trimmer{Log: l}
	t.delete("DELETE FROM usage WHERE time < ?", now.Add(-min(maxAge, UsageKept)).Unix())
	t.delete(`DELETE FROM names WHERE rowid IN (
		SELECT id FROM (
			SELECT rowid AS id, row_number() OVER (PARTITION BY instance ORDER BY rowid DESC) AS age FROM names
			WHERE instance IN (SELECT instance FROM names GROUP BY instance HAVING count(*) > ?1)
		) WHERE age > ?1)`, keptNames)
	if t.used() > maxSize {
		if size, share := t.sizeOf("usage"), maxSize/usageShare; size > share {
			t.delete(`DELETE FROM usage WHERE time <= (
				SELECT time FROM usage ORDER BY time LIMIT 1 OFFSET (SELECT cast(count(*) * ? AS INTEGER) FROM usage))`,
				1-float64(share)/float64(size))
		}
		maxSize += t.sizeOf("names") + t.sizeOf("names_by_instance")
	}
	for t.delete("DELETE FROM records WHERE id IN (SELECT id FROM records ORDER BY id LIMIT ?) AND (time < ? OR ?)",
		trimStep, now.Add(-maxAge).UnixMilli(), t.used() > maxSize) {
	}
	return t.err
}

// trimmer runs statements until one fails.
type trimmer struct {
	*Log
	err error
}

// delete reports whether the statement deleted anything.
func (t *trimmer) delete(statement string, args ...any) bool {
	if t.err != nil {
		return false
	}
	result, err := t.db.Exec(statement, args...)
	if err != nil {
		t.err = err
		return false
	}
	deleted, _ := result.RowsAffected() // SQLite always knows
	return deleted > 0
}

func (t *trimmer) used() int64 {
	return t.number("SELECT (page_count - freelist_count) * page_size FROM pragma_page_count, pragma_freelist_count, pragma_page_size")
}

// sizeOf reads every page of a table or an index.
func (t *trimmer) sizeOf(name string) int64 {
	return t.number("SELECT pgsize FROM dbstat WHERE name = ? AND aggregate = TRUE", name)
}

func (t *trimmer) number(query string, args ...any) (n int64) {
	if t.err == nil {
		t.err = t.db.QueryRow(query, args...).Scan(&n)
	}
	return n
}
