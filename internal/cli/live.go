package cli

import (
	"errors"
	"fmt"
	"net/http"
	"os"

	"github.com/spf13/cobra"

	"sallyport/internal/approval"
	"sallyport/internal/config"
	"sallyport/internal/daemon"
	"sallyport/internal/secret"
	"sallyport/internal/server"
)

// change sends a change of policy, which is in force when it returns, and prints its notes.
func change(cmd *cobra.Command, c *daemon.Client, method, path string, body any) error {
	var changed server.Changed
	err := c.Call(cmd.Context(), method, path, body, &changed)
	printNotes(cmd, changed.Notes)
	return err
}

func newAllowCommand() *cobra.Command {
	var scope string
	cmd := &cobra.Command{
		Use:               "allow ID RULE",
		Short:             "Let a running sandbox reach NAME, *.NAME or NAME:PORT",
		Args:              cobra.ExactArgs(2),
		ValidArgsFunction: completeSandbox,
		RunE: withDaemon(func(cmd *cobra.Command, c *daemon.Client, args []string) error {
			return change(cmd, c, http.MethodPost, sandboxPath(args[0], "allow"), server.AllowRequest{Rule: args[1], Scope: scope})
		}),
	}
	cmd.Flags().StringVar(&scope, "for", string(approval.Sandbox), "the grant's `SCOPE`: temporary, sandbox or always")
	return cmd
}

func newRevokeCommand() *cobra.Command {
	return &cobra.Command{
		Use:               "revoke ID RULE",
		Short:             "Take a rule from a sandbox, and close the connections that it allowed",
		Args:              cobra.ExactArgs(2),
		ValidArgsFunction: completeSandbox,
		RunE: withDaemon(func(cmd *cobra.Command, c *daemon.Client, args []string) error {
			return change(cmd, c, http.MethodPost, sandboxPath(args[0], "revoke"), server.RevokeRequest{Rule: args[1]})
		}),
	}
}

func newModeCommand() *cobra.Command {
	return &cobra.Command{
		Use:               "mode ID MODE",
		Short:             "Switch a sandbox to open, isolated or allowlist",
		Args:              cobra.ExactArgs(2),
		ValidArgsFunction: completeSandbox,
		RunE: withDaemon(func(cmd *cobra.Command, c *daemon.Client, args []string) error {
			return change(cmd, c, http.MethodPut, sandboxPath(args[0], "mode"), server.ModeRequest{Mode: args[1]})
		}),
	}
}

func newReloadCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "reload [ID]",
		Short: "Apply the config file's network settings again, to one sandbox or all",
		Long: "Read a sandbox's config file again, with the flags that it was started with, and apply\n" +
			"its sandbox.network and sandbox.secrets. Grants and revocations stay.",
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: completeSandbox,
		RunE: withDaemon(func(cmd *cobra.Command, c *daemon.Client, ids []string) (err error) {
			if ids, err = namedOrAll(cmd, c, ids); err != nil {
				return err
			}
			for _, id := range ids {
				if failed := reload(cmd, c, id); failed != nil {
					err = errors.Join(err, fmt.Errorf("%s: %w", id, failed))
				}
			}
			return err
		}),
	}
}

// reload reads the file here, not in the daemon, since its variables are the caller's.
func reload(cmd *cobra.Command, c *daemon.Client, id string) error {
	var origin server.Origin
	if err := c.Get(cmd.Context(), daemon.Path("/local/sandboxes", id, "origin"), &origin); err != nil {
		return err
	}
	digest := config.Digest(origin.ConfigPath)
	p, notes, err := config.LoadPolicy(origin.ConfigPath, origin.ConfigPath == c.Home.Config(), os.LookupEnv)
	if err != nil {
		return err
	}
	printNotes(cmd, notes)
	if _, err := origin.Flags.ApplyNetwork(&p.Network); err != nil {
		return err
	}
	if p.Secrets, err = origin.Flags.ApplySecrets(p.Secrets, os.LookupEnv); err != nil {
		return err
	}
	body := server.Reload{Network: p.Network, ConfigDigest: digest, Secrets: p.Secrets, Values: secret.Pack(p.Secrets)}
	return change(cmd, c, http.MethodPut, daemon.Path("/local/sandboxes", id, "network"), body)
}
