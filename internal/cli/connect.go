package cli

import (
	"errors"
	"net/url"
	"os"

	"github.com/spf13/cobra"

	"sallyport/internal/config"
	"sallyport/internal/daemon"
	"sallyport/internal/home"
	"sallyport/internal/sandbox"
	"sallyport/internal/server"
)

func newClient() (*daemon.Client, error) {
	dir, err := home.Find()
	return daemon.NewClient(dir), err
}

// withDaemon makes a command of run, which gets a daemon that is up.
func withDaemon(run func(*cobra.Command, *daemon.Client, []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		c, err := newClient()
		if err == nil {
			_, err = c.Ensure(cmd.Context())
		}
		if err != nil {
			return err
		}
		return run(cmd, c, args)
	}
}

func sandboxPath(id string, rest ...string) string {
	return daemon.Path(daemon.Path("/v1/sandboxes", id), rest...)
}

func getSandbox(cmd *cobra.Command, c *daemon.Client, id string) (info sandbox.Info, err error) {
	if id == "" {
		return info, errors.New("the sandbox's id is empty; see 'launcher ls'")
	}
	err = c.Get(cmd.Context(), sandboxPath(id), &info)
	return info, err
}

func listSandboxes(cmd *cobra.Command, c *daemon.Client) ([]sandbox.Info, error) {
	return selectSandboxes(cmd, c, url.Values{})
}

// namedOrAll returns ids, or if there are none the id of every sandbox.
func namedOrAll(cmd *cobra.Command, c *daemon.Client, ids []string) ([]string, error) {
	if len(ids) > 0 {
		return ids, nil
	}
	sandboxes, err := listSandboxes(cmd, c)
	if err != nil {
		return nil, err
	}
	for _, s := range sandboxes {
		ids = append(ids, s.ID)
	}
	return ids, nil
}

// selectSandboxes returns every page of the list.
func selectSandboxes(cmd *cobra.Command, c *daemon.Client, query url.Values) ([]sandbox.Info, error) {
	for all := []sandbox.Info{}; ; {
		var list server.SandboxList
		err := c.Get(cmd.Context(), "/v1/sandboxes?"+query.Encode(), &list)
		if all = append(all, list.Sandboxes...); err != nil || list.NextCursor == nil {
			return all, err
		}
		query.Set("cursor", *list.NextCursor)
	}
}

// completeSandbox completes a first argument from a daemon that is up already.
func completeSandbox(cmd *cobra.Command, args []string, _ string) (ids []string, _ cobra.ShellCompDirective) {
	if c, err := newClient(); err == nil && len(args) == 0 {
		sandboxes, _ := listSandboxes(cmd, c)
		for _, s := range sandboxes {
			ids = append(ids, s.ID)
		}
	}
	return ids, cobra.ShellCompDirectiveNoFileComp
}

// configPath returns the file that -c names, or else the home's, which may be missing.
func configPath(cmd *cobra.Command, file string) (path string, optional bool, err error) {
	if !cmd.Flags().Changed("config") {
		dir, err := home.Find()
		return dir.Config(), true, err
	}
	if file == "" {
		return "", false, errors.New("-c is empty; name a file, or leave the flag out")
	}
	return file, false, nil
}

// loadConfig reads that file with flags applied, and prints its notes.
func loadConfig(cmd *cobra.Command, file string, flags config.Flags) (*config.Config, error) {
	path, optional, err := configPath(cmd, file)
	if err != nil {
		return nil, err
	}
	load := config.Load
	if optional {
		load = config.LoadDefault
	}
	cfg, err := load(path, os.LookupEnv)
	if err != nil {
		return nil, err
	}
	cwd, err := os.Getwd()
	if err != nil && len(flags.Volumes) > 0 {
		return nil, err
	}
	if err := flags.Apply(cfg, cwd, os.LookupEnv); err != nil {
		return nil, err
	}
	printNotes(cmd, cfg.Notes)
	return cfg, nil
}
