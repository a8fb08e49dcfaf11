package store

import (
	"encoding/json"
	"errors"
	"time"

	"sallyport/api"
	"sallyport/internal/proxyconf"
	"sallyport/internal/record"
)

// A life is what the log keeps of one instance for its report. It is written along with the
// records, but not trimmed with them, so a sandbox cannot erase its past by filling the log.
const lifeMigration = `
	CREATE TABLE lives (
		id         INTEGER PRIMARY KEY AUTOINCREMENT,
		instance   TEXT NOT NULL UNIQUE,
		sandbox_id TEXT NOT NULL,
		client     TEXT NOT NULL,
		after      INTEGER NOT NULL, -- its records have ids above this
		followed   INTEGER NOT NULL, -- and those above this are in its sums and facts
		late       INTEGER NOT NULL, -- whether it had any below that
		touched    INTEGER NOT NULL, -- Unix milliseconds, as is the next
		removed    INTEGER NOT NULL, -- 0 until then
		document   BLOB NOT NULL
	) STRICT;
	CREATE INDEX records_commands ON records (sandbox_id) WHERE kind = 'command';
	CREATE INDEX lives_by_sandbox ON lives (sandbox_id);
	CREATE TABLE life_sums (
		life     INTEGER NOT NULL,
		host     TEXT NOT NULL,
		port     INTEGER NOT NULL,
		refusal  TEXT NOT NULL, -- the reason, or empty for what was allowed
		count    INTEGER NOT NULL,
		flagged  INTEGER NOT NULL,
		up       INTEGER NOT NULL,
		down     INTEGER NOT NULL,
		detail   TEXT NOT NULL,
		PRIMARY KEY (life, host, port, refusal)
	) STRICT, WITHOUT ROWID;
	CREATE TABLE life_facts (life INTEGER NOT NULL, kind TEXT NOT NULL, key TEXT, document BLOB NOT NULL, UNIQUE (life, kind, key)) STRICT`

const (
	// MaxFacts is how many records of each kind a life keeps.
	MaxFacts = 1000
	// A life sums so many hosts, ports and reasons apart. The rest share a row without a host.
	// Refusals cost a sandbox nothing, so they cannot take the rows of what did get out.
	maxSums, maxRefusalSums = 5000, 1000
	// Crowd is the reason of that row's refusals.
	Crowd = "various"
)

// Life describes an instance to the log.
type Life struct {
	Instance string    `json:"instance"`
	ID       string    `json:"id"`
	Client   string    `json:"client,omitempty"`
	Image    string    `json:"image,omitempty"`
	Runtime  string    `json:"runtime"`
	Project  string    `json:"project,omitempty"`
	Agent    string    `json:"agent,omitempty"`
	Created  time.Time `json:"created"`
	LogStart int64     `json:"log_start"`

	// These two are as of the last time that it was described.
	Limits   proxyconf.UploadLimits             `json:"limits,omitzero"`
	Accounts map[string]proxyconf.UploadAccount `json:"accounts,omitempty"`
	// Final means that it will have no other sidecar, so Accounts will not grow.
	Final bool `json:"final,omitempty"`
}

// A Fact is something that holds for a sandbox. Its life keeps it the first time that its kind and
// Key are given, and the log then gets the record too, unless that kind is Setting or Remembered.
type Fact struct {
	record.Record
	Key string
}

// The kinds of fact that are no record of the log.
const (
	Setting    record.Kind = "setting"    // it bears on how much can have left
	Remembered record.Kind = "remembered" // an answer that holds for more than one sandbox
)

type lifeEntry struct {
	Life
	facts []Fact
}

// Describe queues the beginning of a life, or what has changed of it. done is as for Append.
func (l *Log) Describe(life Life, facts []Fact, done func(error)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.enqueueLocked(queued{Entry: Entry{SandboxID: life.ID}, life: &lifeEntry{life, facts}, done: done})
}

func (w *writer) putLife(e *lifeEntry) {
	document, err := json.Marshal(e.Life)
	w.err = errors.Join(w.err, err)
	w.exec(`INSERT INTO lives VALUES (NULL, ?, ?, ?, ?, (SELECT coalesce(max(id), 0) FROM records),
			EXISTS (SELECT 1 FROM records WHERE sandbox_id = ?2 AND id > ?4), ?, 0, ?)
		ON CONFLICT (instance) DO UPDATE SET document = excluded.document, touched = excluded.touched`,
		e.Instance, e.ID, e.Client, e.LogStart, time.Now().UnixMilli(), document)
	delete(w.lives, e.ID)
	var life int64
	w.scan([]any{&life}, "SELECT id FROM lives WHERE instance = ?", e.Instance)
	for _, f := range e.facts {
		var known bool
		w.scan([]any{&known}, "SELECT TRUE FROM life_facts WHERE life = ? AND kind = ? AND key = ?", life, string(f.Kind), f.Key)
		if f.SandboxID = e.ID; !known && w.keepFact(life, f.Key, f.Record) && f.Kind != Setting && f.Kind != Remembered {
			w.addRecord(0, e.ID, f.Record)
		}
	}
}

// keepFact reports whether there was room. A key may be nil.
func (w *writer) keepFact(life int64, key any, r record.Record) bool {
	var kept int
	w.scan([]any{&kept}, "SELECT count(*) FROM life_facts WHERE life = ? AND kind = ?", life, string(r.Kind))
	document, ok := encodeRecord(r)
	if ok = ok && kept < MaxFacts; ok {
		w.exec("INSERT INTO life_facts VALUES (?, ?, ?, ?)", life, string(r.Kind), key, document)
	}
	return ok
}

