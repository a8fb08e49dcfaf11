package server_test

import (
	"net/http"
	"strings"
	"testing"

	"sallyport/api"
)

func TestRequiredBodiesAreRefusedWhenAbsent(t *testing.T) {
	r := newWorkshop(t)
	_, operations := r.document()
	r.create(`{"id": "a"}`)
	r.post(200, "a/snapshots", "")
	r.post(200, "a/exec", `{"command": "cat", "process_id": "p", "terminal": true, "yield_ms": 0}`)
	for pattern, op := range operations {
		if op.RequestBody == nil || !op.RequestBody.Value.Required {
			continue
		}
		resp := r.send(r.network, strings.NewReplacer("{id}", "a", "{name}", "n", "{process}", "p").Replace(pattern), "", r.bearer())
		if resp.StatusCode != http.StatusBadRequest && resp.StatusCode != http.StatusUnprocessableEntity {
			t.Errorf("%s with no body gets %d %.200s", pattern, resp.StatusCode, resp.body)
		}
	}
}

func TestTimeoutMayBeWrittenAsAFloat(t *testing.T) {
	r := newWorkshop(t)
	r.create(`{"id": "a"}`)
	if got := r.result("a/exec", `{"command": "sleep 60", "timeout_ms": 15.0, "yield_ms": 6e4}`); !got.TimedOut {
		t.Errorf("got %+v", got)
	}
	r.wantCode(400, api.CodeInvalidRequest, "POST /v1/sandboxes/a/exec", `{"command": "true", "timeout_ms": 15.5}`)
}
