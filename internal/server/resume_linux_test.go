package server_test

import (
	"os"
	"testing"

	"sallyport/api"
	"sallyport/internal/config"
	"sallyport/internal/spec"
	"sallyport/internal/template"
)

func TestResumeGivesFilesNoMoreThanTheyHad(t *testing.T) {
	r := newWorkshop(t, func(s *spec.Spec) { s.Config.Sudo = true })
	plain := r.Pool.Template
	r.Pool.Template = func(c template.Choice) (spec.Spec, error) {
		wanted, err := plain(c)
		if c.Name != "" {
			wanted.Layers = []config.Layer{{Kind: config.LayerTemplate, Name: c.Name}}
		}
		return wanted, err
	}
	saveAndRemove := func() {
		r.call(200, "POST /v1/sandboxes/a/snapshots", "{}")
		r.call(204, "DELETE /v1/sandboxes/a", "")
	}
	r.call(201, "POST /v1/sandboxes", `{"id": "a", "template": "offline", "sudo": false}`)
	saveAndRemove()
	r.call(200, "POST /v1/sandboxes/a/resume", "")
	if has := r.Get("a").Stored().Spec; has.Template() != "offline" || has.Config.Sudo {
		t.Errorf("it has the template %q, and sudo is %v", has.Template(), has.Config.Sudo)
	}
	r.call(204, "DELETE /v1/sandboxes/a", "")
	r.call(201, "POST /v1/sandboxes", `{"id": "a", "network": {"mode": "isolated"}}`)
	saveAndRemove()
	r.call(409, "POST /v1/sandboxes/a/resume", "")

	r.create(`{"id": "b"}`)
	r.ok(os.WriteFile(r.in("b", "f"), []byte("private"), 0o644))
	r.post(200, "b/narrow", `{"allow": []}`)
	r.post(200, "b/snapshots", "{}")
	r.post(200, "b/resume", "")
	r.ask(204, "DELETE /v1/sandboxes/b", "", asAlice)
	var refusal api.Error
	if r.decode(r.post(409, "b/resume", ""), &refusal); refusal.Code != api.CodeSandboxDiffers {
		t.Errorf("got %+v", refusal)
	}
	r.create(`{"id": "b", "snapshot": "b", "network": {"allow": []}}`)
	r.wantFile("b", "f", "private")
}
