package backend

import (
	"context"
	"errors"
	"log/slog"

	"sallyport/internal/home"
	"sallyport/internal/project"
	"sallyport/internal/runtime"
	"sallyport/internal/sandbox"
	"sallyport/internal/secret"
	"sallyport/internal/secret/source"
)

// secretValues gets the values that a sandbox has lost, as in a reboot, from their files and
// commands. Without one the sandbox still runs, and requests that need it are refused.
type secretValues struct {
	home         home.Dir
	fetcher      source.Fetcher
	clientsReach []runtime.Mount
}

// restore reports whether it got any.
func (v *secretValues) restore(ctx context.Context, s *sandbox.Sandbox) bool {
	wanted := &s.Stored().Spec
	trusted, withheld := project.TrustedSources(v.home, wanted.Project, wanted.Config.Network.Origins, wanted.Config.Secrets)
	filled, err := v.fetcher.Fill(ctx, trusted, append(wanted.Reach(), v.clientsReach...))
	if err := errors.Join(withheld, err); err != nil {
		slog.Warn("a sandbox lacks a secret's value", "sandbox", s.ID(), "error", err)
	}
	values := secret.Pack(filled)
	for name := range secret.Pack(s.Stored().Spec.Config.Secrets) { // a reload may have brought newer ones
		delete(values, name)
	}
	if len(values) > 0 {
		s.SetValues(values)
	}
	return len(values) > 0
}

// beforeStart returns a Starting hook that ends with next.
func (v *secretValues) beforeStart(next func(*sandbox.Sandbox) error) func(*sandbox.Sandbox) error {
	return func(s *sandbox.Sandbox) error {
		v.restore(s.Context(), s)
		return next(s)
	}
}

// onceConnected is for a running sandbox whose sidecar had lost the values too.
func (v *secretValues) onceConnected(_ context.Context, s *sandbox.Sandbox) {
	if v.restore(s.Context(), s) {
		if err := s.Enforce(); err != nil {
			slog.Warn("a sidecar lacks a secret's value", "sandbox", s.ID(), "error", err)
		}
	}
}
