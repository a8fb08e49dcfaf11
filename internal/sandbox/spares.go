package sandbox

import (
	"log/slog"
	"reflect"
	"slices"
	"time"

	"sallyport/internal/errkind"
	"sallyport/internal/runtime"
	"sallyport/internal/store"
)

// spareCheck is how soon the warm pool follows a change of the config file.
const spareCheck = 5 * time.Second

// A spare is a never-used sandbox of the warm pool. It is neither listed nor stored,
// so after a crash it is an orphan, and it has no grants until a client takes it.

// keepWarm keeps the pool full of sandboxes that match the clients' configuration.
func (f *Fleet) keepWarm() {
	for {
		wait := spareCheck
		if err := f.refill(); err != nil && f.ctx.Err() == nil {
			slog.Warn("cannot fill the warm pool", "error", err)
			wait = time.Minute
		}
		select {
		case <-f.spareTaken:
		case <-time.After(wait):
		case <-f.ctx.Done():
			return
		}
	}
}

func (f *Fleet) refill() error {
	spec, err := f.Template()
	if err != nil {
		return err
	}
	for {
		stale := f.popSpare(func(b *box) bool { return b.stateLocked() == Stopped || !makesSame(b.doc.Spec, spec) })
		if stale == nil {
			break
		}
		_ = stale.removeIf(func() bool { return true }) // else the sweep tries again
	}
	for f.Spares() < f.Capacity.WarmPool {
		doc := f.newDocument("warm-"+randomName(8), spec)
		doc.spare = true
		b := newBox(f, doc)
		b.op.Lock()
		f.update(func() { f.spares = append(f.spares, b) })
		err := b.create(f.ctx, func(runtime.Progress) {})
		b.op.Unlock()
		if err != nil {
			return err
		}
	}
	return nil
}

// Spares returns how many sandboxes of the warm pool are ready.
func (f *Fleet) Spares() (ready int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, b := range f.spares {
		if b.stateLocked() != Starting && !b.taken {
			ready++
		}
	}
	return ready
}

// makesSame reports whether a sandbox made from one spec could have been made from the other.
func makesSame(s, other Spec) bool {
	for _, spec := range []*Spec{&s, &other} {
		spec.Client, spec.Labels, spec.IdleGrace, spec.ConfigDigest = "", nil, 0, ""
	}
	return reflect.DeepEqual(s, other)
}

func (f *Fleet) popSpare(matchLocked func(*box) bool) *box {
	f.mu.Lock()
	defer f.mu.Unlock()
	i := slices.IndexFunc(f.spares, func(b *box) bool { return !b.taken && matchLocked(b) })
	if i < 0 {
		return nil
	}
	f.spares[i].taken = true // it stays listed, or it would look like an orphan
	return f.spares[i]
}

// takeSpare turns a spare into the sandbox id. errkind.NotFound means that none fits.
func (f *Fleet) takeSpare(id string, spec Spec) (Info, error) {
	b := f.popSpare(func(b *box) bool { return b.stateLocked() == Running && makesSame(b.doc.Spec, spec) })
	if b == nil {
		return Info{}, errkind.NotFound
	}
	defer f.spareTaken.send()
	b.op.Lock()
	defer b.op.Unlock()
	logStart, err := f.Log.LastID()
	f.update(func() {
		if err == nil && (b.removed() || b.doc.Phase != phaseStarted) {
			err = errkind.NotFound
		}
		if err == nil {
			err = f.vacantLocked(id)
		}
		if err == nil {
			f.spares = slices.DeleteFunc(f.spares, func(other *box) bool { return other == b })
			d := &b.doc
			d.ID, d.Spec, d.Created, d.LogStart, d.spare = id, spec, time.Now().UTC(), logStart, false
			f.boxes[id], b.used = b, time.Now()
			b.name.Store(&id)
		}
	})
	if err == nil {
		err = b.save(store.Change{}, func(*document) {})
	}
	if err == nil {
		if err = b.enforce(); err != nil { // with the client's grants
			slog.Info("a sandbox of the warm pool has failed", "error", err)
			err = errkind.NotFound
		}
	}
	if err != nil {
		if !b.removed() {
			b.discard()
		}
		return Info{}, err
	}
	return b.info(), nil
}
