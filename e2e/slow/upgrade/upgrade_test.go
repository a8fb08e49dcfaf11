package upgrade

import (
	"crypto/rand"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"sallyport/e2e/lab"
	"sallyport/e2e/lab/servers"
)

const fetch = `curl -sS --fail --max-time 10 -H "Authorization: Bearer $KEY" https://%s/authorization`

func TestTheReleasesSandboxesKeepWorking(t *testing.T) {
	granted, revoked := lab.NewHost(t, "granted"), lab.NewHost(t, "revoked")
	api, value := lab.NewHost(t, "api"), "sk-"+rand.Text()
	h := lab.NewHome(t, lab.Set("sandbox.network.upstream_ca", lab.CAFile(t)), lab.Env("REAL="+value),
		lab.Unset("launcher.keep_ready"), // the release has no such key
		lab.Set("sandbox.secrets", []map[string]any{{"env": "KEY", "value": "$REAL", "hosts": []string{api.Name}}}))
	old := func(args ...string) lab.Result {
		return h.RunProgram(t, filepath.Join(os.Getenv(releaseVar), "launcher"), args...).OK()
	}
	running, stopped := lab.Sandbox{Home: h, ID: "running"}, lab.Sandbox{Home: h, ID: "stopped"}
	for _, s := range []lab.Sandbox{running, stopped} {
		old("run", "-d", "--name", s.ID, "--allow", api.Name, "--allow", revoked.Name, "-v", h.Mkdir(t, s.ID)+":/data", "--", "sleep", "600")
		old("allow", s.ID, granted.Name)
		old("revoke", s.ID, revoked.Name)
		old("exec", s.ID, "--", "bash", "-c", "echo kept >/tmp/note; echo mounted >/data/note; ip -d link show eth0").WantText("veth")
	}
	lab.Docker(t, "kill", string(stopped.Container(t, "sandbox")))
	lab.Eventually(t, "the release to see it stop", func() bool { return strings.Contains(old("ls").Stdout, "stopped (137)") })
	container, oldSidecar := running.Container(t, "sandbox"), running.Container(t, "sidecar")
	started := container.Inspect(t, "{{.State.StartedAt}}")

	wantWorking := func(s lab.Sandbox) {
		t.Helper()
		lab.Eventually(t, "the way out of "+s.ID, func() bool { return s.Sh(t, fetch, granted).Code == 0 })
		s.Sh(t, "cat /tmp/note /data/note").WantStdout("kept\nmounted\n")
		s.Sh(t, "ip -d link show eth0").WantText("tun type tap")
		s.Sh(t, fetch, api).WantStdout(servers.Digest(strings.NewReader("Bearer " + value)))
		s.Sh(t, fetch, revoked).WantFailure()
		revoked.WantSilence(t)
	}
	replace := func(s lab.Sandbox, role string) {
		t.Helper()
		killed := s.Container(t, role)
		lab.Docker(t, "kill", string(killed))
		lab.Eventually(t, "a new "+role, func() bool { return s.Container(t, role) != killed })
		wantWorking(s)
	}

	// Today's first command replaces the release's daemon, and that the sidecar.
	if ids := h.List(t); !slices.Equal(ids, []string{running.ID, stopped.ID}) {
		t.Fatalf("today's launcher lists %q", ids)
	}
	lab.Eventually(t, "a new sidecar", func() bool { return running.Container(t, "sidecar") != oldSidecar })
	wantWorking(running)
	wantNewCommandsRefused(t, running)
	wantOldFilesWorking(t, running)
	h.Run(t, "start", stopped.ID).OK()
	h.Run(t, "reload").OK() // it had no sidecar to keep its secret's value
	for _, s := range []lab.Sandbox{running, stopped} {
		wantWorking(s)
		replace(s, "sidecar")
	}
	replace(running, "linker")
	h.KillDaemon(t)
	wantWorking(running)
	if container.Inspect(t, "{{.State.StartedAt}} {{.HostConfig.NetworkMode}}") != started+" none" {
		t.Error("the running sandbox was restarted")
	}

	lab.Docker(t, "kill", string(container))
	lab.Eventually(t, "it to stop", func() bool { return h.Run(t, "ls", "-q", "--state", "stopped").Stdout == running.ID+"\n" })
	h.Run(t, "start", running.ID).OK()
	wantWorking(running)
	h.Run(t, "cp", running.ID+":/tmp/note", "-").OK().WantText("kept\n")
	h.Run(t, "rm", running.ID, stopped.ID).OK()
	h.Run(t, "stop").OK() // which removes any ready pair
	h.WantNothingLeft(t)
}
