package sandbox

import (
	"context"
	"time"

	"sallyport/internal/wait"
)

// ownerGrace is how long a foreground sandbox waits for its command to take
// hold of it, after its creation or a restart of the launcher.
const ownerGrace = 10 * time.Second

// Own holds a foreground sandbox until ctx ends, and then removes it, unless it
// is the launcher that is stopping.
func (s *Sandbox) Own(ctx context.Context) {
	s.update(func() { s.owners++ })
	context.AfterFunc(ctx, func() {
		s.update(func() { s.owners-- })
		s.removeIfOwnerless()
	})
}

func (s *Sandbox) expectOwner() {
	if s.Stored().Spec.Foreground {
		s.fleet.Go(func() {
			if wait.Sleep(s.ctx, ownerGrace) {
				s.removeIfOwnerless()
			}
		})
	}
}

func (s *Sandbox) removeIfOwnerless() {
	s.opMu.Lock()
	defer s.opMu.Unlock()
	s.mu.Lock()
	ownerless := s.owners == 0
	s.mu.Unlock()
	// Ask the fleet and not s.ctx: owners leave when the fleet's context ends, which is
	// before that context has cancelled its children.
	if ownerless && s.Stored().Spec.Foreground && s.fleet.Err() == nil {
		s.discard()
	}
}
