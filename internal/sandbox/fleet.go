// Package sandbox runs the life of a home's sandboxes: it creates and removes
// them through a Runtime, keeps each sidecar's policy equal to the stored one,
// and brings prompts and records to whoever watches.
package sandbox

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"sallyport/internal/store"
)

// Options are a Fleet's surroundings.
type Options struct {
	Runtime Runtime
	// Engine names what the runtime talks to. A sandbox that is missing from
	// another engine than its own is not forgotten.
	Engine string
	State  *store.State
	Log    *store.Log
	// Reserved reports whether a port on the loopback is, or by default would be,
	// the launcher's own. No sandbox reaches such a port or serves on it.
	Reserved func(port uint16) bool
}

// Fleet is the sandboxes of one home.
type Fleet struct {
	Options
	ctx     context.Context // ends at Close
	cancel  context.CancelFunc
	workers sync.WaitGroup

	// grantOp serialises changes of grants. It is taken after a box's op.
	grantOp sync.Mutex

	// mu guards what follows and the state of every box. It is never held during I/O.
	mu        sync.Mutex
	boxes     map[string]*box // by id
	grants    []store.Grant
	grantsRev uint64
	logRev    uint64
	answers   answers
	approvers int
	totals    Totals
	removed   time.Time     // when a sandbox last went
	changed   chan struct{} // closed and replaced at every change
}

// Open takes over the sandboxes in the database. Each gets its current policy,
// in the background, before any other operation on it.
func Open(o Options) (*Fleet, error) {
	stored, grants, err := o.State.Load()
	if err != nil {
		return nil, err
	}
	f := &Fleet{Options: o, boxes: map[string]*box{}, grants: grants, changed: make(chan struct{})}
	f.ctx, f.cancel = context.WithCancel(context.Background())
	for _, s := range stored {
		var doc document
		if err := json.Unmarshal(s.Document, &doc); err != nil {
			return nil, fmt.Errorf("the stored sandbox %s cannot be read: %w", s.ID, err)
		}
		f.boxes[doc.ID] = newBox(f, doc)
	}
	for _, b := range f.all() {
		b.op.Lock()
		f.workers.Go(b.adopt)
	}
	f.workers.Go(f.removeOrphans)
	f.workers.Go(f.expireGrants)
	return f, nil
}

// Close lets go of the sandboxes, which keep running under their last policy.
func (f *Fleet) Close() {
	f.cancel()
	defer f.workers.Wait()
	for _, b := range f.all() {
		b.op.Lock()
		b.disconnect()
		b.closePorts()
		b.op.Unlock()
	}
}

// List describes every sandbox, oldest first.
func (f *Fleet) List() []Info {
	f.mu.Lock()
	defer f.mu.Unlock()
	infos := make([]Info, 0, len(f.boxes))
	for _, b := range f.sortedLocked() {
		infos = append(infos, b.infoLocked())
	}
	return infos
}

// LastUsed returns when the fleet last had a sandbox that was not stopped.
func (f *Fleet) LastUsed() time.Time {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, b := range f.boxes {
		if b.stateLocked() != Stopped {
			return time.Now()
		}
	}
	return f.removed
}

// Get describes one sandbox.
func (f *Fleet) Get(id string) (Info, error) {
	b, err := f.find(id)
	if err != nil {
		return Info{}, err
	}
	return b.info(), nil
}

func (f *Fleet) find(id string) (*box, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if b, ok := f.boxes[id]; ok {
		return b, nil
	}
	return nil, notFound(id)
}

func notFound(id string) error {
	return errorf(ErrNotFound, "there is no sandbox %.70q; see 'launcher ls'", id)
}

// acquire returns the sandbox with its op held.
func (f *Fleet) acquire(id string) (*box, error) {
	b, err := f.find(id)
	if err != nil {
		return nil, err
	}
	b.op.Lock()
	if b.ctx.Err() != nil {
		b.op.Unlock()
		if f.ctx.Err() != nil {
			return nil, errStopping
		}
		return f.acquire(id) // it was removed meanwhile, and the id may be another's
	}
	return b, nil
}

var errStopping = errorf(ErrUnavailable, "the launcher is stopping; try again")

func (f *Fleet) all() []*box {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.sortedLocked()
}

func (f *Fleet) sortedLocked() []*box {
	return slices.SortedFunc(maps.Values(f.boxes), func(a, b *box) int {
		return cmp.Or(a.doc.Created.Compare(b.doc.Created), cmp.Compare(a.doc.ID, b.doc.ID))
	})
}

// update edits guarded state and wakes the watchers.
func (f *Fleet) update(edit func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	edit()
	close(f.changed)
	f.changed = make(chan struct{})
}

// removeOrphans removes what the runtime has for this home and the database does
// not. A creation that a crash cut short can finish inside the engine afterwards,
// so it looks again from time to time.
func (f *Fleet) removeOrphans() {
	for wait := 2 * time.Second; ; wait = min(4*wait, 5*time.Minute) {
		// Listed first: a sandbox is known before the runtime hears of it.
		instances, err := f.Runtime.List(f.ctx)
		for _, b := range f.all() {
			delete(instances, b.instance)
		}
		for instance := range instances {
			err = f.Runtime.Remove(f.ctx, instance)
		}
		if err != nil && f.ctx.Err() == nil {
			slog.Debug("cannot look for leftovers", "error", err)
		}
		if !sleep(f.ctx, wait) {
			return
		}
	}
}

// sleep reports whether d passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return true
	case <-ctx.Done():
		return false
	}
}
