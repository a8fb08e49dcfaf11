package cli

import (
	"errors"
	"fmt"
	"net/http"

	"github.com/spf13/cobra"

	"sallyport/internal/daemon"
	"sallyport/internal/server"
)

func newStartCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "start ID...",
		Short: "Start stopped sandboxes again, with their files",
		Long: "Start stopped sandboxes again, with their files, their grants and their current policy.\n\n" +
			"An image's own command starts anew. One that was given to 'run' does not: use 'exec'.",
		Args:              cobra.MinimumNArgs(1),
		ValidArgsFunction: completeSandbox,
		RunE: withDaemon(func(cmd *cobra.Command, c *daemon.Client, ids []string) (err error) {
			for _, id := range ids {
				var started server.Started
				err = errors.Join(err, c.Call(cmd.Context(), http.MethodPost, sandboxPath(id, "start"), nil, &started))
				printNotes(cmd, started.Notes)
			}
			return err
		}),
	}
}

func newURLCommand() *cobra.Command {
	var page, asJSON bool
	cmd := &cobra.Command{
		Use:   "url ID",
		Short: "Print the address of a sandbox's AIO API, token included",
		Long: "Print the base URL for an AIO client. It leads to the image's own server on an AIO image,\n" +
			"and to the agent on any other. Whoever has it can run commands in the sandbox.",
		Example:           `  curl "$(launcher url ID)/v1/sandbox"`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: completeSandbox,
		RunE: withDaemon(func(cmd *cobra.Command, c *daemon.Client, args []string) error {
			relay, err := openRelay(cmd, c, args[0])
			switch {
			case err != nil:
			case asJSON:
				err = printJSON(cmd.OutOrStdout(), relay)
			case page:
				_, err = fmt.Fprintln(cmd.OutOrStdout(), relay.Page)
			default:
				_, err = fmt.Fprintln(cmd.OutOrStdout(), relay.URL)
			}
			return err
		}),
	}
	cmd.Flags().BoolVar(&page, "page", false, "print the address for a browser, with the token as its password")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print both, and the token")
	return cmd
}

func openRelay(cmd *cobra.Command, c *daemon.Client, id string) (relay server.Relay, err error) {
	err = c.Call(cmd.Context(), http.MethodPost, sandboxPath(id, "relay"), nil, &relay)
	return relay, err
}
