package sandbox

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"sallyport/internal/config"
	"sallyport/internal/errkind"
	"sallyport/internal/runtime"
	"sallyport/internal/runtime/mount"
	"sallyport/internal/store"
)

// mountTries is how often a client's sandbox is tried while the directories that it
// mounts keep changing, which its gateway's ordinary work can cause.
const mountTries = 3

const healthTries = 3

// Claim returns the sandbox with that id for spec.Client: the running one, the
// released one if it is healthy, the stopped one started again, or else a new one.
// An empty id is made up. spec shapes only a new one.
func (f *Fleet) Claim(ctx context.Context, id string, spec Spec) (info Info, created bool, err error) {
	if id, err = checkID(id); err != nil {
		return info, false, err
	}
	if err := spec.Validate(); err != nil {
		return info, false, err
	}
	done, err := f.claiming(ctx, id)
	if err != nil {
		return info, false, err
	}
	defer done()

	if b, err := f.find(id); err == nil {
		if info = b.info(); info.Client != spec.Client {
			return Info{}, false, errkind.Conflict.Errorf("the id %s is taken; choose another", id)
		}
		if info, err = f.reclaim(ctx, id, b); !errors.Is(err, errkind.Gone) {
			return info, false, err
		}
	}
	if err := f.admit(ctx, id); err != nil {
		return Info{}, false, err
	}
	if info, err = f.takeSpare(id, spec); !errors.Is(err, errkind.NotFound) {
		return info, err == nil, err
	}
	for try := 1; ; try++ {
		info, err = f.Create(ctx, id, spec, func(runtime.Progress) {})
		if !errors.Is(err, mount.ErrChanged) || try == mountTries {
			return info, err == nil, err
		}
	}
}

// Revive is Claim for a sandbox that must exist already.
func (f *Fleet) Revive(ctx context.Context, id, instance string) (Info, error) {
	done, err := f.claiming(ctx, id)
	if err != nil {
		return Info{}, err
	}
	defer done()
	b, err := f.instance(id, instance)
	if err != nil {
		return Info{}, err
	}
	return f.reclaim(ctx, id, b)
}

// errNeedsRoom means that a sandbox is stopped, and must be admitted before it starts.
var errNeedsRoom = errors.New("not admitted")

// reclaim readies b, which is being claimed as id, for use. errkind.Gone means that it is no more.
func (f *Fleet) reclaim(ctx context.Context, id string, b *box) (Info, error) {
	info, err := b.ready(ctx, false)
	if !errors.Is(err, errNeedsRoom) {
		return info, err
	}
	if err := f.admit(ctx, id); err != nil { // it may wait, so op is not held
		return Info{}, err
	}
	return b.ready(ctx, true)
}

func (b *box) ready(ctx context.Context, admitted bool) (Info, error) {
	f := b.fleet
	b.op.Lock()
	defer b.op.Unlock()
	if err := f.stopping(); err != nil {
		return Info{}, err
	}
	if !b.removed() {
		if err := b.examine(ctx); err != nil {
			return Info{}, err
		}
	}
	switch {
	case b.removed():
		return Info{}, b.errRemoved()
	case b.doc.Phase != phaseStopped:
	case !admitted:
		return Info{}, errNeedsRoom
	default:
		if err := b.start(ctx, func(runtime.Progress) {}); err != nil {
			return Info{}, err
		}
	}
	f.update(func() { b.used = time.Now() })
	if !b.doc.Released.IsZero() {
		if err := b.save(store.Change{}, func(d *document) { d.Released = time.Time{} }); err != nil {
			return Info{}, err
		}
	}
	return b.info(), nil
}

// examine leaves the sandbox fit for use, stopped or removed. Failing the health check
// costs a sandbox its files, so it gets every chance: trouble with the engine or the
// sidecar is only an error, and the caller's context does not cut the check short.
func (b *box) examine(ctx context.Context) error {
	if b.doc.Phase == phaseRemoving {
		return b.destroy()
	} else if err := b.checkUsable(); err != nil {
		return err
	}
	released := b.doc.Released
	var sick error
	for try := 0; ; try++ {
		if sick != nil || !b.connected() || b.hasLostLink() {
			if err := b.catchUp(ctx); err != nil || b.removed() || b.doc.Phase == phaseStopped {
				return err
			}
			if err := b.enforce(); err != nil {
				// The cause is only quoted, since errkind.Gone from here would mean that it was removed.
				return errkind.Unavailable.Errorf("cannot reach the sandbox %s; try again: %s", b.doc.ID, err.Error())
			}
		}
		if released.IsZero() || time.Since(released) < b.fleet.Capacity.HealthCheckSkip {
			return nil
		} else if try == healthTries {
			slog.Info("replacing a released sandbox that fails its health check", "sandbox", b.doc.ID, "error", sick)
			return b.destroy()
		}
		if !sleep(b.ctx, time.Duration(try)*time.Second/2) {
			return errStopping
		} else if sick = b.checkHealth(b.ctx); sick == nil {
			return nil
		} else if b.ctx.Err() != nil {
			return errStopping
		}
	}
}

// Release parks a client's sandbox. It runs on, and is the first to go when room is needed.
func (f *Fleet) Release(id, instance string) error {
	b, err := f.acquire(id)
	if err != nil {
		return err
	}
	defer b.op.Unlock()
	switch {
	case b.instance != instance:
		return NotFound(id)
	case b.doc.Spec.Client == "":
		return errkind.Conflict.Errorf("the sandbox %s is not a client's, so it cannot be released", id)
	case !b.doc.Released.IsZero():
		return nil
	}
	f.update(func() { b.used = time.Now() })
	return b.save(store.Change{}, func(d *document) { d.Released = time.Now().UTC() })
}

// isOurClients reports whether the sandbox is a client's, made from the daemon's file.
func (b *box) isOurClients() bool {
	return b.doc.Spec.Client != "" && b.doc.Spec.ConfigPath == b.fleet.ConfigPath
}

// refresh gives a client's surviving sandbox the policy that its file has now. Unlike
// a user's, that file is the daemon's own to read. The caller holds op.
func (b *box) refresh(current func() (Spec, error)) {
	if !b.isOurClients() {
		return
	}
	spec, err := current()
	next := b.doc
	if err == nil {
		err = next.reload(config.Policy{Network: spec.Config.Network, Secrets: spec.Config.Secrets}, spec.ConfigDigest)
	}
	if err != nil {
		slog.Warn("a client's sandbox keeps its stored policy", "sandbox", b.doc.ID, "error", err)
		return
	}
	if len(next.Authorities) > 0 {
		b.equipOnceAdopted()
	}
	edit := func(d *document) { *d = next }
	if b.save(store.Change{}, edit) != nil {
		b.fleet.update(func() { edit(&b.doc) }) // the next start reads the file again
	}
}

// SpecFor returns the configured spec, as that client's.
func (f *Fleet) SpecFor(client string) (Spec, error) {
	spec, err := f.Template()
	if err != nil { // the file's content is not for a client
		slog.Error("clients get no sandbox until the config file is mended", "error", err)
		return Spec{}, errkind.Unavailable.Errorf("the launcher's config file has a mistake; its log, or 'launcher policy check', says which")
	}
	spec.Client = client
	return spec, nil
}
