package server_test

import (
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"sallyport/api"
	"sallyport/internal/guest/agenttest"
	"sallyport/internal/sandbox/sandboxtest"
	"sallyport/internal/spec"
	"sallyport/internal/template"
)

// workshop is tenants whose sandboxes have real agents, each with a workspace of its own.
type workshop struct {
	*tenants
	mu     sync.Mutex
	agents map[string]*agenttest.Agent // by instance
}

func newWorkshop(t *testing.T, edits ...func(*spec.Spec)) *workshop {
	r := &workshop{tenants: newTenants(t), agents: map[string]*agenttest.Agent{}}
	r.Pool.Template = func(template.Choice) (spec.Spec, error) {
		wanted := r.Spec(listed)
		wanted.Idle, wanted.Config.Network.Deny = true, append(wanted.Config.Network.Deny, r.Rule("denied.test"))
		for _, edit := range edits {
			edit(&wanted)
		}
		return wanted, nil
	}
	r.Runtime.Serve(func(i *sandboxtest.Instance, _ uint16) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
			a := r.agentOf(i)
			to, _ := url.Parse(a.URL)
			(&httputil.ReverseProxy{Transport: a, FlushInterval: -1, Rewrite: func(p *httputil.ProxyRequest) { p.SetURL(to) }}).ServeHTTP(w, req)
		})
	})
	return r
}

func (r *workshop) agentOf(i *sandboxtest.Instance) *agenttest.Agent {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.agents[i.Name] == nil {
		defaults, _ := i.Started()
		defaults.Dir, defaults.Caller = "", nil
		r.agents[i.Name] = agenttest.Start(r.T, defaults)
	}
	return r.agents[i.Name]
}

// in returns where a path of a sandbox's workspace is on this machine.
func (r *workshop) in(id, name string) string {
	return filepath.Join(r.agentOf(r.instance(id)).Workspace, name)
}

func (r *workshop) wantFile(id, name, want string) {
	r.Helper()
	if got, err := os.ReadFile(r.in(id, name)); string(got) != want || (err != nil) != (want == "") {
		r.Errorf("%s in %s has %q (%v), want %q", name, id, got, err, want)
	}
}

// post sends to a route of one of alice's sandboxes.
func (r *workshop) post(status int, route, body string) response {
	r.Helper()
	return r.ask(status, "POST /v1/sandboxes/"+route, body, asAlice)
}

func (r *workshop) result(route, body string) (result api.CommandResult) {
	r.Helper()
	r.decode(r.post(200, route, body), &result)
	return result
}

func (r *workshop) create(body string) {
	r.Helper()
	r.ask(201, "POST /v1/sandboxes", body, asAlice)
}
