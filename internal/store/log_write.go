package store

import (
	"cmp"
	"database/sql"
	"encoding/json"
	"errors"
	"time"

	"sallyport/internal/record"
)

// writer runs the statements of one transaction of the log, until one fails.
type writer struct {
	tx       *sql.Tx
	prepared map[string]*sql.Stmt
	err      error

	recorded map[string]bool  // the sandboxes that it has added records of
	lives    map[string]int64 // see lifeOf
	sums     map[int64]*sums  // by life, until flushSums
}

func newWriter(tx *sql.Tx) *writer {
	return &writer{tx: tx, prepared: map[string]*sql.Stmt{}, recorded: map[string]bool{}, lives: map[string]int64{}, sums: map[int64]*sums{}}
}

func (w *writer) prepare(statement string) *sql.Stmt {
	if w.err == nil && w.prepared[statement] == nil {
		w.prepared[statement], w.err = w.tx.Prepare(statement)
	}
	return w.prepared[statement]
}

func (w *writer) exec(statement string, args ...any) {
	if prepared := w.prepare(statement); w.err == nil {
		_, w.err = prepared.Exec(args...)
	}
}

// scan reads the row of a query, if it has one.
func (w *writer) scan(into []any, query string, args ...any) {
	if statement := w.prepare(query); w.err == nil {
		if err := statement.QueryRow(args...).Scan(into...); !errors.Is(err, sql.ErrNoRows) {
			w.err = err
		}
	}
}

func (w *writer) read(query string, args ...any) (records []record.Record) {
	if w.err == nil {
		records, w.err = collect(w.tx, scanRecord, query, args...)
	}
	return records
}

func (w *writer) write(q queued) {
	if q.source != nil {
		w.putSource(q.Instance, *q.source)
	}
	if q.life != nil {
		w.putLife(q.life)
	}
	w.putNotes(q.Instance, q.notes, q.ended)
	for _, r := range q.Records {
		w.addRecord(0, q.SandboxID, r)
	}
	for _, n := range q.Names {
		if document, err := json.Marshal(n); err == nil {
			w.exec("INSERT INTO names VALUES (?, ?)", q.Instance, document)
		}
	}
	for _, u := range q.Usage {
		w.followNames(q.SandboxID, u)
		if u.Up == 0 && u.Down == 0 {
			continue
		}
		// Without the casts, a sum that overflows would fail every sandbox's part of the transaction.
		w.exec(`INSERT INTO usage VALUES (?, ?, ?, ?, ?)
			ON CONFLICT DO UPDATE SET up = CAST(up + excluded.up AS INTEGER), down = CAST(down + excluded.down AS INTEGER)`,
			cmp.Or(u.Time, time.Now()).Truncate(UsageStep).Unix(), q.SandboxID, u.Host, u.Up, u.Down)
	}
}

// addRecord gives r the next id if id is 0.
func (w *writer) addRecord(id int64, sandboxID string, r record.Record) {
	r.SandboxID = sandboxID
	if document, ok := encodeRecord(r); ok {
		w.exec("INSERT INTO records VALUES (nullif(?, 0), ?, ?, ?, ?, ?, ?)", id, r.Time.UnixMilli(), sandboxID, string(r.Kind), r.Host, r.Verdict, document)
		w.follow(r)
		w.recorded[sandboxID] = true
	}
}

// encodeRecord fails only for an absurd time.
func encodeRecord(r record.Record) ([]byte, bool) {
	r.ID, r.Time = 0, r.Time.UTC()
	document, err := json.Marshal(storedRecord(r))
	return document, err == nil
}

func (w *writer) putNotes(instance string, notes []record.Record, ended []int64) {
	for _, r := range notes {
		if document, ok := encodeRecord(r); ok {
			w.exec("INSERT OR REPLACE INTO notes VALUES (?, ?, ?)", instance, r.ID, document)
		}
	}
	for _, flow := range ended {
		w.exec("DELETE FROM notes WHERE instance = ? AND flow = ?", instance, flow)
	}
	if len(notes) > 0 { // only a sidecar that lies, or one whose batches were lost, has too many
		w.exec("DELETE FROM notes WHERE instance = ?1 AND flow <= (SELECT flow FROM notes WHERE instance = ?1 ORDER BY flow DESC LIMIT 1 OFFSET ?2)",
			instance, record.MaxNoted)
	}
}

func (w *writer) putSource(instance string, s source) {
	if s.staleNotes {
		for _, r := range w.read("SELECT flow, document FROM notes WHERE instance = ? ORDER BY flow", instance) {
			r.Open, r.Error, r.Detail = false, "end_unknown", "its end was not recorded, so it may have moved more"
			w.addRecord(0, s.sandboxID, r)
		}
		w.exec("DELETE FROM notes WHERE instance = ?", instance)
	}
	if s.state == forgotten {
		w.exec("DELETE FROM sources WHERE instance = ?", instance)
		w.exec("DELETE FROM names WHERE instance = ?", instance)
		return
	}
	w.exec("INSERT OR REPLACE INTO sources VALUES (?, ?, ?, ?, ?, ?, ?)",
		instance, s.sandboxID, string(s.state), s.sidecars, s.sidecar, s.batch, s.until.UnixMilli())
}
