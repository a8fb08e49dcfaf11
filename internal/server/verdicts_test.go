package server_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"sallyport/api"
	"sallyport/client"
)

func TestNoRouteReachesAnotherInstance(t *testing.T) {
	r := newRig(t)
	r.Create("a", r.Spec(listed))
	before := r.Get("a").Info()
	for _, pattern := range patterns(t) {
		if !strings.Contains(pattern, " /v1/sandboxes/{id}") || strings.HasSuffix(pattern, "/resume") {
			continue
		}
		want := http.StatusNotFound
		if pattern == "DELETE /v1/sandboxes/{id}" { // what it names is gone, as it asks
			want = http.StatusNoContent
		}
		if resp := r.send(r.network, wildcard.ReplaceAllString(pattern, "a")+"?instance=earlier", "{}", r.bearer()); resp.StatusCode != want {
			t.Errorf("%s: got %d %s", pattern, resp.StatusCode, resp.body)
		}
	}
	r.call(http.StatusNotFound, "POST /v1/preview", `{"action": "revoke", "sandbox_id": "a", "instance": "earlier", "rule": "`+listed+`"}`)
	if after := r.Get("a").Info(); after.Revision != before.Revision || after.State != before.State {
		t.Errorf("the sandbox went from %+v to %+v", before, after)
	}
}

func TestBadQuestionsAboutAPolicyAreRefused(t *testing.T) {
	r := newRig(t)
	r.Create("a", r.Spec(listed))
	for _, query := range []string{"offset=-1", "offset=x", "limit=0", "limit=1001", "q=" + strings.Repeat("a+", 200)} {
		r.call(http.StatusBadRequest, "GET /v1/sandboxes/a/rules?"+query, "")
	}
	r.call(http.StatusOK, "GET /v1/sandboxes/a/rules?offset=9223372036854775807", "")
	r.call(http.StatusBadRequest, "POST /v1/verdicts", `{"queries": [{}`+strings.Repeat(",{}", 1000)+`]}`)
	for _, change := range []string{`"allow"`, `"deny"`, `"deny", "rule": "a.test", "scope": "once"`, `"revoke", "rule": "a.test", "exact": true, "grant_id": "g"`} {
		r.call(http.StatusBadRequest, "POST /v1/preview", `{"sandbox_id": "a", "action": `+change+`}`)
	}
}

func TestAGrantLastsAsLongAsWasShown(t *testing.T) {
	r := newRig(t)
	r.Create("a", r.Spec())
	shown := r.Get("a").Info().TemporarySeconds
	body := func(seconds int) string {
		return fmt.Sprintf(`{"rule": "new.test", "scope": "temporary", "temporary_seconds": %d}`, seconds)
	}
	r.call(http.StatusConflict, "POST /v1/sandboxes/a/allow", body(shown+1))
	r.call(http.StatusOK, "POST /v1/sandboxes/a/allow", body(shown))
	if grants := r.Inbox.Grants(); len(grants) != 1 || int(grants[0].Expires.Sub(grants[0].Created).Seconds()) != shown {
		t.Errorf("%d s were shown, and the grants are %+v", shown, grants)
	}
}

func TestGoClientAsksAboutAPolicy(t *testing.T) {
	r := newRig(t)
	r.Create("a", r.Spec(listed, "other.test"))
	c, err := client.New(r.network.URL, r.token())
	r.ok(err)
	list, err := c.Sandbox("a").Rules(t.Context(), "listed", 0, 10)
	if r.ok(err); list.Total != 2 || len(list.Rules) != 1 || list.Rules[0].Rule != listed {
		t.Errorf("the rules are %+v", list)
	}
	verdicts, err := c.Verdicts(t.Context(), api.Query{SandboxID: "a", Host: "listed.test", Port: 7000}, api.Query{SandboxID: "a", Host: "listed.test", Port: 443})
	if r.ok(err); verdicts[0].Rule != listed || verdicts[1].Verdict != api.VerdictAsk {
		t.Errorf("the verdicts are %+v", verdicts)
	}
}
