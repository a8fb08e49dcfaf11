package approver

import (
	"context"
	"maps"
	"slices"
	"time"

	"sallyport/api"
	"sallyport/client"
)

// EventOffline comes from Follow itself: the daemon has gone, and the next one will
// send every prompt again.
const EventOffline api.EventType = "offline"

// Follow sends the daemon's events to out until ctx ends. It waits for a
// daemon that has been stopped, but does not start it again.
func Follow(ctx context.Context, c *client.Client, out chan<- api.Event) error {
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
			send(api.Event{Type: EventOffline})
			time.Sleep(200 * time.Millisecond)
		}
	}
}

// promptTracker finds out what became of the prompts that closed while the daemon was out of reach.
type promptTracker struct {
	open         map[string]api.Prompt // by id
	missing      map[string]api.Prompt // open before the break, and not sent again since
	reconnecting map[string]bool       // by sandbox
	answers      []api.ClosedPrompt
	ready        bool
}

func newPromptTracker() *promptTracker {
	return &promptTracker{open: map[string]api.Prompt{}, missing: map[string]api.Prompt{}, reconnecting: map[string]bool{}}
}

// follow takes each event, and returns the prompts that it shows to have closed unseen.
func (t *promptTracker) follow(e api.Event) (closed []api.ClosedPrompt) {
	switch body := e.Body.(type) {
	case api.Prompt:
		t.open[body.ID] = body
		delete(t.missing, body.ID)
	case api.ClosedPrompt:
		delete(t.open, body.ID)
	case api.AnswerList:
		t.answers = body.Answers
	case api.Sandbox:
		delete(t.reconnecting, body.ID)
		if body.State == api.StateReconnecting {
			t.reconnecting[body.ID] = true
		}
	case api.RemovedSandbox:
		delete(t.reconnecting, body.ID)
	}
	if e.Type == EventOffline {
		maps.Copy(t.missing, t.open)
		clear(t.open)
		clear(t.reconnecting)
		t.ready = false
	}
	if t.ready = t.ready || e.Type == api.EventReady; !t.ready || len(t.missing) == 0 {
		return nil
	}
	for _, c := range slices.Backward(t.answers) {
		if _, ok := t.missing[c.ID]; ok {
			closed = append(closed, c)
			delete(t.missing, c.ID)
		}
	}
	for id, p := range t.missing {
		if !t.reconnecting[p.SandboxID] {
			closed = append(closed, api.ClosedPrompt{ID: id, SandboxID: p.SandboxID, Subject: p.Subject, Outcome: api.OutcomeWithdrawn})
			delete(t.missing, id)
		}
	}
	return closed
}
