package server_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"sallyport/api"
	et "sallyport/internal/egress/egresstest"
)

func TestLogIsFilteredAndFollowed(t *testing.T) {
	r := newRig(t)
	box := r.Create("a", r.Spec(listed))
	hosts := func(query string) (got string) {
		var list api.RecordList
		r.decode(r.call(http.StatusOK, "GET /v1/log?"+query, ""), &list)
		for _, rec := range list.Records {
			got += fmt.Sprint(rec.Host, " ")
		}
		return got
	}
	if got := hosts("life=true") + hosts("kind=start"); got != "   " || hosts("") != "" {
		t.Errorf("its start and its command, which name no host, gave %q, and without asking %q", got, hosts(""))
	}
	go box.Reaches(listed)
	if got := hosts("after=0&wait=60"); got != "listed.test " {
		t.Fatalf("waiting gave %q", got)
	}
	r.call(http.StatusOK, "POST /v1/sandboxes/a/revoke", `{"rule":"listed.test"}`)
	r.call(http.StatusOK, "POST /v1/sandboxes/a/allow", `{"rule":"new.test"}`)
	for query, want := range map[string]string{
		"":                           "new.test listed.test listed.test ",
		"after=3":                    "listed.test new.test ",
		"before=5&limit=1":           "listed.test ",
		"kind=policy,gap&host=NEW":   "new.test ",
		"verdict=deny&sandbox=a":     "listed.test ",
		"until=2001-01-01T00:00:00Z": "",
		"host=listed.test:7000":      "listed.test ",
		"sandbox=b":                  "",
		"since=2999-01-01T00:00:00Z": "",
	} {
		if got := hosts(query); got != want {
			t.Errorf("%q selects %q, want %q", query, got, want)
		}
	}
}

func TestBadQueryNamesItsParameter(t *testing.T) {
	r := newRig(t)
	for _, query := range []string{
		"log?limit=0", "log?limit=1001", "log?after=-1", "log?before=x", "log?wait=61", "log?life=maybe", "reports?limit=0", "log?verdict=maybe",
		"log?kind=request,nope", "log?since=yesterday", "log?until=noon", "log?until=2030-01-01T00:00:00Z&since=2031-01-01T00:00:00Z",
		"log/totals?by=size", "log/totals?after=1", "log/chart?verdict=maybe", "log/chart?since=9999-12-31T23:00:00-05:00",
		"traffic?seconds=0", "traffic?seconds=86401",
	} {
		name := query[strings.Index(query, "?")+1 : strings.Index(query, "=")]
		if resp := r.call(http.StatusBadRequest, "GET /v1/"+query, ""); !strings.Contains(resp.body, name) {
			t.Errorf("%s: got %s", query, resp.body)
		}
	}
}

func TestMetricsCountAndNameNothing(t *testing.T) {
	r := newRig(t)
	box := r.Create("secret-project", r.Spec(listed))
	r.attend()
	box.Reaches(listed)
	box.Connect(unlisted)
	box.Connect(unlisted)
	var body string
	for _, line := range []string{
		`sandboxes{state="running"} 1`, `sandboxes{state="stopped"} 0`, `prompts_pending 1`, `connections_held 2`, `grants 0`,
		`records_total{kind="connection",verdict="allow"} 1`, `bytes_total{direction="up"} 7`, `records_lost_total 0`,
	} {
		et.Eventually(t, "the metrics have "+line, func() bool {
			body = r.call(http.StatusOK, "GET /metrics", "").body
			return strings.Contains(body, "\nsallyport_"+line+"\n")
		})
	}
	if strings.Contains(body, "listed.test") || strings.Contains(body, "secret-project") {
		t.Errorf("a label names a host or a sandbox:\n%s", body)
	}
}
