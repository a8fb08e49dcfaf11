// Package events follows a fleet for those who watch it: the page, the command line and
// the notifier.
package events

import (
	"context"
	"slices"
	"time"

	"sallyport/api"
	"sallyport/internal/approval"
	"sallyport/internal/inbox"
	"sallyport/internal/record"
	"sallyport/internal/sandbox"
	"sallyport/internal/store"
	"sallyport/internal/wait"
)

const (
	// pace is the least time between two polls, which bounds what a watcher costs.
	pace = 25 * time.Millisecond
	// maxRecords is how many of the newest records one poll returns.
	maxRecords = 200
)

// Changes is what happened between two polls of a Watcher. The first poll has
// everything that there is, except old records.
type Changes struct {
	Prompts       []api.Prompt // new or changed
	Closed        []api.ClosedPrompt
	Answers       *api.AnswerList // nil unless it has changed
	Sandboxes     []api.Sandbox   // new or changed
	Removed       []string
	GrantsChanged bool
	Connections   []api.ConnectionList // the open ones
	Records       []record.Record
}

// Watcher has no queue. Each poll compares the present with what it has reported, so a
// slow watcher gets fewer, later changes and holds up nobody.
type Watcher struct {
	fleet     *sandbox.Fleet
	inbox     *inbox.Inbox
	changed   func() <-chan struct{} // of the sandboxes that it follows
	only      string
	selection Selection

	polled                 time.Time
	polls                  uint64
	sandboxes, grants, log <-chan struct{} // each is closed by a change since the last poll
	answers                <-chan struct{} // likewise; nil if it follows one sandbox
	reported               map[*sandbox.Sandbox]*reported
	orphans                map[string]string // their instances, by id
	lastRecord             int64
}

// reported is what a watcher last said of one sandbox.
type reported struct {
	poll     uint64 // the last that found it listed
	version  uint64 // of its Status
	state    api.State
	revision uint64
	open     []record.Record

	presenter  inbox.Presenter // for that revision
	prompts    []approval.Prompt
	versions   map[string]string // of those, by id
	incomplete bool              // its sidecar had yet to report
}

// Watch follows every sandbox. If only is not nil it follows that one's id, with the
// records since its creation.
func Watch(fleet *sandbox.Fleet, in *inbox.Inbox, only *sandbox.Sandbox) (w *Watcher, err error) {
	w = &Watcher{fleet: fleet, inbox: in, changed: fleet.Changed, sandboxes: atOnce(), grants: atOnce(), log: atOnce(), reported: map[*sandbox.Sandbox]*reported{}}
	if only == nil {
		w.answers = atOnce()
		w.lastRecord, err = fleet.Log.LastID()
	} else {
		w.only, w.lastRecord = only.ID(), only.Stored().LogStart
	}
	return w, err
}

func atOnce() <-chan struct{} {
	closed := make(chan struct{})
	close(closed)
	return closed
}

// await returns when it is time for the next poll.
func (w *Watcher) await(ctx context.Context) error {
	select {
	case <-w.sandboxes:
	case <-w.grants:
	case <-w.log:
	case <-w.answers:
	case <-ctx.Done():
		return ctx.Err()
	case <-w.fleet.Context().Done():
		return sandbox.ErrStopping
	}
	wait.Sleep(ctx, time.Until(w.polled.Add(pace)))
	w.polled, w.polls, w.sandboxes = time.Now(), w.polls+1, w.changed()
	return nil
}

// Next blocks until something may have changed. The result can be empty.
func (w *Watcher) Next(ctx context.Context) (c Changes, err error) {
	if err := w.await(ctx); err != nil {
		return c, err
	}
	w.compareSandboxes(&c)
	if w.only == "" {
		w.compareOrphans(&c)
	}
	if wait.IsClosed(w.answers) {
		c.Answers = new(api.AnswerList)
		*c.Answers, w.answers = w.inbox.Recent()
	}
	if wait.IsClosed(w.grants) {
		w.grants, c.GrantsChanged = w.fleet.State.GrantsChanged(), true
	}
	if wait.IsClosed(w.log) {
		w.log = w.fleet.Log.Written(w.only)
		// Prompts must get through even if the log cannot be read.
		c.Records, _ = w.fleet.Log.Records(store.Filter{SandboxID: w.only, After: w.lastRecord, Limit: maxRecords})
		slices.Reverse(c.Records)
	}
	if len(c.Records) > 0 {
		w.lastRecord = c.Records[len(c.Records)-1].ID
	}
	if !w.selection.IsAll() {
		w.dropUnselected(&c)
	}
	return c, nil
}

