package server

import (
	"errors"
	"net/http"
	"os"
	"testing"

	"sallyport/api/files"
	"sallyport/internal/agentclient"
	"sallyport/internal/agentproto"
)

type withFileToken struct{ http.Transport }

func (t *withFileToken) RoundTrip(r *http.Request) (*http.Response, error) {
	agentproto.Authorize(r.Header, token)
	return t.Transport.RoundTrip(r)
}

func TestFilesFollowTheDefaults(t *testing.T) {
	r := unconfiguredRig(t, func(c *Config) { c.System.Root = "/" })
	c, top := agentclient.NewClient(new(withFileToken), r.url, "").Files(), t.TempDir()
	create := func(name string) error {
		_, err := c.Create(t.Context(), files.CreateRequest{Path: files.Path(name)})
		return err
	}
	if create(top+"/early") == nil {
		t.Error("a file was made before the agent knew its user")
	}
	must(t, os.Mkdir(top+"/extra", 0o755))
	must(t, os.Symlink("extra", top+"/link"))
	d := agentproto.Defaults{
		Workspace: top + "/ws", ExtraPaths: []string{top + "/link"}, Mounts: []agentproto.Mount{{Path: top + "/ro", ReadOnly: true}},
		Env: []string{"A=given", "B=given"},
	}
	must(t, r.Configure(t.Context(), d))
	if _, err := os.Stat(d.Workspace); err != nil {
		t.Error(err)
	}
	for name, want := range map[string]error{"a": nil, "../link/a": nil, "../ro/a": files.ReadOnly, "../a": files.InvalidPath} {
		if err := create(name); !errors.Is(err, want) {
			t.Errorf("%s: got %v, want %v", name, err, want)
		}
	}

	must(t, c.Apply(t.Context(), files.Manifest{Environment: map[string]string{"B": "manifest"}}))
	r.want("echo $A $B", agentproto.Command{}, result{stdout: "given manifest\n"})
	must(t, r.Configure(t.Context(), d))
	r.want("echo $A $B", agentproto.Command{}, result{stdout: "given manifest\n"})
}

func TestAWorkspaceThatCannotBeMadeFailsNoSandbox(t *testing.T) {
	r := unconfiguredRig(t)
	must(t, r.Configure(t.Context(), agentproto.Defaults{Workspace: "/etc/passwd/workspace"}))
	r.want("echo ran", agentproto.Command{}, result{stdout: "ran\n"})
}
