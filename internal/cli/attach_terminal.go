package cli

import (
	"context"
	"io"
	"os"

	"github.com/spf13/cobra"

	"sallyport/api"
	"sallyport/internal/localclient"
	"sallyport/internal/terminal"
	"sallyport/internal/terminal/approver"
)

// keyVariable names the key that opens the inbox.
const keyVariable = "SALLYPORT_INBOX_KEY"

func rowsAndColumns() (rows, cols int) {
	if size := terminalSize(); size != nil {
		return int(size.Rows), int(size.Cols)
	}
	return 0, 0
}

// openTerminal returns what attach needs for a command of run or exec, which is nil unless it has a terminal.
func openTerminal(cmd *cobra.Command, c *localclient.Client, s api.Sandbox, hasTerminal bool) (_ *terminal.Terminal, release func()) {
	if !hasTerminal {
		return nil, func() {}
	}
	tty := newTerminal(cmd, c, s, false)
	return tty, followPrompts(cmd, c, s, tty, tty.Show)
}

// newTerminal puts this process's terminal, and cmd's messages to it, in the hands of package terminal.
func newTerminal(cmd *cobra.Command, c *localclient.Client, s api.Sandbox, session bool) *terminal.Terminal {
	key, err := terminal.ParseKey(os.Getenv(keyVariable))
	if err != nil {
		key = terminal.DefaultKey
		say(cmd, "%s: %v. The key is %s", keyVariable, err, key)
	}
	exits := []string{"q back to " + s.ID}
	if session {
		exits = append(exits, terminal.DetachKey+" detach")
		say(cmd, "%s opens the inbox, where %s detaches", key, terminal.DetachKey)
	}
	tty := terminal.New(terminal.Options{
		Out: os.Stdout, Err: cmd.ErrOrStderr(), Size: rowsAndColumns, Key: key, Session: session,
		Inbox: func(ctx context.Context, keys io.Reader, out io.Writer) {
			approver.ShowSandbox(ctx, c.Client, s.Instance, approver.Console{Keys: keys, Out: out, Exits: exits})
		},
	})
	if isTerminal(os.Stderr) {
		cmd.SetErr(tty.Notices())
	}
	return tty
}

// followPrompts passes the sandbox's events to show, until stop is called. Only a session's terminal
// has connections held for it: that of a run does so from its start, and an exec changes nothing.
func followPrompts(cmd *cobra.Command, c *localclient.Client, s api.Sandbox, tty *terminal.Terminal, show func(api.Event)) (stop func()) {
	ctx, stop := context.WithCancel(cmd.Context())
	go c.Follow(ctx, s, tty.Session, show, func() { show(api.Event{Type: approver.EventOffline}) })
	return stop
}