func (w *Watcher) compareSandboxes(c *Changes) {
	listed := 0
	for _, s := range w.fleet.List() {
		last := w.reported[s]
		if last == nil && (w.only == "" || w.only == s.ID()) && w.selection.Has(s) { // a change of its labels is no removal
			last = &reported{versions: map[string]string{}}
			w.reported[s] = last
		}
		if last != nil {
			last.poll, listed = w.polls, listed+1
			w.compare(s, last, c)
		}
	}
	if listed == len(w.reported) {
		return
	}
	for s, last := range w.reported {
		if last.poll != w.polls {
			c.Closed = append(c.Closed, w.inbox.Outcomes(s, last.prompts)...)
			c.Removed = append(c.Removed, s.ID())
			delete(w.reported, s)
		}
	}
}

// compareOrphans comes after compareSandboxes, since an orphan gives up its id to a new
// sandbox, and takes over that of one which the fleet forgets.
func (w *Watcher) compareOrphans(c *Changes) {
	before := w.orphans
	w.orphans = map[string]string{}
	for _, info := range w.fleet.Orphans() {
		if !w.selection.Matches(info.ID, info.Labels) {
			continue
		}
		if w.orphans[info.ID] = info.Instance; before[info.ID] != info.Instance || slices.Contains(c.Removed, info.ID) {
			c.Sandboxes = append(c.Sandboxes, info)
		}
	}
	for id, instance := range before {
		if w.orphans[id] != instance {
			c.Removed = append(c.Removed, id)
		}
	}
}

func (w *Watcher) compare(s *sandbox.Sandbox, last *reported, c *Changes) {
	now := s.Status()
	if last.state != "" && now.Version == last.version {
		return
	}
	// The state is read first, so that one which is no longer "reconnecting" comes with all the prompts.
	info := s.Info()
	if info.State != last.state || info.Revision != last.revision {
		c.Sandboxes = append(c.Sandboxes, info)
	}
	w.comparePrompts(s, last, info.Revision != last.revision, c)
	if !slices.Equal(now.Open, last.open) {
		c.Connections = append(c.Connections, api.ConnectionList{SandboxID: s.ID(), Connections: append([]record.Record{}, now.Open...)})
	}
	last.version, last.state, last.revision, last.open = now.Version, info.State, info.Revision, now.Open
}

// comparePrompts shows every prompt anew after a change of policy, on which its warnings depend.
func (w *Watcher) comparePrompts(s *sandbox.Sandbox, last *reported, newPolicy bool, c *Changes) {
	if newPolicy {
		last.presenter = inbox.Presenter{Sandbox: s}
	}
	now, complete := s.Prompts()
	gone := slices.Clone(last.prompts)
	for _, p := range now {
		i := slices.IndexFunc(gone, func(old approval.Prompt) bool { return old.ID == p.ID })
		changed := i < 0 || gone[i].Waiting != p.Waiting || gone[i].Attempts != p.Attempts || !gone[i].Deadline.Equal(p.Deadline) || !gone[i].Claims.SaysAs(p.Claims)
		if changed || newPolicy || last.incomplete {
			if shown := last.presenter.Show(p); changed || last.incomplete || shown.Version != last.versions[p.ID] {
				c.Prompts, last.versions[p.ID] = append(c.Prompts, shown), shown.Version
			}
		}
		if i >= 0 {
			gone = slices.Delete(gone, i, i+1)
		}
	}
	if last.incomplete = !complete; last.incomplete { // the sidecar may well hold them still
		last.prompts = slices.Concat(now, gone)
		return
	}
	for _, p := range gone {
		delete(last.versions, p.ID)
	}
	c.Closed, last.prompts = append(c.Closed, w.inbox.Outcomes(s, gone)...), now
}
