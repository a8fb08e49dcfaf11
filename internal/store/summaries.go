package store

import (
	"database/sql"
	"errors"
	"time"

	"sallyport/internal/record"
)

// The table summaries lets a view skip the records. A row sums those that have the same kind,
// verdict, host and port and began in one bucket of time, for one sandbox or, under the id "",
// for all. It holds nothing that the records do not.
//
// Records up to the id in the table summarized are in it, except for gaps, which a period selects by
// their end. The later ones are the tail, which every view reads one by one. So a view is exact however far
// behind the summaries are, as after a migration, on a full disk or at their limit.
const (
	// maxTail is how many records the writer lets gather, since they cost less to sum together.
	maxTail = 1024
	// summaryStep is how many records one transaction sums, so that new ones never wait long.
	summaryStep = 4096
	// maxBucketRows bounds what a flood of names costs. In a bucket with this many rows, a further
	// name that moved no bytes is summed under unnamedPort. Bytes and flags are always summed under their host.
	maxBucketRows = 2000
	unnamedPort   = -1
	unnamedSQL    = "port = -1"
	// quietRecords is how many of a minute's records its summaries leave out. So few are quickly read, and would
	// hardly share rows. The table busy_minutes has the id of the next, from which on they are summed.
	quietRecords = 64

	minute = int64(time.Minute / time.Millisecond)
)

// widths are the sizes of bucket, in milliseconds. Each divides the next. They are part of the format.
var widths = []int64{minute, 15 * minute, 4 * 60 * minute, 4 * 24 * 60 * minute}

// What a row of records or notes holds and counts for.
const (
	fieldSQL   = "CAST(document AS TEXT) ->> "
	portSQL    = fieldSQL + "'port'"
	minuteSQL  = "max(time, 0) / 60000" // as in the index records_by_minute
	countSQL   = "max(coalesce(" + fieldSQL + "'count', 1), 1)"
	flaggedSQL = "coalesce(" + fieldSQL + "'flagged', 0)"
	upSQL      = fieldSQL + "'bytes_up'"
	downSQL    = fieldSQL + "'bytes_down'"
)

// quietSQL is a table of the records of some minutes, and lastQuietSQL the last id that a minute's summaries leave out.
const (
	quietSQL     = "(SELECT value AS wanted FROM json_each(:minutes)) CROSS JOIN records INDEXED BY records_by_minute ON " + minuteSQL + " = wanted"
	lastQuietSQL = "coalesce((SELECT first - 1 FROM busy_minutes WHERE minute = wanted), :through)"
)

// minutesOf numbers the minutes from one time until another.
func minutesOf(from, to int64) (minutes []int64) {
	for m := from / minute; m*minute < to; m++ {
		minutes = append(minutes, m)
	}
	return minutes
}

// summaryBounds are maxBucketRows and quietRecords, except in tests. Only adding records depends on them.
type summaryBounds struct{ maxRows, quiet int }

type bucket struct {
	width   int64
	sandbox string
	start   int64
}

type summaryKey struct {
	bucket
	host, kind, verdict string
	port                int
}

// args go with summaryKeySQL.
func (k summaryKey) args(more ...any) []any {
	return append([]any{k.width, k.sandbox, k.start, k.host, k.port, k.kind, k.verdict}, more...)
}

const summaryKeySQL = "width = ? AND sandbox_id = ? AND start = ? AND host = ? AND port = ? AND kind = ? AND verdict = ?"

// summary is a row's values. Absurd ones may overflow, which subtracting them undoes.
type summary struct {
	first, last                       int64 // its records have ids from first to last
	records, count, flagged, up, down int64
}

// summaryRoom keeps the summaries within a size, and seldom needs to measure them.
type summaryRoom struct {
	limit  int64
	left   int64 // at least
	isFull bool  // until the next Trim
}

// LimitSummaries keeps the summaries within size bytes. Records that do not fit stay in the tail.
func (l *Log) LimitSummaries(size int64) {
	l.upkeep.Lock()
	defer l.upkeep.Unlock()
	l.room = summaryRoom{limit: size}
}

// take runs add, and fails w if the summaries are then too large.
func (r *summaryRoom) take(w *writer, add func()) {
	var before, after, size int64
	w.scan([]any{&before}, usedSQL)
	add()
	w.scan([]any{&after}, usedSQL)
	if r.left -= after - before; r.left >= 0 || w.err != nil {
		return
	}
	if w.scan([]any{&size}, summariesSQL); w.err == nil {
		r.left, r.isFull = r.limit-size, size > r.limit
	}
	if r.isFull {
		w.err = errors.New("the summaries are at their limit")
	}
}

// summarize adds records to the summaries if enough have gathered, and reports whether it did.
// After a failure the records stay in the tail.
func (l *Log) summarize(atLeast int64) bool {
	if !l.upkeep.TryLock() { // Trim wakes the writer when it is done
		return false
	}
	defer l.upkeep.Unlock()
	var through, next int64
	err := l.db.QueryRow("SELECT through, coalesce((SELECT max(id) FROM records), 0) FROM summarized").Scan(&through, &next)
	if err != nil || next-through < atLeast || l.room.isFull {
		return false
	}
	return transact(l.db, func(tx *sql.Tx) error {
		w := newWriter(tx)
		w.scan([]any{&next}, "SELECT max(id) FROM (SELECT id FROM records WHERE id > ? ORDER BY id LIMIT ?)", through, summaryStep)
		l.room.take(w, func() { w.changeSummaries(+1, l.bounds, "id > ? AND id <= ?", through, next) })
		w.exec("UPDATE summarized SET through = ?", next)
		return w.err
	}) == nil
}

