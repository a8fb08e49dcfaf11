package server_test

import (
	"context"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"sallyport/api"
	et "sallyport/internal/egress/egresstest"
	"sallyport/internal/record"
	"sallyport/internal/store"
)

func TestPendingPromptsComeFirst(t *testing.T) {
	r := newRig(t)
	r.Create("a", r.Spec()).Reaches(unlisted)
	p := r.AwaitPrompt("a", unlisted, 0)
	for range 2 {
		if first := r.attend().seen[0]; first["type"] != string(api.EventPrompt) || first["id"] != p.ID {
			t.Errorf("the first event is %v", first)
		}
	}
}

func TestFirstAnswerWinsAndEveryoneIsTold(t *testing.T) {
	r := newRig(t)
	box := r.Create("a", r.Spec())
	first, second, bystander := r.attend(), r.attend(), r.attend()
	conn := box.Connect(unlisted)
	id := first.await(api.EventPrompt)["id"].(string)
	bystander.await(api.EventPrompt)

	if failure := first.say(`{"type":"answer","id":"` + id + `","allow":true}`); failure != "" || !conn.Works() {
		t.Fatalf("the answer gave %q, and the connection %d", failure, conn.Status())
	}
	if failure := second.say(`{"type":"answer","id":"` + id + `","allow":false}`); !strings.Contains(failure, "already allowed by admin") {
		t.Errorf("the second answer gave %q", failure)
	}
	r.call(http.StatusConflict, "POST /v1/prompts/"+id+"/answer", `{"allow":false}`)
	if closed := bystander.await(api.EventPromptClosed); closed["outcome"] != "allowed" || closed["by"] != "admin via the API at 127.0.0.1" {
		t.Errorf("the bystander was told %v", closed)
	}
}

func TestBadAnswerChangesNothing(t *testing.T) {
	r := newRig(t)
	r.Create("a", r.Spec()).Reaches("me.github.io:7000")
	id, a := r.AwaitPrompt("a", "me.github.io:7000", 0).ID, r.attend()
	for _, fields := range []string{
		`"scope":"once"`, `"allow":"yes"`, `"allow":true,"scpoe":"once"`, `"allow":true,"scope":"forever"`,
		`"allow":true,"rule":"*"`, `"allow":true,"rule":"other.test:7000"`, `"allow":true,"rule":"*.github.io:7000"`,
	} {
		r.call(http.StatusBadRequest, "POST /v1/prompts/"+id+"/answer", "{"+fields+"}")
		if a.say(`{"type":"answer","id":"`+id+`",`+fields+"}") == "" {
			t.Errorf("the websocket took %s", fields)
		}
	}
	if a.say("nonsense") == "" || a.say(`{"type":"other","id":"`+id+`","allow":true}`) == "" {
		t.Error("the websocket took what is no answer")
	}
	r.call(http.StatusRequestEntityTooLarge, "POST /v1/prompts/"+id+"/answer", strings.Repeat(" ", 100<<10)+`{"allow":true}`)
	r.call(http.StatusNotFound, "POST /v1/prompts/other/answer", `{"allow":true}`)
	if len(r.Inbox.Prompts()) != 1 || len(r.Inbox.Grants()) != 0 {
		t.Errorf("the prompts are %+v, and the grants %+v", r.Inbox.Prompts(), r.Inbox.Grants())
	}
}

func TestNothingIsHeldForAnObserverOrAnApproverThatLeft(t *testing.T) {
	r := newRig(t)
	box := r.Create("a", r.Spec())
	r.ok(r.attend().Close())
	et.Eventually(t, "the approver is missed", func() bool { return !r.server.Watched() })
	observer, _ := r.dial("?observe=true", r.bearer())
	if status := box.Connect(unlisted).Status(); status != http.StatusForbidden {
		t.Errorf("got %d", status)
	}
	observer.await(api.EventPrompt)
}

// attendNarrowly is attend, on a socket whose buffers the kernel does not grow to megabytes.
func (r *rig) attendNarrowly() *approver {
	const buffer = 64 << 10
	narrow := httptest.NewUnstartedServer(r.server.Network())
	narrow.Config.ConnContext = func(ctx context.Context, c net.Conn) context.Context {
		_ = c.(*net.TCPConn).SetWriteBuffer(buffer)
		return ctx
	}
	narrow.Start()
	r.Cleanup(narrow.Close)
	there := *r
	there.network = narrow
	a := there.attend()
	r.ok(a.NetConn().(*net.TCPConn).SetReadBuffer(buffer))
	return a
}

func TestStalledApproverHoldsUpNobody(t *testing.T) {
	r := newRig(t)
	box, stalled := r.Create("a", r.Spec(listed)), r.attendNarrowly()
	// These records are several times what its socket holds.
	stored := make(chan error)
	huge := record.Record{Kind: record.Policy, Verdict: record.Allow, Detail: strings.Repeat("x", 32<<10)}
	r.Fleet.Log.Append(store.Entry{Records: slices.Repeat([]record.Record{huge}, 48)}, func(err error) { go func() { stored <- err }() })
	r.ok(<-stored)
	if !box.Reaches(listed) {
		t.Fatal("the policy is not in force")
	}
	stalled.await(api.EventRecord) // the one event that it reads of them

	quick := r.attend()
	conn := box.Connect(unlisted)
	id := quick.await(api.EventPrompt)["id"].(string)
	if failure := quick.say(`{"type":"answer","id":"` + id + `","allow":true}`); failure != "" || !conn.Works() {
		t.Errorf("the answer gave %q, and the connection %d", failure, conn.Status())
	}
	stalled.await(api.EventGrants)
}

func TestWebsocketsAreCapped(t *testing.T) {
	r := newRig(t)
	var open []*approver
	for {
		a, status := r.dial("?observe=true", r.bearer())
		if status == http.StatusServiceUnavailable && len(open) > 0 {
			break
		} else if open = append(open, a); a == nil || len(open) > 1000 {
			t.Fatalf("websocket %d got %d", len(open), status)
		}
	}
	r.ok(open[0].Close())
	et.Eventually(t, "there is room again", func() bool {
		a, _ := r.dial("", r.bearer())
		return a != nil
	})
}
