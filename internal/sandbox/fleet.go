// Package sandbox runs the life of a home's sandboxes: it creates and removes
// them through a Runtime, keeps each sidecar's policy equal to the stored one,
// and brings prompts and records to whoever watches.
package sandbox

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net"
	"slices"
	"sync"
	"time"

	"sallyport/internal/config"
	"sallyport/internal/errkind"
	"sallyport/internal/runtime"
	"sallyport/internal/store"
)

// Options are a Fleet's surroundings.
type Options struct {
	Runtimes map[string]runtime.Runtime // by name
	State    *store.State
	Log      *store.Log
	// Reserved reports whether a port on the loopback is, or by default would be,
	// the launcher's own. No sandbox reaches such a port or serves on it.
	Reserved func(port uint16) bool
	// ServeRelay serves the relay of the sandbox id on l, until the result is closed.
	ServeRelay func(l net.Listener, f *Fleet, id string) io.Closer

	Capacity config.Capacity
	// Leased means that peers remove the sandboxes, stopped ones too, of a launcher that is away.
	Leased bool
	// ConfigPath is the daemon's own file. A client's sandbox that was made from another
	// is not judged by this one.
	ConfigPath string
	// Template returns what clients' sandboxes are made from at this moment.
	Template func() (Spec, error)
}

// Fleet is the sandboxes of one home.
type Fleet struct {
	Options
	ctx                  context.Context // ends at Close
	cancel               context.CancelFunc
	workers              sync.WaitGroup
	spareTaken, leftOver nudge
	upgrades             chan struct{} // holds a token for each sidecar that is being upgraded

	// grantOp serialises changes of grants. It is taken after a box's op.
	grantOp sync.Mutex

	// mu guards what follows and the state of every box. It is never held during I/O.
	mu        sync.Mutex
	boxes     map[string]*box // by id
	spares    []*box
	claims    map[string]*claim // by id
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
	f.claims, f.spareTaken, f.leftOver = map[string]*claim{}, make(nudge, 1), make(nudge, 1)
	f.upgrades = make(chan struct{}, maxUpgrades)
	f.ctx, f.cancel = context.WithCancel(context.Background())
	for _, s := range stored {
		var doc document
		if err := json.Unmarshal(s.Document, &doc); err != nil {
			f.cancel()
			return nil, fmt.Errorf("the stored sandbox %.70q is damaged (%w); running sandboxes keep their policy. Restore the home's "+
				"state.db from a backup, or move it away to start afresh, which removes this home's sandboxes", s.ID, err)
		}
		f.boxes[doc.ID] = newBox(f, doc)
	}
	template := sync.OnceValues(f.Template)
	for _, b := range f.all() {
		b.op.Lock()
		b.refresh(template)
		f.workers.Go(b.adopt)
	}
	if f.Capacity.IdleTimeout > 0 {
		f.workers.Go(f.removeIdle)
	}
	if f.Capacity.WarmPool > 0 {
		f.workers.Go(f.keepWarm)
	}
	f.workers.Go(f.sweep)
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
		b.closeRelay()
		if b.doc.spare && !b.removed() {
			b.discard()
		}
		b.op.Unlock()
	}
}

// stopping returns an error once the fleet is closing.
func (f *Fleet) stopping() error {
	if f.ctx.Err() != nil {
		return errStopping
	}
	return nil
}

// within returns a context that also ends when the fleet closes.
func (f *Fleet) within(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(f.ctx, cancel)
	return ctx, func() {
		stop()
		cancel()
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

// MarkChanged sets ConfigChanged, reading each file once.
func MarkChanged(infos ...Info) []Info {
	digests := map[string]string{}
	for i, info := range infos {
		if info.configDigest == "" || info.ConfigPath == "" {
			continue
		}
		if digests[info.ConfigPath] == "" {
			digests[info.ConfigPath] = config.Digest(info.ConfigPath)
		}
		infos[i].ConfigChanged = digests[info.ConfigPath] != info.configDigest
	}
	return infos
}

// LastUsed returns when the fleet last had a sandbox that needs a launcher.
func (f *Fleet) LastUsed() time.Time {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, b := range f.boxes {
		if f.Leased || b.stateLocked() != Stopped || b.doc.Phase == phaseRemoving {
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

// instance finds a sandbox. Unless instance is empty, a later one with its id will not do.
func (f *Fleet) instance(id, instance string) (*box, error) {
	b, err := f.find(id)
	if err == nil && instance != "" && instance != b.instance {
		return nil, NotFound(id)
	}
	return b, err
}

func (f *Fleet) find(id string) (*box, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if b, ok := f.boxes[id]; ok {
		return b, nil
	}
	return nil, NotFound(id)
}

// NotFound is the error for an id that names no sandbox.
func NotFound(id string) error {
	return errkind.NotFound.Errorf("there is no sandbox %.70q; see 'launcher ls'", id)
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

var errStopping = errkind.Unavailable.Errorf("the launcher is stopping; try again")

// all includes the spares.
func (f *Fleet) all() []*box {
	f.mu.Lock()
	defer f.mu.Unlock()
	return append(f.sortedLocked(), f.spares...)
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

// nudge wakes a worker. Nudges that come while it is busy count as one.
type nudge chan struct{}

func (n nudge) send() {
	select {
	case n <- struct{}{}:
	default:
	}
}