// unsummarize takes out of the summaries the records that are about to be deleted.
func (w *writer) unsummarize(records []record.Record) {
	ids := make([]int64, len(records))
	for i, r := range records {
		ids[i] = r.ID
	}
	w.changeSummaries(-1, summaryBounds{maxRows: 1}, "id IN (SELECT value FROM json_each(?)) AND id <= (SELECT through FROM summarized)", jsonList(ids))
}

// changeSummaries adds or, with a sign of -1, subtracts the records that condition selects.
func (w *writer) changeSummaries(sign int64, bounds summaryBounds, condition string, args ...any) {
	type item struct {
		summaryKey
		summary
	}
	var items []item
	if w.err == nil {
		items, w.err = collect(w.tx, func(rows *sql.Rows, i *item) error {
			return rows.Scan(&i.first, &i.start, &i.sandbox, &i.host, &i.kind, &i.verdict, &i.port, &i.count, &i.flagged, &i.up, &i.down)
		}, "SELECT id, max(time, 0), sandbox_id, host, kind, verdict, "+portSQL+", "+countSQL+", "+flaggedSQL+", "+upSQL+", "+downSQL+
			" FROM records WHERE kind != 'gap' AND "+condition+" ORDER BY id", args...)
	}
	c := summaryChange{
		writer: w, summaryBounds: bounds, busyFrom: map[int64]int64{},
		rows: map[summaryKey]*summary{}, sizes: map[bucket]int{}, wasEmpty: map[bucket]bool{},
	}
	for _, i := range items {
		for _, width := range widths {
			if width == minute && i.first < c.firstSummed(i.start/minute, sign) {
				continue
			}
			key := i.summaryKey
			key.bucket = bucket{width, "", i.start - i.start%width}
			c.apply(key, i.summary, sign)
			if key.sandbox = i.sandbox; key.sandbox != "" {
				c.apply(key, i.summary, sign)
			}
		}
	}
	for _, key := range c.changed {
		if s := c.rows[key]; s.records > 0 {
			w.exec("INSERT OR REPLACE INTO summaries VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
				key.args(s.first, s.last, s.records, s.count, s.flagged, s.up, s.down)...)
		} else if sign < 0 {
			w.exec("DELETE FROM summaries WHERE "+summaryKeySQL, key.args()...)
		}
	}
	for m, first := range c.busyFrom {
		if sign < 0 && first != never {
			w.exec("DELETE FROM busy_minutes WHERE minute = ? AND NOT EXISTS (SELECT 1 FROM summaries WHERE width = 60000 AND sandbox_id = '' AND start = ?)", m, m*minute)
		}
	}
}

// summaryChange reads and writes each row once, however many records it takes.
type summaryChange struct {
	*writer
	summaryBounds
	busyFrom map[int64]int64 // by minute
	rows     map[summaryKey]*summary
	changed  []summaryKey    // in a fixed order
	sizes    map[bucket]int  // how many rows each has, up to maxRows
	wasEmpty map[bucket]bool // these need no reading
}

// firstSummed returns the id from which on the records of a minute are in its summaries.
func (c *summaryChange) firstSummed(m, sign int64) int64 {
	first, known := c.busyFrom[m]
	if !known {
		if sign > 0 {
			c.exec("INSERT OR IGNORE INTO busy_minutes SELECT ?1, id FROM records INDEXED BY records_by_minute WHERE "+minuteSQL+
				" = ?1 AND kind != 'gap' ORDER BY id LIMIT 1 OFFSET ?2", m, c.quiet)
		}
		first = never
		c.scan([]any{&first}, "SELECT first FROM busy_minutes WHERE minute = ?", m)
		c.busyFrom[m] = first
	}
	return first
}

func (c *summaryChange) apply(key summaryKey, r summary, sign int64) {
	s := c.row(key)
	// A name may have got its row only after some of its records were summed without it.
	named := s.records > 0 && s.first <= r.first
	if !named && (sign < 0 || r.up == 0 && r.down == 0 && r.flagged == 0 && c.size(key.bucket) >= c.maxRows) {
		key.host, key.port = "", unnamedPort
		s = c.row(key)
	}
	if s.records == 0 {
		s.first = r.first
		c.sizes[key.bucket] = c.size(key.bucket) + 1
	}
	s.last, s.records = max(s.last, r.first), s.records+sign
	s.count, s.flagged, s.up, s.down = s.count+sign*r.count, s.flagged+sign*r.flagged, s.up+sign*r.up, s.down+sign*r.down
}

func (c *summaryChange) row(key summaryKey) *summary {
	s := c.rows[key]
	if s == nil {
		s = new(summary)
		if c.size(key.bucket); !c.wasEmpty[key.bucket] {
			c.scan([]any{&s.first, &s.last, &s.records, &s.count, &s.flagged, &s.up, &s.down},
				"SELECT first, last, records, count, flagged, up, down FROM summaries WHERE "+summaryKeySQL, key.args()...)
		}
		c.rows[key], c.changed = s, append(c.changed, key)
	}
	return s
}

func (c *summaryChange) size(b bucket) int {
	n, known := c.sizes[b]
	if !known {
		c.scan([]any{&n}, "SELECT count(*) FROM (SELECT 1 FROM summaries WHERE width = ? AND sandbox_id = ? AND start = ? LIMIT ?)",
			b.width, b.sandbox, b.start, c.maxRows)
		c.sizes[b], c.wasEmpty[b] = n, n == 0
	}
	return n
}
