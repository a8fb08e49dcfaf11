package backend_test

import (
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"sallyport/internal/allowlist"
	"sallyport/internal/backend"
	"sallyport/internal/config"
	"sallyport/internal/project"
	"sallyport/internal/runtime"
	"sallyport/internal/runtime/catalog"
	"sallyport/internal/sandbox/sandboxtest"
	"sallyport/internal/secret"
)

func TestTheDaemonRunsNoCommandThatAClientCouldWrite(t *testing.T) {
	own, clients := t.TempDir(), t.TempDir()
	w := sandboxtest.NewScene(t, func(o *backend.Options) {
		o.ClientsReach = []runtime.Mount{{HostPath: clients}}
	}, agentAgrees)
	host, err := allowlist.ParseRule("api.test")
	w.OK(err)
	wanted := w.Spec()
	for name, dir := range map[string]string{"OWN": own, "PLANTED": clients} {
		script := filepath.Join(dir, "token.sh")
		w.OK(os.WriteFile(script, []byte("echo some-value"), 0o600))
		wanted.Config.Secrets = append(wanted.Config.Secrets, secret.Secret{Env: name, Hosts: []allowlist.Rule{host}, Command: "sh " + script})
	}
	w.Create("a", wanted)
	if values := secret.Pack(w.Get("a").Stored().Spec.Config.Secrets); len(values) != 1 || values["OWN"].Reveal() != "some-value" {
		t.Errorf("got values for %v", values)
	}
}

func agentAgrees(o *backend.Options) {
	o.Runtimes[catalog.Docker].(*sandboxtest.Runtime).Serve(func(*sandboxtest.Instance, uint16) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusNoContent) })
	})
}

func TestTheDaemonRunsAProjectsCommandOnlyWhileThatIsTrusted(t *testing.T) {
	w := sandboxtest.NewScene(t, agentAgrees)
	file := project.File{Root: t.TempDir(), Text: []byte("sandbox: {secrets: {env: KEY, command: echo some-value, hosts: api.test}}")}
	c, err := config.LoadDefault(w.Home.Config(), os.LookupEnv, config.Layer{Kind: config.LayerProject, Name: file.Path(), Text: file.Text})
	w.OK(err)
	wanted := w.Spec()
	wanted.Project, wanted.Config.Secrets, wanted.Config.Network.Origins = file.Root, c.Sandbox.Secrets, c.Sandbox.Network.Origins
	wantValues := func(id string, want int) {
		t.Helper()
		w.Create(id, wanted)
		if values := secret.Pack(w.Get(id).Stored().Spec.Config.Secrets); len(values) != want {
			t.Errorf("%s: got values for %v", id, values)
		}
	}
	w.OK(project.Trust(w.Home, file))
	wantValues("trusted", 1)
	w.OK(project.Trust(w.Home, project.File{Root: file.Root, Text: []byte("sandbox: {secrets: {env: KEY, command: echo another, hosts: api.test}}")}))
	wantValues("replaced", 0)
	_, err = project.Withdraw(w.Home, file.Root)
	w.OK(err)
	wantValues("withdrawn", 0)
}
