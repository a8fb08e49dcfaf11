package events

import (
	"context"
	"time"

	"sallyport/api"
	"sallyport/internal/inbox"
	"sallyport/internal/sandbox"
	"sallyport/internal/store"
	"sallyport/internal/wait"
)

// logPace is the least time between two reads of a sandbox's records.
const logPace = 250 * time.Millisecond

// InstanceWatcher follows one sandbox, and never another with its id. A poll looks at
// nothing else in the fleet, so every sandbox can have one.
type InstanceWatcher struct {
	Watcher
	sandbox *sandbox.Sandbox
	last    reported
	written <-chan struct{} // closed by a record since the log was last read
}

// WatchInstance follows s. It reports no grants and no answers, and records only after FollowLog.
func WatchInstance(fleet *sandbox.Fleet, in *inbox.Inbox, s *sandbox.Sandbox) *InstanceWatcher {
	return &InstanceWatcher{Watcher: Watcher{fleet: fleet, inbox: in, changed: s.Changed, sandboxes: atOnce()}, sandbox: s, last: reported{versions: map[string]string{}}}
}

// FollowLog has w report the sandbox's records with ids above after, in order and with none
// left out until the sandbox is removed.
func (w *InstanceWatcher) FollowLog(after int64) {
	w.log, w.written, w.lastRecord = atOnce(), atOnce(), after
}

// Next blocks until something may have changed. The result can be empty, and one with Removed is the last.
func (w *InstanceWatcher) Next(ctx context.Context) (c Changes, err error) {
	s := w.sandbox
	if err := w.await(ctx); err != nil {
		return c, err
	}
	if _, err := w.fleet.Get(s.ID(), s.Instance()); err != nil {
		return Changes{Closed: w.inbox.Outcomes(s, w.last.prompts), Removed: []string{s.ID()}}, nil
	}
	w.compare(s, &w.last, &c)
	if wait.IsClosed(w.log) {
		c.Records = w.nextRecords()
	}
	return c, nil
}

// nextRecords also sets w.log to what calls for the next look: more records, the end of a rest, or a write.
func (w *InstanceWatcher) nextRecords() []api.Record {
	if !wait.IsClosed(w.written) {
		w.log = w.written
		return nil
	}
	rested := make(chan struct{})
	time.AfterFunc(logPace, func() { close(rested) })
	w.log, w.written = rested, w.fleet.Log.Written(w.sandbox.ID())
	// Prompts must get through even if the log cannot be read.
	page, _ := Records(context.Background(), w.fleet, w.sandbox, store.Filter{After: w.lastRecord, OldestFirst: true, Limit: maxRecords}, 0)
	if w.lastRecord = max(w.lastRecord, page.NextAfter); len(page.Records) == maxRecords {
		w.FollowLog(w.lastRecord)
	}
	return page.Records
}

// Records returns a page of what f selects of one sandbox's records, and waits that long if
// there is none yet. The log knows sandboxes only by id, so it fails once s has been removed.
func Records(ctx context.Context, fleet *sandbox.Fleet, s *sandbox.Sandbox, f store.Filter, patience time.Duration) (page api.RecordList, err error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	defer context.AfterFunc(s.Context(), cancel)()
	f.SandboxID, f.After = s.ID(), max(f.After, s.Stored().LogStart)
	page.Records, page.NextAfter, err = fleet.Log.AwaitRecords(ctx, f)
	if _, err := fleet.Get(s.ID(), s.Instance()); err != nil {
		return api.RecordList{}, sandbox.NotFound(s.ID())
	}
	return page, err
}
