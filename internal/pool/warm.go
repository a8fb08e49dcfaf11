package pool

import (
	"log/slog"
	"reflect"
	"slices"
	"time"

	"sallyport/api"
	"sallyport/internal/errkind"
	"sallyport/internal/sandbox"
	"sallyport/internal/spec"
	"sallyport/internal/template"
)

// warmCheck is how soon the warm pool follows a change of the config file.
const warmCheck = 5 * time.Second

// keepWarm keeps the warm pool full of never-used sandboxes that match the clients'
// configuration. They are not stored, so after a crash the sweep finds them unused.
func (p *Pool) keepWarm() {
	for {
		pause, taken := warmCheck, p.warmTaken.Next()
		if err := p.refill(); err != nil && p.fleet.Err() == nil {
			slog.Warn("cannot fill the warm pool", "error", err)
			pause = time.Minute
		}
		select {
		case <-taken:
		case <-time.After(pause):
		case <-p.fleet.Context().Done():
			return
		}
	}
}

func (p *Pool) refill() error {
	wanted, err := p.Template(template.Choice{})
	if err != nil {
		return err
	}
	isStale := func(s *sandbox.Sandbox) bool { return s.Info().State == api.StateStopped || !fits(s, wanted) }
	for stale := p.popWarm(isStale); stale != nil; stale = p.popWarm(isStale) {
		_ = stale.Remove(sandbox.Unused) // else the fleet tries again
	}
	for p.Warm() < p.Capacity.WarmPool {
		s, err := p.fleet.CreateUnlisted(p.fleet.Context(), "warm", wanted, nil)
		if err != nil {
			return err
		}
		p.mu.Lock()
		p.warm = append(p.warm, s)
		p.mu.Unlock()
	}
	return nil
}

// Warm returns how many sandboxes of the warm pool are ready.
func (p *Pool) Warm() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.warm)
}

// fits reports whether s could have been made from wanted, whoever that is for.
func fits(s *sandbox.Sandbox, wanted spec.Spec) bool {
	has := s.Stored().Spec
	has.Client, has.Labels, has.IdleGrace, has.ConfigDigest = wanted.Client, wanted.Labels, wanted.IdleGrace, wanted.ConfigDigest
	has.TTL, has.MaxTTL, has.Tied = wanted.TTL, wanted.MaxTTL, wanted.Tied
	return reflect.DeepEqual(has, wanted)
}

// popWarm takes a matching sandbox out of the warm pool, or returns nil.
func (p *Pool) popWarm(matches func(*sandbox.Sandbox) bool) *sandbox.Sandbox {
	p.mu.Lock()
	defer p.mu.Unlock()
	i := slices.IndexFunc(p.warm, matches)
	if i < 0 {
		return nil
	}
	s := p.warm[i]
	p.warm = slices.Delete(p.warm, i, i+1)
	return s
}

// takeWarm turns a warm sandbox into the sandbox id. errkind.Gone means that none will do.
func (p *Pool) takeWarm(id string, wanted spec.Spec) (*sandbox.Sandbox, error) {
	s := p.popWarm(func(s *sandbox.Sandbox) bool { return s.Info().State == api.StateRunning && fits(s, wanted) })
	if s == nil {
		return nil, errkind.Gone
	}
	defer p.warmTaken.Notify()
	return s, s.Assign(id, wanted)
}
