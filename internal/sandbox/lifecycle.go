package sandbox

import (
	"context"
	"crypto/rand"
	"log/slog"
	"slices"
	"strings"
	"time"

	"sallyport/internal/errkind"
	"sallyport/internal/runtime"
	"sallyport/internal/store"
)

const removeTimeout = 2 * time.Minute

// Create makes a sandbox, puts its policy in force and only then starts its
// command. An empty id is made up. After an error nothing is left. A command
// that cannot be started gives an *agent.StartError.
func (f *Fleet) Create(ctx context.Context, id string, spec Spec, progress func(runtime.Progress)) (Info, error) {
	b, err := f.register(id, spec)
	if err != nil {
		return Info{}, err
	}
	defer b.op.Unlock()
	if err := b.create(ctx, progress); err != nil {
		return Info{}, err
	}
	b.expectOwner()
	return b.info(), nil
}

// register takes an id, and returns its box with op held.
func (f *Fleet) register(id string, spec Spec) (b *box, err error) {
	if id, err = checkID(id); err != nil {
		return nil, err
	}
	if err := spec.Validate(); err != nil {
		return nil, err
	}
	if err := f.checkRuntime(spec); err != nil {
		return nil, err
	}
	doc := f.newDocument(id, spec)
	if doc.LogStart, err = f.Log.LastID(); err != nil {
		return nil, err
	}
	f.update(func() {
		if err = f.vacantLocked(id); err == nil {
			b = newBox(f, doc)
			b.op.Lock()
			f.boxes[id] = b
		}
	})
	return b, err
}

// checkID returns id, or a new one in place of an empty one.
func checkID(id string) (string, error) {
	if id == "" {
		return randomName(8), nil
	}
	if !validID.MatchString(id) {
		return "", errkind.Invalid.Errorf("%.70q cannot name a sandbox; use up to 63 letters, digits, '-', '_' or '.', starting with a letter or digit", id)
	}
	return id, nil
}

func (f *Fleet) vacantLocked(id string) error {
	if _, taken := f.boxes[id]; taken {
		return errkind.Conflict.Errorf("a sandbox named %s exists; choose another name, or remove it with 'launcher rm %s'", id, id)
	}
	return f.stopping()
}

func (f *Fleet) newDocument(id string, spec Spec) document {
	return document{
		ID: id, Instance: randomName(20), Created: time.Now().UTC(), Engine: f.runtimeFor(spec).Endpoint(),
		Phase: phaseCreating, Spec: spec, Token: rand.Text(), RelayToken: rand.Text(),
	}
}

func randomName(length int) string { return strings.ToLower(rand.Text()[:length]) }

// create makes the sandbox, or leaves nothing. The caller holds op.
func (b *box) create(ctx context.Context, progress func(runtime.Progress)) (err error) {
	f := b.fleet
	ctx, cancel := f.within(ctx)
	defer cancel()
	defer func() {
		if err != nil && !b.removed() {
			b.discard()
		}
	}()
	f.update(func() { b.booting = phaseCreating })
	ports, err := b.openPorts()
	if err != nil {
		return err
	}
	next := b.doc
	if err := next.provide(); err != nil {
		return err
	}
	if err := b.save(store.Change{}, func(d *document) { d.Spec.Ports, d.inspection = ports, next.inspection }); err != nil {
		return err
	}
	image, err := b.runtime.Create(ctx, b.plan(), progress)
	if err != nil {
		return err
	}
	f.update(func() { b.doc.Image = image })
	if err := b.readPresets(ctx, progress); err != nil {
		return err
	}
	return b.boot(ctx, false, progress)
}

// Remove ends a sandbox and deletes it, once its last records are stored. If
// instance is not empty, a later sandbox with the same id is left alone.
func (f *Fleet) Remove(id, instance string) error {
	b, err := f.acquire(id)
	if err != nil {
		return err
	}
	defer b.op.Unlock()
	if instance != "" && instance != b.instance {
		return NotFound(id)
	}
	return b.destroy()
}

// destroy removes the sandbox. It may be repeated, and goes on if the caller or
// the fleet has given up. A full disk does not stop it.
func (b *box) destroy() error {
	f := b.fleet
	ctx, cancel := context.WithTimeout(context.Background(), removeTimeout)
	defer cancel()
	b.closePorts()
	// Those left out are removed after a crash anyway.
	if b.booting == phaseCreating || b.doc.Spec.Foreground || b.setPhase(phaseRemoving) != nil {
		f.update(func() { b.doc.Phase = phaseRemoving })
	}
	b.finish()
	if err := b.runtime.Remove(ctx, b.instance); err != nil {
		f.leftOver.send()
		return err
	}
	b.abandon()
	return nil
}

// abandon forgets the sandbox. Whatever the runtime still has is then an orphan.
func (b *box) abandon() {
	f := b.fleet
	b.closeRelay()
	forget := func() {
		if f.boxes[b.doc.ID] == b {
			delete(f.boxes, b.doc.ID)
		}
		f.spares = slices.DeleteFunc(f.spares, func(other *box) bool { return other == b })
		b.gone = true
		f.removed = time.Now()
		b.cancel()
	}
	change := store.Change{Delete: b.instance}
	if err := f.commit(change, forget); err != nil {
		slog.Warn("cannot delete a removed sandbox from the database", "sandbox", b.doc.ID, "error", err)
		f.update(func() {
			f.applyLocked(change)
			forget()
		})
	}
	_ = f.Log.ForgetNames(b.instance) // they would only take up space
}

// removed reports whether the sandbox has been forgotten. The caller holds op.
func (b *box) removed() bool { return b.gone }

// discard removes a sandbox that nobody is waiting to hear about.
func (b *box) discard() {
	if err := b.destroy(); err != nil {
		slog.Warn("cannot remove a sandbox yet", "sandbox", b.doc.ID, "error", err)
		b.abandon()
	}
}
