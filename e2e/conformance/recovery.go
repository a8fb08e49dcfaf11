package conformance

import (
	"crypto/rand"
	"strings"
	"testing"

	"sallyport/e2e/lab"
	"sallyport/e2e/lab/servers"
)

// Recovery takes one sandbox through each mishap in turn. It keeps its files, its policy and its secret.
func Recovery(t *testing.T, operator Operator, options ...lab.Option) {
	api, revoked, value := lab.NewHost(t, "api"), lab.NewHost(t, "revoked"), "sk-"+rand.Text()
	h := lab.NewHome(t, append(options, lab.TrustOrigins(t), lab.Env("KEY="+value))...)
	s := h.NewSandbox(t, "--approval", "deny", "--allow", api.Name, "--allow", revoked.Name, "--secret", "KEY@"+api.Name)
	h.Run(t, "revoke", s.ID, revoked.Name).OK()
	s.Sh(t, "echo work >/workspace/note; echo scratch >/tmp/note; echo own >~/note").OK()

	kept := "work\nscratch\nown\n"
	start := func(t *testing.T) {
		awaitStopped(t, s)
		h.Run(t, "start", s.ID).OK()
		if inPods(t) {
			kept = "work\n"
		}
	}
	for _, step := range []struct {
		name string
		do   func(*testing.T)
	}{
		{"a killed sidecar", func(t *testing.T) { operator.Kill(t, s, "sidecar") }},
		{"a killed daemon", func(t *testing.T) { h.KillDaemon(t) }},
		{"a killed keeper", func(t *testing.T) {
			operator.Kill(t, s, "keeper")
			if inPods(t) {
				start(t)
			}
		}},
		{"stop and start", func(t *testing.T) {
			operator.Stop(t, s)
			start(t)
		}},
	} {
		ok := t.Run(step.name, func(t *testing.T) {
			step.do(t)
			lab.Eventually(t, "the secret to reach its host", func() bool {
				return s.Sh(t, sendKey, api).Stdout == servers.Digest(strings.NewReader("Bearer "+value))
			})
			s.Sh(t, "cat /workspace/note /tmp/note ~/note").WantStdout(kept)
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

// LastingWorkspace checks that a workspace outlives all else of its sandbox, lost while no daemon ran.
func LastingWorkspace(t *testing.T, operator Operator, options ...lab.Option) {
	h := lab.NewHome(t, options...)
	s := h.NewSandbox(t)
	s.Sh(t, "echo work >/workspace/note").OK()
	h.Run(t, "stop").OK()
	operator.Discard(t, s)
	awaitStopped(t, s)
	h.Run(t, "start", s.ID).OK()
	s.Sh(t, "echo more >>/workspace/note; cat /workspace/note").WantStdout("work\nmore\n")
	h.Run(t, "rm", s.ID).OK()
	h.WantNothingLeft(t)
}
