package sandbox

import (
	"context"
	"maps"
	"slices"
	"time"

	"sallyport/internal/approval"
	"sallyport/internal/record"
	"sallyport/internal/store"
)

const (
	// watchPace is the least time between two looks, which bounds what a watcher costs.
	watchPace = 25 * time.Millisecond
	// maxLiveRecords is how many of the newest records one look returns.
	maxLiveRecords = 200
)

// Changes is what happened between two looks of a Watcher. The first look has
// everything that there is, except old records.
type Changes struct {
	Prompts     []Prompt // new or changed
	Closed      []ClosedPrompt
	Sandboxes   []Info // new or changed
	Removed     []string
	Grants      []approval.Grant           // all of them; nil if unchanged
	Connections map[string][]record.Record // the open ones, by sandbox
	Records     []record.Record
}

// Watcher follows the fleet. It has no queue: each look compares the present with
// what it has told, so a slow watcher gets fewer, later changes and holds up nobody.
type Watcher struct {
	fleet    *Fleet
	only     string
	approver bool

	changed           <-chan struct{} // nil before the first look
	looked            time.Time
	seen              map[*box]*seen
	grantsRev, logRev uint64
	lastRecord        int64
}

type seen struct {
	state                          State
	policyRev, promptsRev, openRev uint64
	prompts                        []Prompt
}

// Watch follows every sandbox, or only the one named, whose records then start at
// its creation. While an approver watches, connections are held for an answer.
func (f *Fleet) Watch(only string, approver bool) (*Watcher, error) {
	w := &Watcher{fleet: f, only: only, approver: approver, seen: map[*box]*seen{}}
	var err error
	if only == "" {
		w.lastRecord, err = f.Log.LastID()
	} else {
		var info Info
		info, err = f.Get(only)
		w.lastRecord = info.LogStart
	}
	if err != nil {
		return nil, err
	}
	w.count(+1)
	return w, nil
}

// Close ends the watch. It must be called once.
func (w *Watcher) Close() { w.count(-1) }

func (w *Watcher) count(delta int) {
	if !w.approver {
		return
	}
	f := w.fleet
	f.mu.Lock()
	before := f.approvers
	f.approvers += delta
	f.mu.Unlock()
	if before == 0 || before+delta == 0 {
		f.tellAttendance()
	}
}

// Next blocks until something may have changed. The result can be empty.
func (w *Watcher) Next(ctx context.Context) (Changes, error) {
	f, first := w.fleet, w.changed == nil
	if !first {
		select {
		case <-w.changed:
			sleep(ctx, time.Until(w.looked.Add(watchPace)))
		case <-ctx.Done():
			return Changes{}, ctx.Err()
		case <-f.ctx.Done():
			return Changes{}, errStopping
		}
	}
	var c Changes
	f.mu.Lock()
	w.changed, w.looked = f.changed, time.Now()
	w.compareLocked(&c)
	if first || w.grantsRev != f.grantsRev {
		c.Grants = f.grantsLocked(func(store.Grant) bool { return true })
	}
	logged := first || w.logRev != f.logRev
	w.grantsRev, w.logRev = f.grantsRev, f.logRev
	f.mu.Unlock()

	if logged {
		// Prompts must get through even if the log cannot be read.
		c.Records, _ = f.Log.Records(store.Filter{SandboxID: w.only, After: w.lastRecord, Limit: maxLiveRecords})
		if slices.Reverse(c.Records); len(c.Records) > 0 {
			w.lastRecord = c.Records[len(c.Records)-1].ID
		}
	}
	return c, nil
}

func (w *Watcher) compareLocked(c *Changes) {
	f := w.fleet
	for b, s := range w.seen {
		if f.boxes[b.doc.ID] != b {
			s.comparePromptsLocked(b, c)
			c.Removed = append(c.Removed, b.doc.ID)
			delete(w.seen, b)
		}
	}
	for _, b := range f.sortedLocked() {
		if w.only != "" && w.only != b.doc.ID {
			continue
		}
		s, known := w.seen[b]
		if !known {
			s = new(seen)
			w.seen[b] = s
		}
		if state := b.stateLocked(); state != s.state || b.policyRev != s.policyRev {
			c.Sandboxes = append(c.Sandboxes, b.infoLocked())
			s.state, s.policyRev = state, b.policyRev
		}
		if b.promptsRev != s.promptsRev {
			s.comparePromptsLocked(b, c)
		}
		if b.openRev != s.openRev && (known || len(b.open) > 0) {
			if c.Connections == nil {
				c.Connections = map[string][]record.Record{}
			}
			c.Connections[b.doc.ID] = append([]record.Record{}, b.open...)
		}
		s.openRev = b.openRev
	}
}

func (s *seen) comparePromptsLocked(b *box, c *Changes) {
	told := make(map[string]Prompt, len(s.prompts))
	for _, p := range s.prompts {
		told[p.ID] = p
	}
	for _, p := range b.prompts {
		if old, ok := told[p.ID]; !ok || old.Waiting != p.Waiting || old.Attempts != p.Attempts || !old.Deadline.Equal(p.Deadline) {
			c.Prompts = append(c.Prompts, p)
		}
		delete(told, p.ID)
	}
	c.Closed = append(c.Closed, b.closedLocked(told)...)
	s.prompts, s.promptsRev = b.prompts, b.promptsRev
}

// Records returns what filter selects. If that is nothing, it waits for more until ctx ends.
func (f *Fleet) Records(ctx context.Context, filter store.Filter) ([]record.Record, error) {
	for {
		f.mu.Lock()
		changed := f.changed
		f.mu.Unlock()
		records, err := f.Log.Records(filter)
		if err != nil || len(records) > 0 {
			return records, err
		}
		select {
		case <-changed:
			if sleep(ctx, watchPace) {
				continue
			}
		case <-ctx.Done():
		case <-f.ctx.Done():
		}
		return records, nil
	}
}

// Connections returns a sandbox's long connections, as of a second ago at most.
func (f *Fleet) Connections(id string) ([]record.Record, error) {
	b, err := f.find(id)
	if err != nil {
		return nil, err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	return append([]record.Record{}, b.open...), nil
}

// Totals returns the counts since the launcher started.
func (f *Fleet) Totals() Totals {
	f.mu.Lock()
	defer f.mu.Unlock()
	totals := f.totals
	totals.Records = maps.Clone(totals.Records)
	return totals
}
