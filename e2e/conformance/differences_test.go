package conformance

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"sallyport/e2e/lab"
)

// These tests are for what engines do differently unless they are told otherwise.

func TestDoctorNamesTheEngineThatItFinds(t *testing.T) {
	t.Parallel()
	on, name, kind := lab.On(t), "Docker", "rootful"
	if on.Podman {
		name = "Podman 5"
	}
	if on.Rootless {
		kind = "rootless"
	} else if on.Remapped {
		kind = "with userns-remap"
	}
	var options []lab.Option
	if on.Podman || on.Rootless { // the lab has those at their usual sockets
		options = append(options, lab.Env("DOCKER_HOST="))
	}
	r := lab.NewHome(t, options...).Run(t, "doctor").OK()
	r.WantText("ok       engine: "+name, kind, "ok       /dev/net/tun", "ok       uplink", "anything, with the sidecar dead: is stopped")
	if left := lab.Docker(t, "volume", "ls", "--quiet", "--filter", "label=sallyport.id=doctor"); left != "" {
		t.Errorf("the doctor left the volume %s", left)
	}
}

func TestSandboxHasItsNameAndNoUserNamespaces(t *testing.T) {
	t.Parallel()
	h := lab.NewHome(t)
	s := h.NewSandbox(t, "--mode", "isolated")
	s.Sh(t, `getent ahostsv4 "$(hostname)"`).OK().WantText("127.0.0.1")
	if lab.On(t).GVisor { // whose namespaces are its own, and not the host's
		return
	}
	s.Sh(t, "unshare --user true").WantFailure().WantText("Operation not permitted")

	profile := h.WriteFile(t, "profile.json", `{"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [{"names": ["mkdir", "mkdirat"], "action": "SCMP_ACT_ERRNO"}]}`)
	lab.NewHome(t, lab.Set("sandbox.seccomp", profile)).Run(t, "run", "-w", "/", "--", "sh", "-c", "unshare --user echo allowed; mkdir /tmp/d").
		WantFailure().WantStdout("allowed\n").WantText("Operation not permitted")
}

// Podman reads a mount as text, in which these names would be options.
func TestGuardsHoldForAnyDirectoryNameAndAfterARestart(t *testing.T) {
	t.Parallel()
	h := lab.NewHome(t)
	work := writableDir(t, h, "work")
	h.RunProgram(t, "/bin/sh", "-ec", `for name in 'a,ro=false' 'b:rw' 'c "d' ; do git init -q "work/$name"; done; chmod -R a+rwX work`).OK()
	s := h.NewSandbox(t, "-v", work+":/work")
	const try = `cd /work; for repo in *; do touch "$repo/file" && ! touch "$repo/.git/hooks/pre-commit" && echo guarded; done`
	s.Sh(t, try).WantStdout(strings.Repeat("guarded\n", 3))

	lab.Docker(t, "kill", string(s.Container(t, "sandbox")))
	awaitStopped(t, s)
	lab.Check(t, os.RemoveAll(filepath.Join(work, "b:rw")))
	if r := h.Run(t, "start", s.ID).OK(); strings.Contains(r.Stderr, "newer than the sandbox") {
		t.Errorf("the start did not recognise its guards: %s", r.Stderr)
	}
	s.Sh(t, try).WantStdout(strings.Repeat("guarded\n", 2))
}

func TestNothingRunsIfTheEngineDropsAGuard(t *testing.T) {
	t.Parallel()
	engine := lab.NewEngine(t)
	engine.SetHook(func(_ http.ResponseWriter, r *http.Request) bool {
		var create map[string]any
		if !strings.HasSuffix(r.URL.Path, "/containers/create") || json.NewDecoder(r.Body).Decode(&create) != nil {
			return false
		}
		host := create["HostConfig"].(map[string]any)
		for _, key := range []string{"Mounts", "Binds"} {
			list, _ := host[key].([]any)
			host[key] = slices.DeleteFunc(list, func(m any) bool {
				text, _ := json.Marshal(m)
				return bytes.Contains(text, []byte("/.git/hooks"))
			})
		}
		body, _ := json.Marshal(create)
		r.Body, r.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
		return false
	})
	h := lab.NewHome(t, engine.Option())
	h.RunProgram(t, "/bin/sh", "-ec", "git init -q app; chmod -R a+rwX app").OK()
	h.Run(t, "run", "-v", "./app:/app", "--", "echo", "ran").WantFailure().WantStdout("").WantText(`left out the mount at "/app/.git/hooks"`)
}
