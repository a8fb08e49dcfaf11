package cli

import (
	"maps"
	"slices"

	"sallyport/api"
)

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
	if e.Type == eventOffline {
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
