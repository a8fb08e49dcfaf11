package slow

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"sallyport/api"
	"sallyport/api/commands"
	"sallyport/client"
	"sallyport/e2e/lab"
	"sallyport/e2e/lab/servers"
	homedir "sallyport/internal/home"
	"sallyport/internal/localclient"
)

// wantBash runs a script, given as for fmt.Sprintf, and wants its output.
func wantBash(t *testing.T, box *client.Sandbox, want, format string, args ...any) {
	t.Helper()
	script := fmt.Sprintf(format, args...)
	if result, err := box.RunBash(t.Context(), commands.RunBashRequest{Command: script}); err != nil || strings.TrimSpace(result.Stdout) != strings.TrimSpace(want) {
		t.Fatalf("%s: got %+v, %v, want %q", script, result, err, want)
	}
}

func TestAProgramStartsTheDaemonAndCreatesWithOptions(t *testing.T) {
	t.Parallel()
	allowed, unlisted, value := lab.NewHost(t, "api"), lab.NewHost(t, "unlisted"), rand.Text()
	home := lab.NewHome(t, lab.TrustOrigins(t), lab.Env("GREETING=hello"), lab.Set("sandbox.environment.GREETING", "$GREETING"),
		lab.Set("launcher.keep_ready", true))
	var started struct{ Socket string }
	lab.Check(t, json.Unmarshal([]byte(home.Run(t, "serve", "--background").OK().Stdout), &started))
	c, ctx := client.ForHome(home.Dir), t.Context()
	if v, err := c.Version(ctx); err != nil || v.APILevel != api.Level || started.Socket != filepath.Join(home.Dir, "launcher.sock") {
		t.Fatalf("got %+v at %s, %v", v, started.Socket, err)
	}

	shared := home.Mkdir(t, "shared")
	lab.Check(t, os.WriteFile(filepath.Join(shared, "note"), []byte("mounted"), 0o644))
	request := api.CreateRequest{
		ID: "box", Image: lab.Image(t), Env: map[string]string{"MINE": "mine"}, User: "1234", Workdir: "/tmp/work", Resources: api.Resources{Memory: "300m", Pids: 99},
		Mounts:  []api.Mount{{HostPath: shared, ContainerPath: "/shared", ReadOnly: true}},
		Network: api.NetworkRequest{Allow: []string{allowed.Name}, Approval: "deny"},
		Secrets: []api.SecretRequest{{Env: "KEY", Value: value, Hosts: []string{allowed.Name}}},
	}
	_, err := c.CreateSandbox(ctx, request)
	if client.CodeOf(err) != api.CodeVariableUnset {
		t.Fatalf("the daemon has no GREETING, yet the error is %v", err)
	}
	request.Variables = map[string]string{"GREETING": "hello"}
	first, err := c.CreateSandbox(ctx, api.CreateRequest{Variables: request.Variables, Setup: []string{"echo built >/built"}})
	lab.Check(t, err)
	wantBash(t, c.Instance(first), "built", "cat /built")
	lab.Check(t, c.Instance(first).Remove(ctx))
	pair := home.AwaitPair(t)
	info, err := c.CreateSandbox(ctx, request)
	lab.Check(t, err)
	box := c.Instance(info)
	wantBash(t, box, "hello mine 1234 mounted "+pair.ID, "echo $GREETING $MINE $(id -u) $(cat /shared/note) $HOSTNAME")
	if result, err := box.Exec(ctx, commands.ExecRequest{Command: "touch new && pwd"}); err != nil || result.Output != "/tmp/work\n" {
		t.Errorf("in the working directory: %+v, %v", result, err)
	}

	useSecret := func() {
		t.Helper()
		wantBash(t, box, servers.Digest(strings.NewReader(value)), `curl -sS https://%s/ 2>/dev/null; curl -sS https://%s/authorization -H "Authorization: $KEY"`, unlisted, allowed)
	}
	useSecret()
	home.KillDaemon(t)
	home.Run(t, "reload", "box").OK()
	useSecret()
	unlisted.WantSilence(t)
	home.RunProgram(t, lab.Need(t, "grep"), "-rlF", "-D", "skip", value, home.Dir).WantCode(1)
}

func TestAKeyNarrowsItsTemplateForGood(t *testing.T) {
	t.Parallel()
	const key = "the-key-of-the-client-ci"
	kept, later, dropped, other := lab.NewHost(t, "kept"), lab.NewHost(t, "later"), lab.NewHost(t, "dropped"), lab.NewHost(t, "other")
	home := lab.NewHome(t, lab.Set("launcher.clients_listen", "127.0.0.1:0"),
		lab.Set("launcher.clients", []map[string]any{{"name": "ci", "key": key, "templates": "build"}}),
		lab.Set("launcher.templates", map[string]any{"build": map[string]any{"network": map[string]any{
			"approval": "deny", "allow_domains": []string{kept.Name, later.Name, dropped.Name},
		}}}))
	connect := func() *client.Client {
		home.List(t)
		about, err := localclient.New(homedir.Dir(home.Dir)).Describe(t.Context())
		lab.Check(t, err)
		c, err := client.New(about.ClientURL, key)
		lab.Check(t, err)
		return c
	}
	c, ctx := connect(), t.Context()
	_, err := c.CreateSandbox(ctx, api.CreateRequest{Network: api.NetworkRequest{Allow: []string{other.Name}}})
	if e, ok := errors.AsType[*api.Error](err); !ok || e.Code != api.CodePolicyWidened || e.Status != 403 {
		t.Fatalf("got %v", err)
	}
	info, err := c.CreateSandbox(ctx, api.CreateRequest{
		Env: map[string]string{"MINE": "mine"}, Network: api.NetworkRequest{Allow: []string{kept.Name, later.Name}},
	})
	lab.Check(t, err)
	reaches := func(want string) {
		t.Helper()
		wantBash(t, c.Instance(info), want, `for h in %s %s %s; do curl -sf https://$h/ >/dev/null && echo -n "${h%%%%-*} "; done; echo $MINE`, kept, later, dropped)
	}
	reaches("kept later mine")
	_, err = c.Instance(info).Narrow(ctx, api.NarrowRequest{Allow: []string{kept.Name}})
	lab.Check(t, err)
	reaches("kept mine")
	home.KillDaemon(t)
	c = connect()
	home.Run(t, "reload", info.ID).OK().WantText("stays narrowed")
	reaches("kept mine")
	dropped.WantSilence(t)
}
