package egress_test

import (
	"strings"
	"testing"
	"time"

	"sallyport/internal/allowlist"
	"sallyport/internal/approval"
	et "sallyport/internal/egress/egresstest"
)

func TestUnmatchedRequestIsAskedAbout(t *testing.T) {
	eachInspected(t, both, func(r *inspectRig) {
		r.serve(et.Hello)
		r.network.Prompt = true
		r.allowOnly("GET /listed")
		board := r.Gate.Board
		question := approval.Subject{Host: r.target(secure).Host, Port: r.target(secure).Port, Action: allowlist.Action{Method: "PUT", Path: "/a%20b"}}

		r.wantRefused("ambiguous_request", "PUT "+api+"/a/../b")
		r.wantRefused("request_not_listed", "PUT "+api+"/"+strings.Repeat("long", 100))
		r.wantRefused("awaiting_approval", "PUT "+api+"/%61%20b?private")
		if pending := board.Pending(); len(pending) != 1 || pending[0].Subject != question {
			r.Fatalf("the prompts are %+v", pending)
		}

		board.SetHold(et.Patience)
		go func() {
			for len(board.Pending()) > 0 && board.Pending()[0].Waiting == 0 {
				time.Sleep(time.Millisecond)
			}
			board.SetHold(0)
			board.AnswerOnce(question, true)
		}()
		r.fetch(200, "PUT "+api+"/a%20b")
		r.wantRefused("awaiting_approval", "PUT "+api+"/a%20b") // though on the same connection

		grant := func(allow bool) {
			g := approval.Grant{Rule: rules(secure)[0], Action: question.Action, Allow: allow}
			if err := r.Apply(r.network, []approval.Grant{g}, r.inspection); err != nil {
				r.Fatal(err)
			}
		}
		if grant(true); len(board.Pending()) != 0 {
			r.Error("the grant left its prompt open")
		}
		r.fetch(200, "PUT "+api+"/a%20b")
		for _, line := range []string{"POST " + api + "/a%20b", "PUT " + api + "/a%20b/c", "PUT http://" + host + "/a%20b"} {
			r.wantRefused("awaiting_approval", line)
		}
		grant(false)
		r.wantRefused("denied_by_user", "PUT "+api+"/a%20b")
		r.fetch(200, "GET "+api+"/listed")

		r.network.Allow, r.network.Prompt = nil, false
		grant(true) // which is not one for the host
		r.wantRefused("not_listed", "PUT "+api+"/a%20b")
	})
}
