package store

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/json"
	"slices"
	"time"

	"sallyport/internal/record"
)

// MaxCommands is how many of its latest commands a History has, beside the main ones.
const MaxCommands = 200

// StoredLife is a life as the log has it.
type StoredLife struct {
	Life
	Removed time.Time
	// Late means that it had records before the log followed it. Of that time, only they tell.
	Late bool

	id, followed int64
}

// LifeFilter selects lives. Its zero fields select all.
type LifeFilter struct {
	SandboxID, Instance, Client string
	Limit                       int // required
}

// Lives returns the newest lives that f selects.
func (l *Log) Lives(f LifeFilter) ([]StoredLife, error) {
	lives, err := collect(l.db, func(rows *sql.Rows, s *StoredLife) error {
		var document []byte
		var removed int64
		if err := rows.Scan(&s.id, &s.followed, &s.Late, &removed, &document); err != nil {
			return err
		}
		if removed != 0 {
			s.Removed = time.UnixMilli(removed).UTC()
		}
		return json.Unmarshal(document, &s.Life)
	}, "SELECT id, followed, late, removed, document FROM lives WHERE TRUE"+when(f.SandboxID != "", "sandbox_id = :sandbox")+
		when(f.Instance != "", "instance = :instance")+when(f.Client != "", "client = :client")+" ORDER BY id DESC LIMIT :limit",
		sql.Named("sandbox", f.SandboxID), sql.Named("instance", f.Instance), sql.Named("client", f.Client), sql.Named("limit", f.Limit))
	return lives, l.explain(err)
}

// Unfollowed stands for all the records with that id, for a sandbox that has no life in the log.
func Unfollowed(sandboxID string) StoredLife {
	return StoredLife{Life: Life{ID: sandboxID}, Late: true, followed: never}
}

// History is all that the log has for one life's report.
type History struct {
	Sums  []Sum           // open connections included
	Facts []record.Record // with its latest commands and a gap for trimmed records, by time
	// MoreCommands is set if the log has earlier commands too.
	MoreCommands bool
}

// History reads no record of traffic, but for those from before the log followed the life.
func (l *Log) History(ctx context.Context, life StoredLife) (h History, err error) {
	err = l.viewInTurn(ctx, Filter{SandboxID: life.ID}, func(v *view) error {
		r := historyReader{view: v, life: life, last: never}
		r.read()
		h = r.History
		return r.err
	})
	slices.SortStableFunc(h.Facts, func(a, b record.Record) int { return a.Time.Compare(b.Time) })
	return h, err
}

// historyReader runs queries until one fails.
type historyReader struct {
	*view
	History
	life StoredLife
	last int64 // the id after which the records are a later life's
	sums sums
	err  error
}

func (r *historyReader) read() {
	later, err := collect(r, scanValue[int64], "SELECT after FROM lives WHERE sandbox_id = :sandbox AND id > :life ORDER BY id LIMIT 1", r.args()...)
	if r.err = err; len(later) > 0 {
		r.last = later[0]
	}
	r.readEarly()
	r.Facts = append(r.Facts, r.records("SELECT 0, document FROM life_facts WHERE life = :life ORDER BY rowid")...)
	r.readCommands()
	r.readTrimmed()
	r.readSums()
	r.Sums = r.sums.list
}

func (r *historyReader) args() []any {
	return []any{
		sql.Named("life", r.life.id), sql.Named("instance", r.life.Instance),
		sql.Named("after", r.life.LogStart), sql.Named("followed", r.life.followed), sql.Named("last", r.last),
	}
}

func (r *historyReader) records(query string) (records []record.Record) {
	if r.err == nil {
		records, r.err = collect(r, scanRecord, query, r.args()...)
	}
	return records
}

func (r *historyReader) readEarly() {
	if r.err != nil {
		return
	}
	rows, err := r.Query("SELECT id, document FROM records WHERE sandbox_id = :sandbox AND id > :after AND id <= :followed ORDER BY id", r.args()...)
	if r.err = err; err != nil {
		return
	}
	defer rows.Close()
	for kept := map[record.Kind]int{}; rows.Next() && r.err == nil; {
		var found record.Record
		r.err = scanRecord(rows, &found)
		switch s := sumOf(found); {
		case found.Kind.IsTraffic():
			if _, known := r.sums.index[s.SumKey]; !known {
				s = s.fit(len(r.sums.list))
			}
			r.sums.add(s)
		case isKept(found) && kept[found.Kind] < MaxFacts:
			kept[found.Kind]++
			r.Facts = append(r.Facts, found)
		}
	}
	r.err = cmp.Or(r.err, rows.Err())
}

