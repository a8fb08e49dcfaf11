package sandbox

import (
	"context"
	"time"
)

// ownerGrace is how long a foreground sandbox waits for its command to take
// hold of it, after its creation or a restart of the launcher.
const ownerGrace = 10 * time.Second

// Own holds a foreground sandbox until ctx ends, and then removes it, unless it
// is the launcher that is stopping.
func (f *Fleet) Own(ctx context.Context, id, instance string) error {
	b, err := f.instance(id, instance)
	if err != nil {
		return err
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
	// The fleet's context ends first, and owners leave before b.ctx has followed it.
	if ownerless && b.fleet.stopping() == nil && b.ctx.Err() == nil {
		b.discard()
	}
}
