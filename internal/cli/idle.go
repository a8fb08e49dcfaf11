package cli

import (
	"context"

	"github.com/spf13/cobra"

	"sallyport/internal/api"
	"sallyport/internal/config/secret"
	"sallyport/internal/daemon"
	"sallyport/internal/sandbox"
)

// createIdle makes the sandbox that 'run -d' would, but one that runs only what it is
// later asked to.
func (o runOptions) createIdle(cmd *cobra.Command, c *daemon.Client, edit func(*sandbox.Spec)) (sandbox.Info, *eventStream, error) {
	cfg, err := loadConfig(cmd, o.file, o.flags)
	if err != nil {
		return sandbox.Info{}, nil, err
	}
	o.detach = true
	spec, err := o.spec(cfg, nil)
	if err == nil {
		_, err = c.EnsureRuntime(cmd.Context(), cfg.Sandbox)
	}
	if err != nil {
		return sandbox.Info{}, nil, err
	}
	spec.Idle = true
	edit(&spec)
	return create(cmd, c, api.CreateRequest{ID: o.name, Spec: spec, Values: secret.Pack(spec.Config.Secrets)})
}

// withContext returns a copy of cmd that has another context.
func withContext(cmd *cobra.Command, ctx context.Context) *cobra.Command { //nolint:revive // as in context.WithValue, the parent is first
	within := *cmd
	within.SetContext(ctx)
	return &within
}