func (r *historyReader) readCommands() {
	const query = `SELECT id, document FROM records INDEXED BY records_commands
		WHERE kind = 'command' AND sandbox_id = :sandbox AND id > :after AND id <= :last ORDER BY id DESC LIMIT :limit`
	r.Limit = MaxCommands + 1
	commands := r.records(query)
	if r.MoreCommands = len(commands) > MaxCommands; r.MoreCommands {
		commands = commands[:MaxCommands]
	}
	slices.Reverse(commands)
	r.Facts = append(r.Facts, slices.DeleteFunc(commands, isKept)...)
}

// readTrimmed finds the one gap for trimmed records that an id has, which is its oldest record. It
// stands for the earlier lives too, so it is cut to this one's time.
func (r *historyReader) readTrimmed() {
	for _, gap := range r.records("SELECT id, document FROM records WHERE sandbox_id = :sandbox ORDER BY id LIMIT 1") {
		if gap.Kind != record.Gap || gap.Reason != string(record.Trimmed) || gap.ID <= r.life.LogStart {
			return
		}
		start, end := gap.Time, gap.End()
		if start.Before(r.life.Created) {
			start = r.life.Created
		}
		if !r.life.Removed.IsZero() && end.After(r.life.Removed) {
			end = r.life.Removed
		}
		own := record.Trimmed.Between(start, end)
		own.SandboxID, own.Time = r.life.ID, start.UTC()
		r.Facts = append(r.Facts, own)
	}
}

func (r *historyReader) readSums() {
	if r.err != nil {
		return
	}
	var followed []Sum
	followed, r.err = collect(r, func(rows *sql.Rows, s *Sum) error {
		return rows.Scan(&s.Host, &s.Port, &s.Refusal, &s.Count, &s.Flagged, &s.Up, &s.Down, &s.Detail)
	}, "SELECT host, port, refusal, count, flagged, up, down, detail FROM life_sums WHERE life = :life", r.args()...)
	for _, s := range followed {
		r.sums.add(s)
	}
	for _, open := range r.records("SELECT flow, document FROM notes WHERE instance = :instance") {
		r.sums.add(sumOf(open))
	}
}

// livesShare is the part of a full log's size, as a divisor, that lives may take besides.
const livesShare = 4

// trimLives deletes the lives of sandboxes that are gone: those from before cutoff, and
// then the oldest while the lives are larger than size, unless that is 0.
func (t *trimmer) trimLives(cutoff time.Time, size int64) {
	const gone = "SELECT id FROM lives WHERE instance NOT IN (SELECT instance FROM sources)"
	t.deleteLives(gone+" AND touched < ?", cutoff.UnixMilli())
	for size > 0 && t.err == nil {
		used := t.number(sizeSQL + "IN ('lives', 'life_sums', 'life_facts')")
		if used <= size || t.deleteLives(gone+" ORDER BY touched LIMIT 1 + CAST((SELECT count(*) FROM lives) * ? AS INTEGER)", 1-float64(size)/float64(used)) == 0 {
			return
		}
	}
}

// deleteLives returns how many the query has selected.
func (t *trimmer) deleteLives(query string, args ...any) int {
	var ids []int64
	if t.err == nil {
		ids, t.err = collect(t.db, scanValue[int64], query, args...)
	}
	for some := range slices.Chunk(ids, 50) { // so that writers never wait long
		t.err = cmp.Or(t.err, transact(t.db, func(tx *sql.Tx) error {
			w := newWriter(tx)
			for _, rows := range []string{"life_sums WHERE life", "life_facts WHERE life", "lives WHERE id"} {
				w.exec("DELETE FROM "+rows+" IN (SELECT value FROM json_each(?))", jsonList(some))
			}
			return w.err
		}))
	}
	return len(ids)
}
