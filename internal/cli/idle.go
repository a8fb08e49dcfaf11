package cli

import (
	"context"

	"github.com/spf13/cobra"

	"sallyport/internal/daemon"
	"sallyport/internal/sandbox"
	"sallyport/internal/secret"
	"sallyport/internal/server"
	"sallyport/internal/spec"
)

// createIdle makes the sandbox that 'run -d' would, but one that runs only what it is
// later asked to.
func (o runOptions) createIdle(cmd *cobra.Command, c *daemon.Client, edit func(*spec.Spec)) (sandbox.Info, *eventStream, error) {
	cfg, err := loadConfig(cmd, o.file, o.flags)
	if err != nil {
		return sandbox.Info{}, nil, err
	}
	o.detach = true
	wanted, err := o.spec(cfg, nil)
	if err == nil {
		_, err = c.EnsureRuntime(cmd.Context(), cfg.Sandbox)
	}
	if err != nil {
		return sandbox.Info{}, nil, err
	}
	wanted.Idle = true
	edit(&wanted)
	return create(cmd, c, server.CreateRequest{ID: o.name, Spec: wanted, Values: secret.Pack(wanted.Config.Secrets)})
}

// withContext returns a copy of cmd that has another context.
func withContext(cmd *cobra.Command, ctx context.Context) *cobra.Command { //nolint:revive // as in context.WithValue, the parent is first
	within := *cmd
	within.SetContext(ctx)
	return &within
}