// lifeOf returns the life that a sandbox's new records belong to, or 0.
func (w *writer) lifeOf(sandboxID string) int64 {
	life, known := w.lives[sandboxID]
	if !known {
		w.scan([]any{&life}, "SELECT iif(removed, 0, id) FROM lives WHERE sandbox_id = ? ORDER BY id DESC LIMIT 1", sandboxID)
		w.lives[sandboxID] = life
	}
	return life
}

// isKept reports whether a life keeps r, without being given it as a Fact.
func isKept(r record.Record) bool {
	switch r.Kind {
	case record.Start, record.Exit, record.Removal, record.Answer:
		return true
	case record.Command:
		return r.Reason == record.MainCommand
	case record.Policy:
		return r.By != ""
	case record.Gap:
		return r.Reason != string(record.Trimmed)
	}
	return false
}

// follow adds a new record to its life.
func (w *writer) follow(r record.Record) {
	if !r.Kind.IsTraffic() && !isKept(r) {
		return
	}
	switch life := w.lifeOf(r.SandboxID); {
	case life == 0:
	case r.Kind.IsTraffic():
		w.sum(life, sumOf(r))
	default:
		w.keepFact(life, nil, r)
		if r.Kind == record.Removal {
			w.exec("UPDATE lives SET removed = ?1, touched = ?1 WHERE id = ?2", r.Time.UnixMilli(), life)
			delete(w.lives, r.SandboxID)
		}
	}
}

// followNames adds the bytes of the names that a sandbox has had looked up.
func (w *writer) followNames(sandboxID string, u record.Usage) {
	if u.Names == 0 {
		return
	}
	if life := w.lifeOf(sandboxID); life != 0 {
		w.sum(life, Sum{SumKey: SumKey{Host: u.Host}, Up: u.Names})
	}
}

// SumKey is what a life's traffic is summed by.
type SumKey struct {
	Host    string
	Port    uint16 // 0 for names that were looked up
	Refusal string // the reason, or empty for what was allowed
}

// Sum is the traffic under one key.
type Sum struct {
	SumKey
	Count, Flagged, Up, Down int64
	Detail                   string // of the last refusal
}

func sumOf(r record.Record) Sum {
	s := Sum{SumKey: SumKey{Host: record.Recipient(r), Port: r.Port}, Count: max(r.Count, 1), Up: plausible(r.BytesUp), Down: plausible(r.BytesDown)}
	if r.Flagged {
		s.Flagged = 1
	}
	if r.Verdict == api.VerdictDeny {
		s.Refusal, s.Detail = r.Reason, r.Detail
	} else if r.Kind == record.Lookup {
		s.Count = 0
	}
	return s
}

func plausible(bytes int64) int64 { return min(max(bytes, 0), proxyconf.MaxUpload) }

func (s *Sum) add(more Sum) {
	s.Count, s.Flagged, s.Up, s.Down = plausible(s.Count+more.Count), s.Flagged+more.Flagged, plausible(s.Up+more.Up), plausible(s.Down+more.Down)
	s.Detail = more.Detail
}

// sums gathers traffic by key, in the order in which the keys came.
type sums struct {
	index map[SumKey]int
	list  []Sum
}

func (all *sums) add(s Sum) {
	if i, ok := all.index[s.SumKey]; ok {
		all.list[i].add(s)
		return
	}
	if all.index == nil {
		all.index = map[SumKey]int{}
	}
	all.index[s.SumKey], all.list = len(all.list), append(all.list, s)
}

// fit returns s, or else s as part of the crowd if so many rows leave no room for it.
func (s Sum) fit(rows int) Sum {
	if rows < maxRefusalSums || rows < maxSums && (s.Refusal == "" || s.Up > 0) {
		return s
	}
	if s.Host, s.Port, s.Detail = "", 0, ""; s.Refusal != "" {
		s.Refusal = Crowd
	}
	return s
}

func (w *writer) sum(life int64, s Sum) {
	if w.sums[life] == nil {
		w.sums[life] = new(sums)
	}
	w.sums[life].add(s)
}

// flushSums writes each row once, however many records it takes.
func (w *writer) flushSums() {
	for life, all := range w.sums {
		var fitted sums
		rows := -1 // until it matters
		for _, s := range all.list {
			var known bool
			w.scan([]any{&known}, "SELECT TRUE FROM life_sums WHERE life = ? AND host = ? AND port = ? AND refusal = ?", life, s.Host, s.Port, s.Refusal)
			if !known && rows < 0 {
				w.scan([]any{&rows}, "SELECT count(*) FROM life_sums WHERE life = ?", life)
			}
			if key := s.SumKey; !known {
				if s = s.fit(rows); s.SumKey == key {
					rows++
				}
			}
			fitted.add(s)
		}
		for _, s := range fitted.list {
			w.exec(`INSERT INTO life_sums VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET flagged = flagged + excluded.flagged, detail = excluded.detail,
				count = min(count + excluded.count, ?10), up = min(up + excluded.up, ?10), down = min(down + excluded.down, ?10)`,
				life, s.Host, s.Port, s.Refusal, s.Count, s.Flagged, s.Up, s.Down, s.Detail, proxyconf.MaxUpload)
		}
	}
	clear(w.sums)
}
