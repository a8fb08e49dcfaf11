package cli

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"sallyport/api"
	"sallyport/client"
	"sallyport/internal/localclient"
	"sallyport/internal/text"
)

// eventOffline comes from followEvents itself: the daemon has gone, and the next one will
// send every prompt again.
const eventOffline api.EventType = "offline"

func newWatchCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "watch",
		Short: "Answer prompts as they come",
		Long: "Answer prompts as they come. While this runs, connections to new places are held for an answer.\n\n" +
			"Use a terminal that no sandbox writes to. Without a terminal it only prints prompts,\n" +
			"for 'launcher approve' and 'launcher deny' to answer.",
		Args: cobra.NoArgs,
		RunE: withDaemon(func(cmd *cobra.Command, c *localclient.Client, _ []string) error {
			ctx, stop := signal.NotifyContext(cmd.Context(), syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
			defer stop()
			events, failed := make(chan api.Event), make(chan error, 1)
			go func() {
				defer close(events)
				failed <- followEvents(ctx, c, events)
			}()
			var err error
			if !asJSON && isTerminal(os.Stdin) && isTerminal(os.Stdout) {
				err = runInbox(ctx, c.Client, events)
			} else {
				err = printEvents(cmd, events, asJSON)
			}
			stop()
			if err != nil {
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
func followEvents(ctx context.Context, c *localclient.Client, out chan<- api.Event) error {
	tracker := newPromptTracker()
	send := func(e api.Event) {
		all := []api.Event{e}
		for _, closed := range tracker.follow(e) {
			all = append(all, api.Event{Type: api.EventPromptClosed, Body: closed})
		}
		for _, e := range all {
			select {
			case out <- e:
			case <-ctx.Done():
			}
		}
	}
	events, err := c.Watch(ctx)
	if err != nil {
		return err
	}
	for {
		for e, err := events.Next(); err == nil; e, err = events.Next() {
			send(e)
		}
		_ = events.Close()
		for err = client.ErrUnreachable; err != nil; events, err = c.Watch(ctx) {
			if ctx.Err() != nil {
				return nil
			}
			send(api.Event{Type: eventOffline})
			time.Sleep(200 * time.Millisecond)
		}
	}
}

// printEvents prints each prompt when it is new and when it closes. For people, it also says
// when a prompt's warnings change, and when its program leaves.
func printEvents(cmd *cobra.Command, events <-chan api.Event, asJSON bool) error {
	known, online := map[string]api.Prompt{}, false
	for e := range events {
		var line string
		switch e.Type {
		case api.EventReady:
			say(cmd, "watching for prompts")
			online = true
		case eventOffline:
			if online {
				say(cmd, "the daemon has stopped; waiting for it")
			}
			online = false
		case api.EventSandbox:
			if s := e.Body.(api.Sandbox); !online && s.State == api.StateReconnecting {
				sayUnreported(cmd, s.ID)
			}
		case api.EventPrompt:
			p := e.Body.(api.Prompt)
			if before, ok := known[p.ID]; !ok || !asJSON && !slices.Equal(warnings(p), warnings(before)) {
				line = fmt.Sprintf("%s  %s wants %s (%s)  %s", p.ID, p.SandboxID, p.Subject, waiting(p), strings.Join(warnings(p), " "))
			} else if p.ProgramLeft && !before.ProgramLeft && !asJSON {
				line = fmt.Sprintf("%s  %s: %s", p.ID, p.Subject, retryNote(p))
			}
			known[p.ID] = p
		case api.EventPromptClosed:
			p := e.Body.(api.ClosedPrompt)
			delete(known, p.ID)
			line = p.ID + "  " + describeClosed(p)
		}
		var err error
		if line != "" && asJSON {
			err = printJSON(cmd.OutOrStdout(), e)
		} else if line != "" {
			_, err = fmt.Fprintln(cmd.OutOrStdout(), text.Plain(strings.TrimSpace(line)))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func describeClosed(p api.ClosedPrompt) string {
	line := fmt.Sprintf("%s %s for %s", p.Subject, p.Outcome, p.SandboxID)
	if p.By != "" {
		line += " by " + p.By
	}
	if p.Scope == "" {
		return line
	}
	scope := describeScope(p.Scope, p.TemporarySeconds)
	if p.Rule != "" && p.Rule != p.Address() {
		scope = p.Rule + " " + scope
	}
	return line + " (" + scope + ")"
}

// describeScope says how long an answer lasts. It does not round, since it says what is granted.
func describeScope(scope api.Scope, seconds int) string {
	switch {
	case scope == api.ScopeSandbox:
		return "for this sandbox"
	case scope != api.ScopeTemporary:
		return string(scope)
	case seconds == 0: // an answer from before its duration was logged
		return "for a while"
	case seconds%60 == 0:
		return fmt.Sprintf("for %dm", seconds/60)
	}
	return fmt.Sprint("for ", time.Duration(seconds)*time.Second)
}
