package cli

import (
	"context"
	"errors"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"sallyport/internal/config"
	"sallyport/internal/localclient"
	"sallyport/internal/project"
	"sallyport/internal/secret"
	"sallyport/internal/secret/source"
	"sallyport/internal/spec"
)

// fetchSecrets gets values from files and commands here, and not in the daemon, since a
// command may need the caller's variables or terminal.
func fetchSecrets(ctx context.Context, secrets []secret.Secret, reach []config.Mount) ([]secret.Secret, error) {
	var fetcher source.Fetcher
	if isTerminal(os.Stderr) {
		fetcher.Terminal = os.Stderr
	}
	return fetcher.Fill(ctx, secrets, reach)
}

// withValues returns wanted with a value for each secret. A sandbox that is to run again keeps
// the mounts that it was made with, so those count too.
func withValues(ctx context.Context, c *localclient.Client, id string, wanted spec.Spec, again bool) (_ spec.Spec, err error) {
	reach := wanted.Reach()
	if again && slices.ContainsFunc(wanted.Config.Secrets, secret.Secret.HasSource) {
		origin, err := c.Origin(ctx, id)
		if err != nil {
			return wanted, err
		}
		reach = append(reach, origin.Reach...)
	}
	wanted.Config.Secrets, err = fetchSecrets(ctx, wanted.Config.Secrets, reach)
	return wanted, err
}

// refreshSecrets gives a sandbox new values from its secrets' files and commands. One that
// fails gets a warning, and keeps the value that it has.
func refreshSecrets(cmd *cobra.Command, c *localclient.Client, id string) error {
	origin, err := c.Origin(cmd.Context(), id)
	if err != nil || !slices.ContainsFunc(origin.Secrets, secret.Secret.HasSource) {
		return nil //nolint:nilerr // the start that follows says what is wrong with the id
	}
	trusted, withheld := project.TrustedSources(c.Home, origin.Project, origin.Origins, origin.Secrets)
	secrets, err := fetchSecrets(cmd.Context(), trusted, origin.Reach)
	if err := errors.Join(withheld, err); err != nil {
		say(cmd, "warning: %v", err)
	}
	return c.SetValues(cmd.Context(), id, secret.Pack(secrets))
}
