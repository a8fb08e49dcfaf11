package server_test

import (
	"strings"
	"testing"

	"sallyport/api"
	"sallyport/client"
	"sallyport/internal/spec"
)

func TestWebsocketApprovesOnlyWhatItSelects(t *testing.T) {
	for name, o := range map[string]client.WatchOptions{
		"by id":    {IDs: []string{"early", "late"}},
		"by label": {Labels: []string{"team=red", "job"}},
	} {
		t.Run(name, func(t *testing.T) {
			r := newTenants(t)
			team := func(name string) func(*spec.Spec) {
				return func(s *spec.Spec) { s.Labels = map[string]string{"team": name, "job": "1"} }
			}
			r.createFor("alice", "early", team("red"))
			r.createFor("alice", "other", team("blue"))
			events, err := r.as("admin").WatchSome(t.Context(), o)
			r.ok(err)
			defer events.Close()
			r.createFor("alice", "late", team("red"))
			r.createFor("alice", "other-late")

			for _, id := range []string{"other", "other-late"} {
				r.instance(id).Connect(unlisted)
				r.call(204, "POST /v1/prompts/"+r.AwaitPrompt(id, unlisted, 0).ID+"/answer", `{"allow": false}`)
				r.ok(r.Remove(id))
			}
			for _, id := range []string{"early", "late"} {
				r.instance(id).Connect(unlisted)
				r.call(204, "POST /v1/prompts/"+r.AwaitPrompt(id, unlisted, 1).ID+"/answer", `{"allow": true, "scope": "once"}`)
			}
			for answers := 0; answers < 2; {
				e, err := events.Next()
				r.ok(err)
				if e.Type != api.EventGrants && strings.Contains(asJSON(e), "other") {
					t.Errorf("it heard of another sandbox: %s", asJSON(e))
				}
				if rec, ok := e.Body.(api.Record); ok && rec.Kind == api.RecordAnswer {
					answers++
				}
			}
			r.ok(events.Close())
			r.awaitUnattended("late")
		})
	}
}

func TestWebsocketRefusesAnEmptySelection(t *testing.T) {
	r := newRig(t)
	for _, query := range []string{"?sandbox=", "?label=", "?sandbox=a&sandbox="} {
		if _, status := r.dial(query, r.bearer()); status != 400 {
			t.Errorf("%s: got %d", query, status)
		}
	}
}
