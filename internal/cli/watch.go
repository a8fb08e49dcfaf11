package cli

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"sallyport/internal/daemon"
	"sallyport/internal/sandbox"
	"sallyport/internal/server"
	"sallyport/internal/text"
)

// eventOffline is our own: the daemon has gone, and every prompt will be sent again.
const eventOffline = "offline"

func newWatchCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "watch",
		Short: "Answer prompts as they come",
		Long: "Answer prompts as they come. While this runs, connections to new places are held for an answer.\n\n" +
			"Use a terminal that no sandbox writes to. Without a terminal it only prints prompts,\n" +
			"for 'launcher approve' and 'launcher deny' to answer.",
		Args: cobra.NoArgs,
		RunE: withDaemon(func(cmd *cobra.Command, c *daemon.Client, _ []string) error {
			ctx, stop := signal.NotifyContext(cmd.Context(), syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
			defer stop()
			events, failed := make(chan rawEvent), make(chan error, 1)
			go func() {
				defer close(events)
				failed <- followEvents(ctx, c, events)
			}()
			var err error
			if !asJSON && isTerminal(os.Stdin) && isTerminal(os.Stdout) {
				err = runInbox(ctx, c, events)
			} else {
				err = printEvents(cmd, events, asJSON)
			}
			if stop(); err != nil {
				return err
			}
			return <-failed
		}),
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print a JSON object a line for each new and closed prompt")
	return cmd
}

// followEvents sends the daemon's events to out until ctx ends. It waits for a
// daemon that has been stopped, but does not start it again.
func followEvents(ctx context.Context, c *daemon.Client, out chan<- rawEvent) error {
	send := func(e rawEvent) {
		select {
		case out <- e:
		case <-ctx.Done():
		}
	}
	conn, err := c.Events(ctx)
	if err != nil {
		return err
	}
	for {
		stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
		for _, raw, err := conn.ReadMessage(); err == nil; _, raw, err = conn.ReadMessage() {
			send(parseEvent(raw))
		}
		stop()
		_ = conn.Close()
		for err = daemon.ErrAway; err != nil; conn, err = c.Events(ctx) {
			if ctx.Err() != nil {
				return nil
			}
			send(rawEvent{Type: eventOffline})
			time.Sleep(200 * time.Millisecond)
		}
	}
}

// printEvents prints each prompt when it is new and when it closes.
func printEvents(cmd *cobra.Command, events <-chan rawEvent, asJSON bool) error {
	told, online := map[string]bool{}, false
	for e := range events {
		var line string
		switch e.Type {
		case server.EventReady:
			say(cmd, "watching for prompts")
			online = true
		case eventOffline:
			if online {
				say(cmd, "the daemon has stopped; waiting for it")
			}
			online = false
		case server.EventPrompt:
			if p := as[server.Prompt](e); !told[p.ID] {
				told[p.ID] = true
				line = fmt.Sprintf("%s  %s wants %s (%s)  %s", p.ID, p.SandboxID, p.Subject, waiting(p), strings.Join(warnings(p), " "))
			}
		case server.EventPromptClosed:
			p := as[sandbox.ClosedPrompt](e)
			delete(told, p.ID)
			line = p.ID + "  " + describeClosed(p)
		}
		var err error
		if line != "" && asJSON {
			err = printJSON(cmd.OutOrStdout(), e.raw)
		} else if line != "" {
			_, err = fmt.Fprintln(cmd.OutOrStdout(), text.Plain(strings.TrimSpace(line)))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func describeClosed(p sandbox.ClosedPrompt) string {
	line := fmt.Sprintf("%s %s for %s", p.On(fmt.Sprintf("%s:%d", p.Host, p.Port)), p.Outcome, p.SandboxID)
	if p.By != "" {
		line += " by " + p.By
	}
	return line
}
