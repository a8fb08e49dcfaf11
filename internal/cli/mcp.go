package cli

import (
	"context"
	"io"
	"net/http"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"sallyport/api/commands"
	"sallyport/internal/agentclient"
	"sallyport/internal/config"
	"sallyport/internal/daemon"
	"sallyport/internal/sandbox"
	"sallyport/internal/server/mcp"
	"sallyport/internal/spec"
)

func newMCPCommand() *cobra.Command {
	var o runOptions
	cmd := &cobra.Command{
		Use:   "mcp [-c FILE]",
		Short: "Serve a sandbox to an MCP host, over stdin and stdout",
		Long: "Serve a sandbox's commands and files as MCP tools, over stdin and stdout.\n\n" +
			"The sandbox is made from the config file at the first tool call, and goes when this\n" +
			"command ends. No tool can answer a prompt or change the policy; use 'launcher ui'.",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return serveMCP(cmd, o) },
	}
	cmd.Flags().StringVarP(&o.file, "config", "c", "", "read this `FILE` instead of config.yaml in the home")
	cmd.Flags().StringVar(&o.flags.Runtime, "runtime", "", "the `RUNTIME`: docker, or process for this machine's own programs")
	return cmd
}

func serveMCP(cmd *cobra.Command, o runOptions) error {
	// The file is read again for each sandbox. A mistake is better shown now.
	if _, err := loadConfig(cmd, o.file, o.flags); err != nil {
		return err
	}
	c, err := newClient()
	if err != nil {
		return err
	}
	if isTerminal(os.Stdin) {
		say(cmd, "waiting for an MCP host's messages on stdin; Ctrl-C ends it")
	}
	ctx, stop := signal.NotifyContext(cmd.Context(), syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	// Caught, so that a closed stdout leaves time to remove the sandbox. The signal itself
	// ends nothing, since a connection to a daemon that has stopped raises it too.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	context.AfterFunc(ctx, stop)
	err = mcp.Serve(ctx, func(ctx context.Context) (mcp.Sandbox, error) { return openForMCP(ctx, cmd, c, o) }, os.Stdin, hostOutput{os.Stdout, stop})
	if ctx.Err() != nil {
		return nil
	}
	return err
}

// hostOutput calls gone when a write fails, which means that the MCP host has left.
type hostOutput struct {
	io.WriteCloser
	gone func()
}

func (o hostOutput) Write(p []byte) (int, error) {
	n, err := o.WriteCloser.Write(p)
	if err != nil {
		o.gone()
	}
	return n, err
}

// mcpSandbox is a foreground sandbox, used through the routes that a client has.
type mcpSandbox struct {
	foreground
	tools   config.Tools
	release context.CancelFunc
}

func openForMCP(ctx context.Context, cmd *cobra.Command, c *daemon.Client, o runOptions) (mcp.Sandbox, error) {
	m := &mcpSandbox{foreground: foreground{cmd: cmd, client: c}}
	ctx, m.release = context.WithCancel(ctx)
	info, events, err := o.createIdle(withContext(cmd, ctx), c, func(wanted *spec.Spec) {
		wanted.Foreground, wanted.Labels, m.tools = true, mcp.Labels(), wanted.Config.Tools
	})
	if err != nil {
		m.release()
		return nil, err
	}
	m.sandbox = info
	about, _ := c.Describe(ctx) // only for messages
	say(cmd, "sandbox %s, in %s mode; approvals and traffic at %s (sign in with 'launcher ui')", info.ID, info.Mode, about.URL)
	go m.own(ctx, events, &notices{cmd: cmd, page: about.URL})
	return m, nil
}

func (m *mcpSandbox) run(ctx context.Context, request any, route ...string) (result sandbox.CommandResult, err error) {
	if err = m.client.Revive(ctx); err == nil {
		err = m.client.Call(ctx, http.MethodPost, instancePath(m.sandbox, route...), request, &result)
	}
	return result, err
}

func (m *mcpSandbox) Exec(ctx context.Context, req commands.ExecRequest) (sandbox.CommandResult, error) {
	return m.run(ctx, req, "exec")
}

func (m *mcpSandbox) RunBash(ctx context.Context, req commands.RunBashRequest) (sandbox.CommandResult, error) {
	return m.run(ctx, req, "run_bash")
}

func (m *mcpSandbox) RunPython(ctx context.Context, req commands.RunPythonRequest) (sandbox.CommandResult, error) {
	return m.run(ctx, req, "run_python")
}

func (m *mcpSandbox) Write(ctx context.Context, process string, req commands.WriteRequest) (sandbox.CommandResult, error) {
	return m.toProcess(ctx, process, "stdin", req)
}

func (m *mcpSandbox) Stop(ctx context.Context, process string) (sandbox.CommandResult, error) {
	return m.toProcess(ctx, process, "stop", nil)
}

// toProcess checks the id, since a model chose it and it goes in a path on the admin's socket.
func (m *mcpSandbox) toProcess(ctx context.Context, process, verb string, request any) (sandbox.CommandResult, error) {
	if !commands.IsProcessID(process) {
		return sandbox.CommandResult{}, commands.UnknownProcess(process)
	}
	return m.run(ctx, request, "processes", process, verb)
}

func (m *mcpSandbox) Files(ctx context.Context) (*agentclient.Files, error) {
	return m.client.Files(m.sandbox), m.client.Revive(ctx)
}

func (m *mcpSandbox) Network(ctx context.Context) (n sandbox.Network, err error) {
	if err = m.client.Revive(ctx); err == nil {
		err = m.client.Get(ctx, instancePath(m.sandbox, "network"), &n)
	}
	return n, err
}

func (m *mcpSandbox) Tools() config.Tools { return m.tools }

func (m *mcpSandbox) Ended(ctx context.Context) bool {
	var now sandbox.Info
	if err := m.client.Get(ctx, sandboxPath(m.sandbox.ID), &now); err != nil {
		return daemon.IsStatus(err, http.StatusNotFound)
	}
	return now.Instance != m.sandbox.Instance || now.State == sandbox.Stopped
}

func (m *mcpSandbox) Remove() {
	defer m.release()
	if err := m.remove(); err != nil {
		say(m.cmd, "%v", err)
	}
}
