package conformance

import (
	"crypto/rand"
	"strings"
	"testing"

	"sallyport/e2e/lab"
	"sallyport/e2e/lab/servers"
)

// One sandbox goes through each mishap in turn, and keeps its files, its policy and its secret.
func TestRecovery(t *testing.T) {
	t.Parallel()
	api, revoked, value := lab.NewHost(t, "api"), lab.NewHost(t, "revoked"), "sk-"+rand.Text()
	h := lab.NewHome(t, lab.Set("sandbox.network.upstream_ca", lab.CAFile(t)), lab.Env("KEY="+value))
	s := h.NewSandbox(t, "--approval", "deny", "--allow", api.Name, "--allow", revoked.Name, "--secret", "KEY@"+api.Name)
	h.Run(t, "revoke", s.ID, revoked.Name).OK()
	s.Sh(t, "echo work >/workspace/note; echo scratch >/tmp/note; echo own >~/note").OK()

	kill := func(t *testing.T, role string) {
		c := s.Container(t, role)
		lab.Docker(t, "kill", string(c))
		lab.Eventually(t, "the "+role+" to end", func() bool { return len(h.Containers(t, "id="+string(c), "status=running")) == 0 })
	}
	for _, step := range []struct {
		name string
		do   func(*testing.T)
	}{
		{"a killed sidecar", func(t *testing.T) { kill(t, "sidecar") }},
		{"a killed daemon", func(t *testing.T) { h.KillDaemon(t) }},
		{"a killed keeper", func(t *testing.T) { kill(t, "keeper") }},
		{"stop and start", func(t *testing.T) {
			lab.Docker(t, "stop", string(s.Container(t, "sandbox")))
			awaitStopped(t, s)
			h.Run(t, "start", s.ID).OK()
		}},
	} {
		ok := t.Run(step.name, func(t *testing.T) {
			step.do(t)
			lab.Eventually(t, "the secret to reach its host", func() bool {
				return s.Sh(t, sendKey, api).Stdout == servers.Digest(strings.NewReader("Bearer "+value))
			})
			s.Sh(t, "cat /workspace/note /tmp/note ~/note").WantStdout("work\nscratch\nown\n")
			s.Sh(t, "%s --fail http://%s/", curl, revoked).WantFailure()
			revoked.WantSilence(t)
		})
		if !ok {
			return
		}
	}
	h.Run(t, "rm", s.ID).OK()
	h.WantNothingLeft(t)
}

func TestWorkspaceOutlivesItsContainer(t *testing.T) {
	t.Parallel()
	h := lab.NewHome(t)
	s := h.NewSandbox(t)
	s.Sh(t, "echo work >/workspace/note").OK()
	h.Run(t, "stop").OK()
	for _, role := range []string{"sandbox", "sidecar", "keeper"} { // as a prune after a reboot does
		for _, c := range h.Containers(t, "label=sallyport.role="+role) {
			lab.Docker(t, "rm", "--force", string(c))
		}
	}
	awaitStopped(t, s)
	h.Run(t, "start", s.ID).OK()
	s.Sh(t, "echo more >>/workspace/note; cat /workspace/note").WantStdout("work\nmore\n")
	h.Run(t, "rm", s.ID).OK()
	h.WantNothingLeft(t)
}

func awaitStopped(t *testing.T, s lab.Sandbox) {
	t.Helper()
	lab.Eventually(t, "the sandbox to be stopped", func() bool { return s.Home.Run(t, "ls", "-q", "--state", "stopped").Stdout == s.ID+"\n" })
}
