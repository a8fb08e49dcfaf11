package server_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"sallyport/api"
)

func TestClientsListenerServesNoAdmin(t *testing.T) {
	r := newTenants(t)
	r.ask(201, "POST /v1/sandboxes", `{"id": "a"}`, asAlice)
	for _, line := range []string{
		"GET /", "GET /v1/events", "GET /v1/prompts", "POST /v1/prompts/a/answer", "POST /v1/session", "POST /v1/sandboxes/a/allow",
		"POST /v1/sandboxes/a/revoke", "PUT /v1/sandboxes/a/mode", "GET /v1/grants", "DELETE /v1/grants/a", "GET /v1/log",
		"GET /v1/traffic", "GET /metrics", "POST /local/stop", "POST /local/sandboxes",
	} {
		if resp := r.ask(404, line, "{}", asAlice); !strings.Contains(resp.body, "there is no route") {
			t.Errorf("%s: got %s", line, resp.body)
		}
	}
	for _, header := range []string{r.bearer(), "X-API-Key: " + r.token(), "X-API-Key: ", "Authorization: Bearer "} {
		r.ask(401, "GET /v1/sandboxes", "", header)
		r.ask(401, "GET /api/sandboxes", "", header)
	}
	for _, header := range []string{asAlice, asBob} {
		r.want(401, header, r.send(r.network, "GET /v1/sandboxes", "", header))
	}
	for _, field := range []string{`"image": "other"`, `"network": {"mode": "open"}`} {
		r.ask(403, "POST /v1/sandboxes", "{"+field+"}", asAlice)
	}
	r.ask(400, "POST /v1/sandboxes", `{"client": "bob"}`, asAlice)
}

func TestAnothersSandboxDoesNotExistForAClient(t *testing.T) {
	r := newTenants(t)
	r.Create("users", r.Spec())
	r.ask(201, "POST /v1/sandboxes", `{"id": "alices"}`, asAlice)
	tried := append(patterns(t), "GET /api/sandboxes/{id}", "DELETE /api/sandboxes/{id}")
	for _, pattern := range slices.DeleteFunc(tried, func(p string) bool { return !strings.Contains(p, "/sandboxes/{id}") }) {
		reply := func(id string) string {
			resp := r.send(r.clients, wildcard.ReplaceAllString(pattern, id), "{}", asDeerFlow)
			return resp.Status + strings.ReplaceAll(resp.body, id, "ID")
		}
		for _, id := range []string{"users", "alices"} {
			if got, want := reply(id), reply("nobodys"); got != want {
				t.Errorf("%s for %s: got %s, want %s", pattern, id, got, want)
			}
		}
	}
	for _, id := range []string{"users", "alices"} {
		r.ask(409, "POST /v1/sandboxes", `{"id": "`+id+`"}`, asBob)
		r.ask(409, "POST /api/sandboxes", `{"sandbox_id": "`+id+`"}`, asDeerFlow)
		if info := r.Get(id).Info(); info.State != api.StateRunning {
			t.Errorf("%s is %q", id, info.State)
		}
	}
	if ids, _ := r.list("", asBob); len(ids) > 0 {
		t.Errorf("bob sees %q", ids)
	}
	if resp := r.ask(200, "GET /api/sandboxes", "", asDeerFlow); resp.body != `{"count":0,"sandboxes":[]}`+"\n" {
		t.Errorf("DeerFlow sees %s", resp.body)
	}
	if resp := r.ask(200, "GET /v1/sandboxes/alices", "", asAlice); strings.Contains(resp.body, string(r.Home)) {
		t.Errorf("a host path is in %s", resp.body)
	}
}

func (r *tenants) list(query, key string) (ids []string, next *string) {
	r.Helper()
	var list api.SandboxList
	r.decode(r.ask(200, "GET /v1/sandboxes?"+query, "", key), &list)
	for _, info := range list.Sandboxes {
		ids = append(ids, info.ID)
	}
	return ids, list.NextCursor
}

func TestListFiltersAndPages(t *testing.T) {
	r := newTenants(t)
	for i, id := range []string{"a", "b", "c", "d"} {
		r.ask(201, "POST /v1/sandboxes", fmt.Sprintf(`{"id": %q, "labels": {"odd": "%d"}}`, id, i%2), asAlice)
		r.ask(201, "POST /v1/sandboxes", "", asBob)
	}
	r.ask(204, "POST /v1/sandboxes/b/release", "", asAlice)
	want := func(query, want string, more bool) *string {
		t.Helper()
		ids, next := r.list(query, asAlice)
		if strings.Join(ids, "") != want || (next != nil) != more {
			t.Fatalf("%s: got %q and %v, want %q", query, ids, next, want)
		}
		return next
	}
	for query, ids := range map[string]string{
		"": "abcd", "limit=4": "abcd", "label=odd": "abcd", "label=odd=1": "bd", "label=odd=": "", "label=odd&label=other": "",
		"state=released": "b", "state=released&state=running": "abcd", "state=running&label=odd=1": "d",
	} {
		want(query, ids, false)
	}
	next := want("limit=2", "ab", true)
	r.ask(204, "DELETE /v1/sandboxes/b", "", asAlice)
	want("limit=2&cursor="+*next, "cd", false)
	for _, query := range []string{"limit=0", "limit=1001", "limit=x", "cursor=x", "state=asleep"} {
		r.ask(400, "GET /v1/sandboxes?"+query, "", asAlice)
	}
}

func TestClientsMountOnlyFromTheirRoots(t *testing.T) {
	r := newTenants(t)
	r.ok(os.Mkdir(r.path("alice/work"), 0o755))
	r.ok(os.Mkdir(r.path("alice2"), 0o755))
	r.ok(os.Symlink("work", r.path("alice/inward")))
	r.ok(os.Symlink("../outside", r.path("alice/outward")))
	body := func(source, target string) string {
		return fmt.Sprintf(`{"id": "a", "mounts": [{"host_path": %q, "container_path": %q}]}`, source, target)
	}
	for _, source := range []string{"/outside", "/alice/outward", "/alice/../outside", "/alice2", "/alice/missing", "/deerflow", ""} {
		r.ask(400, "POST /v1/sandboxes", body(r.dir+source, "/w"), asAlice)
	}
	r.ask(400, "POST /v1/sandboxes", body("work", "/w"), asAlice)
	r.ask(400, "POST /v1/sandboxes", body(r.path("alice/work"), "w"), asAlice)
	r.ask(400, "POST /v1/sandboxes", body(r.path("alice/work"), "/w"), asBob)
	r.ask(201, "POST /v1/sandboxes", body(r.path("alice/inward"), "/w"), asAlice)
	// With Within, the runtime refuses a link that is swapped in later.
	if mounts := r.instance("a").Plan().Mounts; len(mounts) != 1 || mounts[0].Within != r.path("alice") {
		t.Errorf("got %+v", mounts)
	}
	if shown := r.ask(200, "GET /v1/sandboxes/a", "", asAlice).body; !strings.Contains(shown, `"mounts":[{"container_path":"/w"}]`) {
		t.Errorf("a key is to see where a mount is, and not its source: %s", shown)
	}
}
