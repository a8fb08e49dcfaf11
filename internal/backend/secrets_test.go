package backend_test

import (
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"sallyport/internal/allowlist"
	"sallyport/internal/backend"
	"sallyport/internal/runtime"
	"sallyport/internal/runtime/catalog"
	"sallyport/internal/sandbox/sandboxtest"
	"sallyport/internal/secret"
)

func TestTheDaemonRunsNoCommandThatAClientCouldWrite(t *testing.T) {
	own, clients := t.TempDir(), t.TempDir()
	w := sandboxtest.NewScene(t, func(o *backend.Options) {
		o.ClientsReach = []runtime.Mount{{HostPath: clients}}
		o.Runtimes[catalog.Docker].(*sandboxtest.Runtime).Serve(func(*sandboxtest.Instance, uint16) http.Handler {
			return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusNoContent) })
		})
	})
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
