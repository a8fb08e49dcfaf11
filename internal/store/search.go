package store

import (
	"cmp"
	"context"
	"database/sql"
	"slices"

	"sallyport/internal/record"
)

// Records returns the first Limit records that f selects.
func (l *Log) Records(f Filter) ([]record.Record, error) {
	s := search{found: []record.Record{}, low: min(f.After, never) + 1, high: cmp.Or(max(f.Before, 0), never) - 1}
	err := l.view(context.Background(), f, func(v *view) error {
		s.view = v
		s.run()
		return s.err
	})
	return s.found, err
}

// A search finds a page of records by way of the summaries. It always opens next the bucket that may
// hold the first id in the page's order, and ends when no bucket can improve the page.
type search struct {
	*view
	low, high int64 // the ids that could still get on the page
	found     []record.Record
	waiting   []lead
	err       error
}

// A lead is a bucket in which the filter may select records, with ids from first to last.
type lead struct {
	level              int // in widths
	start, first, last int64
}

func (s *search) run() {
	if s.Host == "" && len(s.Kinds) == 0 && s.Since.IsZero() && s.Until.IsZero() && (s.SandboxID == "" || s.Verdict == "") {
		s.read("records", "", 0, never) // an index has just these
		return
	}
	s.read("records", "", s.through+1, never)
	if s.hasKind(record.Gap) {
		s.read("records INDEXED BY records_gaps", " AND kind = 'gap'", 0, s.through)
	}
	if !slices.Equal(s.Kinds, []record.Kind{record.Gap}) && s.low <= s.through {
		s.open(len(widths)-1, 0, never)
	}
	for len(s.waiting) > 0 && s.err == nil {
		next := s.waiting[len(s.waiting)-1]
		s.waiting = s.waiting[:len(s.waiting)-1]
		s.follow(next)
	}
}

func (s *search) follow(l lead) {
	const inBucket = " AND kind != 'gap' AND max(time, 0) >= :start AND time < :end"
	end := l.start + widths[l.level]
	switch span := min(l.last, s.high) - max(l.first, s.low); {
	case span < 0:
	case l.level == 0:
		s.read("records INDEXED BY records_by_minute", " AND kind != 'gap' AND "+minuteSQL+" = :minute", l.first, l.last, sql.Named("minute", l.start/minute))
	case span < maxTail: // so few cost less to read than their summaries
		s.read("records", inBucket, l.first, l.last, sql.Named("start", l.start), sql.Named("end", end))
	default:
		if l.level == 1 {
			s.read(quietSQL, " AND kind != 'gap'", l.first, l.last, sql.Named("minutes", jsonList(minutesOf(l.start, end))))
		}
		s.open(l.level-1, l.start, end)
	}
}

// open adds the leads of one level between two times.
func (s *search) open(level int, start, end int64) {
	since, until := s.period()
	leads, err := collect(s.view, func(rows *sql.Rows, l *lead) error {
		l.level = level
		return rows.Scan(&l.start, &l.first, &l.last)
	}, `SELECT start, max(min(first), :low), min(max(last), :high) FROM summaries
		WHERE width = :width AND sandbox_id = :sandbox AND start >= :start AND start < :end AND last >= :low AND first <= :high`+
		s.classSQL()+" AND ("+unnamedSQL+" OR TRUE"+s.hostSQL("port")+") GROUP BY start",
		sql.Named("width", widths[level]), sql.Named("start", max(start, since-since%widths[level])), sql.Named("end", min(end, until)),
		sql.Named("low", s.low), sql.Named("high", s.high))
	s.waiting, s.err = append(s.waiting, leads...), cmp.Or(s.err, err)
	slices.SortFunc(s.waiting, func(a, b lead) int { // the best last
		if s.OldestFirst {
			return cmp.Compare(b.first, a.first)
		}
		return cmp.Compare(a.last, b.last)
	})
}

// read adds to the page from the records with ids from first to last.
func (s *search) read(table, condition string, first, last int64, args ...any) {
	if first, last = max(first, s.low), min(last, s.high); first > last || s.err != nil {
		return
	}
	order, sign := "DESC", -1
	if s.OldestFirst {
		order, sign = "ASC", +1
	}
	lastSQL := ":last"
	if table == quietSQL { // as one bound, which the index can use
		lastSQL = "min(:last, " + lastQuietSQL + ")"
	}
	var more []record.Record
	more, s.err = collect(s.view, scanRecord,
		"SELECT id, document FROM "+table+" WHERE id BETWEEN :first AND "+lastSQL+condition+s.recordSQL()+" ORDER BY id "+order+" LIMIT :limit",
		append(args, sql.Named("first", first), sql.Named("last", last))...)
	if len(more) == 0 {
		return
	}
	s.found = append(s.found, more...)
	slices.SortFunc(s.found, func(a, b record.Record) int { return sign * cmp.Compare(a.ID, b.ID) })
	if len(s.found) < s.Limit {
		return
	}
	s.found = s.found[:s.Limit]
	if worst := s.found[s.Limit-1].ID; s.OldestFirst {
		s.high = worst - 1
	} else {
		s.low = worst + 1
	}
}
