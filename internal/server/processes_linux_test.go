package server_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"sallyport/api"
	"sallyport/api/commands"
	"sallyport/internal/agentproto"
	"sallyport/internal/record"
	"sallyport/internal/sandbox/sandboxtest"
	"sallyport/internal/store"
)

func TestEveryResultOfANamedProcessListsWhatWasBlocked(t *testing.T) {
	r := newWorkshop(t)
	r.create(`{"id": "a"}`)
	r.instance("a").Reaches("denied.test:7001")
	r.result("a/run_bash", `{"command": "true"}`)
	const exec = `{"args": ["cat"], "process_id": "p", "yield_ms": 0}`
	r.result("a/exec", exec)
	r.instance("a").Reaches("denied.test:7000")
	for _, call := range [][2]string{{"a/processes/p/stdin", `{"yield_ms": 0}`}, {"a/exec", exec}, {"a/processes/p/stop", ""}, {"a/processes/p/stdin", ""}} {
		if got := r.result(call[0], call[1]); len(got.Blocked) != 1 || got.Blocked[0].Port != 7000 || got.Incomplete {
			t.Errorf("%s: got %+v", call[0], got.BlockedList)
		}
	}
	r.ask(204, "DELETE /v1/sandboxes/a/processes/p", "", asAlice)
	if got := r.result("a/exec", exec); len(got.Blocked) != 0 {
		t.Errorf("the id's next process got %+v", got.BlockedList)
	}
}

func TestAnAgentsMarkCannotReachAnEarlierSandbox(t *testing.T) {
	r := newWorkshop(t)
	r.Runtime.Serve(func(*sandboxtest.Instance, uint16) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set(agentproto.MarkHeader, "0")
			_, _ = io.WriteString(w, `{"exit_code": 0}`)
		})
	})
	for _, port := range []string{"7001", "7002"} {
		r.create(`{"id": "a"}`)
		r.instance("a").Reaches("denied.test:" + port)
		if got := r.result("a/exec", `{"command": "true"}`); len(got.Blocked) != 1 {
			t.Errorf("got %+v", got.BlockedList)
		}
		r.ask(204, "DELETE /v1/sandboxes/a", "", asAlice)
	}
}

func TestArgsAreLoggedAndMasked(t *testing.T) {
	r := newWorkshop(t)
	r.create(`{"id": "a"}`)
	for _, route := range []string{"a/exec", "a/exec/stream"} {
		r.post(200, route, `{"args": ["echo", "two words", "hush-hush"], "env": {"A": "hush-hush"}}`)
	}
	records, err := r.Fleet.Log.Records(store.Filter{SandboxID: "a", Kinds: []record.Kind{record.Command}, Limit: 2})
	if r.ok(err); len(records) != 2 {
		t.Fatalf("got %+v", records)
	}
	for _, got := range records {
		if !strings.HasPrefix(got.Detail, "echo 'two words' ") || strings.Contains(got.Detail, "hush") || got.By != "client alice" {
			t.Errorf("got %+v", got)
		}
	}
}

func TestQueriesAboutAProcessAreChecked(t *testing.T) {
	r := newWorkshop(t)
	r.create(`{"id": "a"}`)
	r.result("a/exec", `{"args": ["cat"], "process_id": "p", "yield_ms": 0}`)
	for _, query := range []string{"ofset=0", "offset=-1", "offset=x", "offset=1", "close=maybe", "%zz"} {
		r.ask(400, "PUT /v1/sandboxes/a/processes/p/stdin?"+query, "x", asAlice)
	}
	for _, query := range []string{"stdout_offset=-1", "stderr_offset=", "stderr_offset=1"} {
		r.ask(400, "GET /v1/sandboxes/a/processes/p/stream?"+query, "", asAlice)
	}
	var end api.CommandResult
	if r.decode(r.post(200, "a/processes/p/stdin", `{"close_stdin": true, "yield_ms": 60000}`), &end); end.Output != "" || end.ExitCode == nil {
		t.Errorf("a refused request had an effect: %+v", end)
	}
}

func TestALongResultIsWrittenInPieces(t *testing.T) {
	r := newWorkshop(t)
	r.create(`{"id": "a"}`)
	w := &measured{ResponseWriter: httptest.NewRecorder()}
	request := `{"command": "head -c 2000000 /dev/zero", "max_output_bytes": 2000000, "yield_ms": 60000}`
	serveDirectly(t.Context(), r.server.ForClients(), w, "POST /v1/sandboxes/a/exec", strings.NewReader(request), asAlice)
	if w.longest < 1000 || w.longest > commands.MaxUnread {
		t.Errorf("%d bytes were written at once", w.longest)
	}
}
