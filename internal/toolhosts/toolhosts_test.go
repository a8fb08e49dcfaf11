package toolhosts_test

import (
	"context"
	"net/http"
	"testing"

	"sallyport/internal/agentproto/wire"
	"sallyport/internal/backend"
	"sallyport/internal/config/preset"
	et "sallyport/internal/egress/egresstest"
	"sallyport/internal/errkind"
	"sallyport/internal/sandbox"
	"sallyport/internal/sandbox/sandboxtest"
	"sallyport/internal/spec"
	"sallyport/internal/template"
)

// aptAnswers makes every command in every sandbox print output and succeed.
func aptAnswers(s sandboxtest.Scene, output string) {
	s.Runtime.Serve(func(*sandboxtest.Instance, uint16) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			conn, _, err := http.NewResponseController(w).Hijack()
			if err != nil {
				return
			}
			_, _ = conn.Write([]byte("HTTP/1.1 101 OK\r\nConnection: Upgrade\r\nUpgrade: " + wire.Protocol + "\r\n\r\n"))
			session := wire.NewAgentSession()
			defer session.Close()
			for stream, content := range map[wire.Stream]string{wire.Stdout: output, wire.Stderr: "", wire.Status: "\x00"} {
				go func() {
					_, _ = session.Sender(stream).Write([]byte(content))
					session.Sender(stream).End()
				}()
			}
			_, _ = session.Connect(conn).Run()
		})
	})
}

func TestClientsGetToolPresetsAlsoAfterARestart(t *testing.T) {
	var presets []preset.Name
	s := sandboxtest.NewScene(t, func(o *backend.Options) {
		plain, now := o.Pool.Template, presets
		o.Pool.Template = func(choice template.Choice) (spec.Spec, error) {
			wanted, err := plain(choice)
			wanted.Config.Network.Presets = now
			return wanted, err
		}
	})
	aptAnswers(s, "http://"+listed+"/debian/\n")
	claim := func(id string) *sandboxtest.Instance {
		wanted, err := s.Pool.SpecFor("ci")
		s.OK(err)
		box, _, err := s.Pool.Claim(t.Context(), id, wanted)
		s.OK(err)
		return s.Runtime.Instance(box.Instance())
	}
	old := claim("old")
	s.WantReach(listed, false, old)

	presets = []preset.Name{"apt"}
	s.Restart("old")
	s.WantReach(listed, true, claim("new"))
	et.Eventually(t, "the old sandbox has the preset", func() bool { return old.Reaches(listed) })
	if left := len(s.Runtime.Instances()); left != 2 || s.Pool.Warm() != 0 {
		t.Errorf("the runtime has %d instances, want 2", left)
	}
}

func TestAFailedProbeLeavesNothing(t *testing.T) {
	s := sandboxtest.NewScene(t)
	s.Runtime.Before(sandboxtest.AgentConfigure, func(_ context.Context, instance string) error {
		if id := s.Runtime.Instance(instance).Plan().ID; id == "box" {
			t.Error("the sandbox was started before its presets were read")
		}
		return sandboxtest.ErrInjected
	})
	wanted := s.Spec()
	wanted.Config.Network.Presets = []preset.Name{"apt"}
	if _, err := s.Fleet.Create(t.Context(), "box", wanted, sandbox.NoProgress); err == nil || len(s.Runtime.Instances()) > 0 {
		t.Errorf("got %v and %d instances", err, len(s.Runtime.Instances()))
	}
}

func TestClientsNeitherLearnNorGetAnSSHAgent(t *testing.T) {
	s := sandboxtest.NewScene(t)
	for _, edit := range []func(*spec.Spec){
		func(wanted *spec.Spec) { wanted.SSHAgent = "/no/such/socket" },
		func(wanted *spec.Spec) { wanted.Config.Network.Learn = true },
	} {
		wanted, err := s.Pool.SpecFor("ci")
		s.OK(err)
		edit(&wanted)
		_, _, err = s.Pool.Claim(t.Context(), "box", wanted)
		s.WantError(err, errkind.Invalid)
	}
}
