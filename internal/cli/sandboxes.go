package cli

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"sallyport/internal/agentproto"
	"sallyport/internal/approval"
	"sallyport/internal/daemon"
	"sallyport/internal/sandbox"
	"sallyport/internal/text"
)

// execPatience is how long exec waits for a sandbox that is starting or reconnecting.
const execPatience = 20 * time.Second

func newExecCommand() *cobra.Command {
	var command agentproto.Command
	var scope string
	var timeout timeoutFlag
	cmd := &cobra.Command{
		Use:   "exec [flags] ID -- COMMAND...",
		Short: "Run a command in a running sandbox",
		Long: "Run a command in a running sandbox. Streams, the terminal, signals and the exit code pass\n" +
			"through; 124 is a timeout and 125 the launcher's own failure.\n\n" +
			"With --scope it runs in a shell that keeps its directory, variables and functions until it is\n" +
			"given 'exit'. One argument is then a line of shell, stdin is empty, and all output is text on stdout.",
		Example:           "  launcher exec --scope build box -- cd src\n  launcher exec --scope build --timeout 5m box -- 'make | tail'",
		Args:              cobra.MinimumNArgs(2),
		ValidArgsFunction: completeSandbox,
		Annotations:       map[string]string{passesExitCode: "yes"},
		RunE: withDaemon(func(cmd *cobra.Command, c *daemon.Client, args []string) error {
			// Flags stop at the id, so that the command's own need no "--".
			if err := cmd.Flags().Parse(args[1:]); err != nil {
				return err
			}
			if command.Args = cmd.Flags().Args(); len(command.Args) == 0 {
				return errors.New("exec needs a command: launcher exec ID -- COMMAND")
			}
			if cmd.Flags().Changed("scope") {
				return executeInScope(cmd, c, args[0], scope, command, time.Duration(timeout))
			}
			return execute(cmd, c, args[0], command, time.Duration(timeout))
		}),
	}
	f := cmd.Flags()
	f.SetInterspersed(false)
	f.StringArrayVarP(&command.Env, "env", "e", nil, "set a variable, as `KEY[=VALUE]`; without a value it is the caller's")
	f.StringVarP(&command.Dir, "workdir", "w", "", "the working `DIR` in the sandbox")
	f.StringVarP(&command.User, "user", "u", "", "run as `USER[:GROUP]`")
	f.StringVar(&scope, "scope", "", "run in the persistent shell of this `NAME`")
	f.Var(&timeout, "timeout", "kill the command's process group after this `TIME`, like 30 or 5m")
	return cmd
}

func execute(cmd *cobra.Command, c *daemon.Client, id string, command agentproto.Command, timeout time.Duration) error {
	ctx := cmd.Context()
	info, err := getSandbox(cmd, c, id)
	if err != nil {
		return err
	}
	command.ID, command.Terminal, command.Env = approval.NewID(), terminalSize(), withCallerValues(command.Env)
	inside := c.Agent(info)
	err = inside.Start(ctx, command)
	for deadline := time.Now().Add(execPatience); errors.Is(err, agentproto.ErrUnreachable) && time.Now().Before(deadline); {
		time.Sleep(100 * time.Millisecond)
		if err = c.Revive(ctx); err == nil {
			err = inside.Start(ctx, command)
		}
	}
	if start, ok := errors.AsType[*agentproto.StartError](err); ok {
		return exitWith(start.Code, err)
	} else if err != nil {
		return err
	}
	code, err := attachWithin(ctx, c, inside, command, timeout)
	if err != nil {
		return err
	}
	return exitCode(code)
}

// withCallerValues gives a bare KEY the caller's value, and drops it if there is none.
func withCallerValues(entries []string) (env []string) {
	for _, entry := range entries {
		if strings.Contains(entry, "=") {
			env = append(env, entry)
		} else if value, ok := os.LookupEnv(entry); ok {
			env = append(env, entry+"="+value)
		}
	}
	return env
}

func newListCommand() *cobra.Command {
	var asJSON, quiet bool
	var states, labels []string
	cmd := &cobra.Command{
		Use:     "ls",
		Aliases: []string{"ps"},
		Short:   "List sandboxes",
		Args:    cobra.NoArgs,
		RunE: withDaemon(func(cmd *cobra.Command, c *daemon.Client, _ []string) error {
			sandboxes, err := selectSandboxes(cmd, c, url.Values{"state": states, "label": labels})
			if err != nil {
				return err
			}
			if !quiet {
				if !asJSON && slices.ContainsFunc(sandboxes, func(s sandbox.Info) bool { return s.ConfigChanged }) {
					defer say(cmd, "a config file has changed; 'launcher reload' applies its network settings, and the others need a new sandbox")
				}
				return printList(cmd, asJSON, sandboxes, "ID\tSTATE\tMODE\tRUNTIME\tIMAGE\tAGE\tCLIENT\tPORTS\tCOMMAND", sandboxRow)
			}
			for _, s := range sandboxes {
				_, err = fmt.Fprintln(cmd.OutOrStdout(), s.ID)
			}
			return err
		}),
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print a JSON array")
	cmd.Flags().BoolVarP(&quiet, "quiet", "q", false, "print only ids")
	cmd.Flags().StringArrayVar(&states, "state", nil, "list only those in this `STATE`; may be repeated")
	cmd.Flags().StringArrayVar(&labels, "label", nil, "list only those with this label, as `KEY[=VALUE]`")
	return cmd
}

func sandboxRow(s sandbox.Info) []string {
	state := string(s.State)
	if s.ExitCode != nil {
		state = fmt.Sprintf("%s (%d)", state, *s.ExitCode)
	}
	if s.ConfigChanged {
		state += ", config changed"
	}
	var ports []string
	for _, p := range s.Ports {
		ports = append(ports, fmt.Sprintf("%d:%d", p.Host, p.Sandbox))
	}
	return []string{
		s.ID, state, s.Mode.String(), s.Runtime, s.Image, brief(time.Since(s.Created)), s.Client,
		strings.Join(ports, ","), text.Clip(strings.Join(s.Command, " "), 40),
	}
}

func newRemoveCommand() *cobra.Command {
	return &cobra.Command{
		Use:               "rm ID...",
		Short:             "End sandboxes and delete them, with their files",
		Args:              cobra.MinimumNArgs(1),
		ValidArgsFunction: completeSandbox,
		RunE: withDaemon(func(cmd *cobra.Command, c *daemon.Client, ids []string) error {
			errs := make([]error, len(ids))
			var group errgroup.Group
			group.SetLimit(8)
			for i, id := range ids {
				group.Go(func() error {
					errs[i] = remove(cmd, c, id)
					return nil
				})
			}
			return errors.Join(group.Wait(), errors.Join(errs...))
		}),
	}
}

// remove succeeds for a sandbox that is gone already, so that a script can repeat it.
func remove(cmd *cobra.Command, c *daemon.Client, id string) error {
	_, err := getSandbox(cmd, c, id)
	if daemon.IsStatus(err, http.StatusNotFound) {
		say(cmd, "there is no sandbox %q, so nothing to remove", id)
		return nil
	} else if err != nil {
		return err
	}
	return c.Call(cmd.Context(), http.MethodDelete, sandboxPath(id), nil, nil)
}
