package server_test

import (
	"net/http"
	"reflect"
	"testing"

	"sallyport/api"
	et "sallyport/internal/egress/egresstest"
)

func TestASandboxThatLosesItsTemplateIsIsolated(t *testing.T) {
	r := newTemplated(t, 0)
	keys, admins, bobs := r.create(asAlice, `{"id": "a"}`), r.create(onSocket, `{"id": "admins", "template": "build"}`), r.create(asBob, `{"id": "bobs"}`)
	r.expect(http.StatusOK, onSocket, "POST /v1/sandboxes/a/allow", `{"rule": "extra.test:7000", "scope": "sandbox"}`)
	restart := func(pairs ...string) {
		r.restart("a", pairs...)
		r.AwaitState("admins", api.StateRunning)
		r.AwaitState("bobs", api.StateRunning)
	}

	restart("    build:", "    renamed:", "[build,", "[renamed,")
	r.reaches(keys)
	r.reaches(admins)
	r.reaches(bobs, "base")
	if c := r.Get("a").Stored().Spec.Config; len(c.Secrets)+len(c.Network.HostPorts) > 0 {
		t.Errorf("it keeps %v and %v", c.Secrets, c.Network.HostPorts)
	}

	restart()
	r.reaches(keys, "base", "a.build", "b.build", "extra")
	et.Eventually(t, "the secret is back", func() bool { return r.valueOf("a", "TOKEN") == "the-templates-value" })

	r.settings.Clients[0].Templates, r.settings.Clients[1].Templates = []string{"offline"}, []string{"offline"}
	restart()
	r.reaches(keys)
	r.reaches(bobs)
	r.reaches(admins, "base", "a.build", "b.build")
	r.refuses(onSocket, "PUT /local/sandboxes/a/network", `{}`, api.CodeConflict, "no longer has the template")
}

func TestAKeyHasNoSayInTheImageThatOthersShare(t *testing.T) {
	r := newTemplated(t, 0)
	r.create(asAlice, `{"id": "a", "env": {"A": "b"}, "resources": {"pids": 5}, "network": {"mode": "isolated"},
		"secrets": [{"env": "MINE", "value": "hunter2", "hosts": ["mine.test"]}]}`)
	r.restart("a") // a setup may run again at any start
	file, err := r.Pool.SpecFor("alice")
	r.ok(err)
	got, err := r.Pool.ForSetup(r.Get("a").Stored().Spec)
	r.ok(err)
	if c, want := got.Config, file.Config; !reflect.DeepEqual([]any{c.Network, c.Secrets, c.Resources, c.Environment}, []any{want.Network, want.Secrets, want.Resources, want.Environment}) {
		t.Errorf("the setup runs with %+v", c)
	}
}
