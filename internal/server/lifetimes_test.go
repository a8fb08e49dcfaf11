package server_test

import (
	"context"
	"fmt"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"sallyport/api"
	"sallyport/client"
	"sallyport/internal/record"
	"sallyport/internal/sandbox/sandboxtest"
	"sallyport/internal/spec"
	"sallyport/internal/store"
)

func TestKeySetsALifetimeWithinItsTemplates(t *testing.T) {
	r := newTenants(t)
	r.createFor("alice", "a", func(s *spec.Spec) { s.TTL, s.MaxTTL = time.Minute, time.Hour })
	for _, body := range []string{`{}`, `{"ttl_seconds": null}`, `{"ttl_seconds": -1}`, `{"ttl_seconds": 9223372036854775807}`, `{"ttl": 1}`} {
		r.ask(400, "PUT /v1/sandboxes/a/ttl", body, asAlice)
	}
	box, events := r.as("alice").Sandbox("a"), r.open("alice", "a", client.StreamOptions{})
	for _, ttl := range []time.Duration{0, time.Hour + time.Second} {
		if _, err := box.SetTTL(t.Context(), ttl); client.StatusOf(err) != 403 || client.CodeOf(err) != api.CodePolicyWidened {
			t.Errorf("%v: got %v", ttl, err)
		}
	}
	info, err := box.SetTTL(t.Context(), 30*time.Minute)
	if r.ok(err); time.Until(info.Expires).Round(10*time.Minute) != 30*time.Minute || info.ConfigPath != "" {
		t.Errorf("got %+v", info)
	}
	if told := events.await(api.EventSandbox).(api.Sandbox); !told.Expires.Equal(info.Expires) {
		t.Errorf("the stream has the expiry %v", told.Expires)
	}
	if forever := r.call(200, "PUT /v1/sandboxes/a/ttl", `{"ttl_seconds": 0}`).body; strings.Contains(forever, "expires") {
		t.Errorf("the admin got %s", forever)
	}
	_, err = box.SetTTL(t.Context(), time.Millisecond)
	r.ok(err)
	if removed := events.await(api.EventSandboxRemoved).(api.RemovedSandbox); removed.Reason != "expired" {
		t.Errorf("it went for the reason %q", removed.Reason)
	}
}

func TestTiedSandboxGoesWithItsStream(t *testing.T) {
	r := newTenants(t)
	r.createFor("alice", "plain")
	r.ask(409, "GET /v1/sandboxes/plain/events?tie=true", "", asAlice)
	streams := map[string]*stream{}
	for _, id := range []string{"unread", "untied", "left"} {
		r.createFor("alice", id, func(s *spec.Spec) { s.Tied = true })
		streams[id] = r.open("alice", id, client.StreamOptions{Tie: true})
	}
	r.ask(404, "GET /v1/sandboxes/left/events?tie=true", "", asBob)
	watching := r.open("alice", "left", client.StreamOptions{})
	r.ok(r.as("alice").Sandbox("untied").Untie(t.Context()))
	r.ok(streams["untied"].Close())
	r.ok(streams["left"].Close())

	watching.await(api.EventSandboxRemoved)
	removals, err := r.Fleet.Log.Records(store.Filter{Kinds: []record.Kind{record.Removal}, Limit: 10})
	if r.ok(err); len(removals) != 1 || removals[0].Reason != "abandoned" {
		t.Errorf("the removals are %+v", removals)
	}
	if !r.Get("unread").Info().Tied || r.Get("untied").Info().Tied {
		t.Error("the others are not shown as they are")
	}
}

func TestUntiedSandboxIsNotPassedOffAsTied(t *testing.T) {
	r := newTenants(t)
	const tied = `{"id": "a", "tied": true}`
	r.ask(201, "POST /v1/sandboxes", tied, asAlice)
	r.ask(200, "POST /v1/sandboxes", tied, asAlice)
	r.ask(204, "DELETE /v1/sandboxes/a/tie", "", asAlice)
	r.ask(409, "POST /v1/sandboxes", tied, asAlice)
}

func TestTiedCreateWhoseCallerHangsUpLeavesNothing(t *testing.T) {
	for _, step := range []sandboxtest.Step{sandboxtest.Create, sandboxtest.MarkUsed} {
		t.Run(fmt.Sprint(step), func(t *testing.T) {
			r := newTenants(t)
			ctx, hangUp := context.WithCancel(t.Context())
			r.Runtime.Before(step, func(context.Context, string) error { hangUp(); return nil })
			serveDirectly(ctx, r.server.ForClients(), httptest.NewRecorder(), "POST /v1/sandboxes", strings.NewReader(`{"tied": true}`), asAlice)
			if ctx.Err() == nil || len(r.Fleet.List()) > 0 || len(r.Runtime.Instances()) > 0 {
				t.Errorf("the caller has left (%v), and there are %v and %v", ctx.Err(), r.Fleet.List(), r.Runtime.Instances())
			}
		})
	}
}

// lifetimeRoutes are left to TestLifetimeRoutesFitTheDocument, since one of them does not end by itself.
var lifetimeRoutes = []string{"GET /v1/sandboxes/{id}/events", "GET /v1/sandboxes/{id}/log", "PUT /v1/sandboxes/{id}/ttl", "DELETE /v1/sandboxes/{id}/tie"}

func TestLifetimeRoutesFitTheDocument(t *testing.T) {
	r := newTenants(t)
	doc, operations := r.document()
	box := r.createFor("alice", "a", func(s *spec.Spec) { s.Tied = true })
	events := r.open("alice", "a", client.StreamOptions{Tie: true, Records: true})
	box.Connect(listed).Works()
	events.await(api.EventConnections)
	box.Reaches(unlisted)
	events.await(api.EventPrompt)
	for _, pattern := range lifetimeRoutes {
		r.wantDocumented(operations[pattern], r.ask(404, wildcard.ReplaceAllString(pattern, "a"), "", asBob))
	}
	for i, status := range []int{200, 200, 204} {
		pattern := lifetimeRoutes[i+1]
		r.wantDocumented(operations[pattern], r.ask(status, wildcard.ReplaceAllString(pattern, "a"), `{"ttl_seconds": 600}`, asAlice))
	}
	r.ok(r.Remove("a"))
	events.await(api.EventSandboxRemoved)

	schemas := map[api.EventType]string{
		api.EventPrompt: "Prompt", api.EventPromptClosed: "ClosedPrompt", api.EventSandbox: "Sandbox", api.EventConnections: "Connections", api.EventRecord: "Record",
	}
	for _, e := range events.seen {
		r.wantFit("an event", doc.Components.Schemas["SandboxEvent"], asJSON(e))
		if name := schemas[e.Type]; name != "" {
			r.wantFit(name, doc.Components.Schemas[name], asJSON(e.Body))
		}
	}
}
