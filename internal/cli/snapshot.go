package cli

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"sallyport/internal/config"
	"sallyport/internal/daemon"
	"sallyport/internal/sandbox"
	"sallyport/internal/server"
	"sallyport/internal/spec"
	"sallyport/internal/store/snapshot"
)

func newSnapshotCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "snapshot",
		Short: "Save and restore a sandbox's /workspace",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(newSnapshotSaveCommand(), newSnapshotListCommand(), newSnapshotRestoreCommand(), newSnapshotRemoveCommand())
	return cmd
}

func newSnapshotSaveCommand() *cobra.Command {
	var request server.SaveRequest
	cmd := &cobra.Command{
		Use:               "save [flags] ID [NAME]",
		Short:             "Save a running sandbox's workspace, in place of any snapshot of that name",
		Long:              "Save a running sandbox's /workspace, without its mounts, and print the snapshot's name.\nNAME is the sandbox's id unless it is given. An earlier snapshot of that name is replaced.",
		Args:              cobra.RangeArgs(1, 2),
		ValidArgsFunction: completeSandbox,
		RunE: withDaemon(func(cmd *cobra.Command, c *daemon.Client, args []string) error {
			info, err := getSandbox(cmd, c, args[0])
			if err != nil {
				return err
			}
			request.Name = args[len(args)-1]
			var saved snapshot.Info
			if err := c.Call(cmd.Context(), http.MethodPost, instancePath(info, "snapshots"), request, &saved); err != nil {
				return err
			}
			say(cmd, "saved %d entries, in %s", saved.Contents.Entries, byteSize(saved.Size))
			_, err = fmt.Fprintln(cmd.OutOrStdout(), saved.Name)
			return err
		}),
	}
	cmd.Flags().StringVarP(&request.User, "user", "u", "", "read the files as `USER[:GROUP]`")
	return cmd
}

// instancePath is sandboxPath for that very sandbox, and no later one with its id.
func instancePath(s sandbox.Info, rest ...string) string {
	return sandboxPath(s.ID, rest...) + "?instance=" + s.Instance
}

func listSnapshots(cmd *cobra.Command, c *daemon.Client, client string) ([]snapshot.Info, error) {
	var list server.SnapshotList
	err := c.Get(cmd.Context(), "/v1/snapshots?client="+url.QueryEscape(client), &list)
	return list.Snapshots, err
}

func hasSnapshot(cmd *cobra.Command, c *daemon.Client, client, name string) (bool, error) {
	all, err := listSnapshots(cmd, c, client)
	for _, s := range all {
		if s.Name == name {
			return true, nil
		}
	}
	return false, err
}

func newSnapshotListCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "ls",
		Short: "List snapshots, clients' too",
		Args:  cobra.NoArgs,
		RunE: withDaemon(func(cmd *cobra.Command, c *daemon.Client, _ []string) error {
			all, err := listSnapshots(cmd, c, "")
			if err != nil {
				return err
			}
			return printList(cmd, asJSON, all, "NAME\tSANDBOX\tCLIENT\tSIZE\tAGE", func(s snapshot.Info) []string {
				return []string{s.Name, s.SandboxID, s.Client, byteSize(s.Size), brief(time.Since(s.Created))}
			})
		}),
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print a JSON array")
	return cmd
}

type restoreOptions struct {
	run          runOptions
	client, user string
}

func newSnapshotRestoreCommand() *cobra.Command {
	var o restoreOptions
	cmd := &cobra.Command{
		Use:   "restore [flags] NAME [ID]",
		Short: "Restore a snapshot into a new sandbox, or over a running one's workspace",
		Long: "With ID, replace that sandbox's /workspace by the snapshot; a failure leaves it as it was.\n" +
			"Without, make a sandbox that runs nothing yet, restore into it and print its id.",
		Args: cobra.MatchAll(cobra.RangeArgs(1, 2), func(cmd *cobra.Command, args []string) error {
			if f := cmd.Flags(); len(args) == 2 && (f.Changed("config") || f.Changed("image") || f.Changed("name")) {
				return errors.New("-c, --image and --name are for a new sandbox, so they cannot go with ID")
			}
			return nil
		}),
		RunE: withDaemon(func(cmd *cobra.Command, c *daemon.Client, args []string) error {
			if len(args) == 1 {
				return o.intoNew(cmd, c, args[0])
			}
			info, err := getSandbox(cmd, c, args[1])
			if err != nil {
				return err
			}
			return o.into(cmd, c, args[0], info)
		}),
	}
	f := cmd.Flags()
	f.StringVarP(&o.run.file, "config", "c", "", "make the new sandbox from this `FILE` instead of config.yaml in the home")
	f.StringVar(&o.run.flags.Image, "image", "", "the new sandbox's `IMAGE`")
	f.StringVar(&o.run.name, "name", "", "the new sandbox's `ID`")
	f.StringVar(&o.client, "client", config.AdminClient, "the `CLIENT` whose snapshot it is")
	f.StringVarP(&o.user, "user", "u", "", "write the files as `USER[:GROUP]`")
	return cmd
}

func (o *restoreOptions) into(cmd *cobra.Command, c *daemon.Client, name string, s sandbox.Info) error {
	path := instancePath(s, "restore") + "&client=" + url.QueryEscape(o.client)
	return c.Call(cmd.Context(), http.MethodPost, path, server.RestoreRequest{Snapshot: name, User: o.user}, nil)
}

func (o *restoreOptions) intoNew(cmd *cobra.Command, c *daemon.Client, name string) error {
	if found, err := hasSnapshot(cmd, c, o.client, name); err != nil {
		return err
	} else if !found {
		return fmt.Errorf("there is no snapshot named %q; see 'launcher snapshot ls'", name)
	}
	info, events, err := o.run.createIdle(cmd, c, func(*spec.Spec) {})
	if err != nil {
		return err
	}
	defer events.Close()
	made := foreground{cmd: cmd, client: c, sandbox: info}
	ctx, stop := signal.NotifyContext(cmd.Context(), syscall.SIGINT, syscall.SIGTERM)
	defer stop()
	if err := o.into(withContext(cmd, ctx), c, name, info); err != nil {
		return errors.Join(err, made.remove())
	}
	_, err = fmt.Fprintln(cmd.OutOrStdout(), info.ID)
	return err
}

func newSnapshotRemoveCommand() *cobra.Command {
	var client string
	cmd := &cobra.Command{
		Use:   "rm NAME...",
		Short: "Delete snapshots",
		Args:  cobra.MinimumNArgs(1),
		RunE: withDaemon(func(cmd *cobra.Command, c *daemon.Client, names []string) (errs error) {
			for _, name := range names {
				if found, err := hasSnapshot(cmd, c, client, name); err == nil && !found {
					say(cmd, "%s has no readable snapshot %q", client, name)
				}
				path := daemon.Path("/v1/snapshots", name) + "?client=" + url.QueryEscape(client)
				errs = errors.Join(errs, c.Call(cmd.Context(), http.MethodDelete, path, nil, nil))
			}
			return errs
		}),
	}
	cmd.Flags().StringVar(&client, "client", config.AdminClient, "the `CLIENT` whose snapshots they are")
	return cmd
}
