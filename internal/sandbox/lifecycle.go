package sandbox

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"sallyport/internal/agent"
	"sallyport/internal/store"
	"sallyport/internal/text"
)

const (
	startTimeout  = time.Minute
	removeTimeout = 2 * time.Minute
	// ownerGrace is how long a foreground sandbox waits for its command to take
	// hold of it, after its creation or a restart of the launcher.
	ownerGrace = 10 * time.Second
	// earlyExit is how long a detached command is watched for failing at once.
	earlyExit = 150 * time.Millisecond
)

// Create makes a sandbox, puts its policy in force and only then starts its
// command. An empty id is made up. After an error nothing is left. A command
// that cannot be started gives an *agent.StartError.
func (f *Fleet) Create(ctx context.Context, id string, spec Spec, progress func(Progress)) (Info, error) {
	b, err := f.register(id, spec)
	if err != nil {
		return Info{}, err
	}
	defer b.op.Unlock()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(f.ctx, cancel)()

	if err := b.create(ctx, progress); err != nil {
		if cleanup := b.destroy(); cleanup != nil {
			slog.Warn("cannot clean up after a failed start", "sandbox", b.doc.ID, "error", cleanup)
			b.abandon()
		}
		return Info{}, err
	}
	f.workers.Go(b.supervise)
	b.expectOwner()
	return b.info(), nil
}

// register claims an id, and returns its box with op held.
func (f *Fleet) register(id string, spec Spec) (b *box, err error) {
	if id == "" {
		id = randomName(8)
	}
	if !validID.MatchString(id) {
		return nil, errorf(ErrInvalid, "%.70q cannot name a sandbox; use up to 63 letters, digits, '-', '_' or '.', starting with a letter or digit", id)
	}
	if err := spec.validate(); err != nil {
		return nil, err
	}
	logStart, err := f.Log.LastID()
	if err != nil {
		return nil, err
	}
	f.update(func() {
		switch _, taken := f.boxes[id]; {
		case f.ctx.Err() != nil:
			err = errStopping
		case taken:
			err = errorf(ErrConflict, "a sandbox named %s exists; choose another name, or remove it with 'launcher rm %s'", id, id)
		default:
			b = newBox(f, document{
				ID: id, Instance: randomName(20), Created: time.Now().UTC(), Engine: f.Engine,
				Phase: phaseCreating, Spec: spec, Token: rand.Text(), LogStart: logStart,
			})
			b.op.Lock()
			f.boxes[id] = b
		}
	})
	return b, err
}

func randomName(length int) string { return strings.ToLower(rand.Text()[:length]) }

func (b *box) create(ctx context.Context, progress func(Progress)) error {
	ports, err := b.openPorts()
	if err != nil {
		return err
	}
	if err := b.save(store.Change{}, func(d *document) { d.Spec.Ports = ports }); err != nil {
		return err
	}
	image, err := b.fleet.Runtime.Create(ctx, b.plan(), progress)
	if err != nil {
		return err
	}
	if err := b.launch(ctx, image); err != nil {
		return err
	}
	if !b.doc.Spec.Foreground {
		if err := b.checkEarlyExit(ctx, progress); err != nil {
			return err
		}
	}
	return b.save(store.Change{}, func(d *document) { d.Phase, d.Image = phaseStarted, image })
}

// launch gives a new sidecar its policy, and then has the agent start the command.
func (b *box) launch(ctx context.Context, image Image) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	defaults, command, err := b.doc.Spec.launch(image)
	if err != nil {
		return err
	}
	if err := b.connect(ctx); err != nil {
		return b.withOutput(fmt.Errorf("the sidecar did not come up: %w", err))
	}
	for wait := time.Millisecond; ; wait *= 2 {
		if err = b.agent.Configure(ctx, defaults); err == nil {
			err = b.agent.Start(ctx, command)
		}
		// The agent may not be listening yet.
		if !errors.Is(err, agent.ErrUnreachable) {
			return err
		} else if wait > 4*time.Second || !sleep(ctx, wait) {
			return b.withOutput(err)
		}
	}
}

func (b *box) checkEarlyExit(ctx context.Context, progress func(Progress)) error {
	if sleep(ctx, earlyExit) && b.agent.Check(ctx, MainCommand) == nil {
		return nil
	}
	waitCtx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	exit, err := b.fleet.Runtime.Wait(waitCtx, b.instance)
	switch {
	case err != nil:
		return ctx.Err() // nil if it is running after all
	case exit.Code != 0:
		return b.withOutput(fmt.Errorf("the sandbox's command exited at once with code %d", exit.Code))
	}
	progress(Progress{Note: b.withOutput(errors.New("the sandbox's command has ended already")).Error()})
	return nil
}

// withOutput adds what the sandbox and its sidecar last wrote to err.
func (b *box) withOutput(err error) error {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	sandbox, sidecar := b.fleet.Runtime.LastOutput(ctx, b.instance)
	for _, output := range [][2]string{{"sandbox", sandbox}, {"sidecar", sidecar}} {
		if lines := text.Lines(output[1]); strings.TrimSpace(lines) != "" {
			err = fmt.Errorf("%w\nthe %s's last output:\n  %s", err, output[0], strings.ReplaceAll(lines, "\n", "\n  "))
		}
	}
	return err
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
		return notFound(id)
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
	if b.doc.Phase != phaseCreating && !b.doc.Spec.Foreground { // those two are removed after a crash anyway
		_ = b.setPhase(phaseRemoving)
	}
	b.finish()
	if err := f.Runtime.Remove(ctx, b.instance); err != nil {
		return err
	}
	b.abandon()
	return nil
}

// abandon forgets the sandbox. Whatever the runtime still has is then an orphan.
func (b *box) abandon() {
	f := b.fleet
	forget := func() {
		delete(f.boxes, b.doc.ID)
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

// Own holds a foreground sandbox until ctx ends, and then removes it, unless it
// is the launcher that is stopping.
func (f *Fleet) Own(ctx context.Context, id, instance string) error {
	b, err := f.find(id)
	if err != nil || b.instance != instance {
		return notFound(id)
	}
	f.update(func() { b.owners++ })
	context.AfterFunc(ctx, func() {
		f.update(func() { b.owners-- })
		b.removeIfOwnerless()
	})
	return nil
}

func (b *box) expectOwner() {
	if b.doc.Spec.Foreground {
		b.fleet.workers.Go(func() {
			if sleep(b.ctx, ownerGrace) {
				b.removeIfOwnerless()
			}
		})
	}
}

func (b *box) removeIfOwnerless() {
	b.op.Lock()
	defer b.op.Unlock()
	b.fleet.mu.Lock()
	ownerless := b.doc.Spec.Foreground && b.owners == 0
	b.fleet.mu.Unlock()
	if ownerless && b.ctx.Err() == nil {
		b.discard()
	}
}

// discard removes a sandbox that nobody is waiting to hear about.
func (b *box) discard() {
	if err := b.destroy(); err != nil {
		slog.Warn("cannot remove a sandbox yet", "sandbox", b.doc.ID, "error", err)
		b.abandon()
	}
}
