package sandbox_test

import (
	"context"
	"net/http"
	"testing"

	"sallyport/internal/agentproto/wire"
	"sallyport/internal/config/preset"
	et "sallyport/internal/egress/egresstest"
	"sallyport/internal/errkind"
	"sallyport/internal/runtime"
	"sallyport/internal/sandbox"
	"sallyport/internal/sandbox/sandboxtest"
)

// aptAnswers makes every command in every sandbox print output and succeed.
func (s scene) aptAnswers(output string) {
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
	s := newScene(t, func(o *sandbox.Options) {
		plain, now := o.Template, presets
		o.Template = func() (sandbox.Spec, error) {
			spec, err := plain()
			spec.Config.Network.Presets = now
			return spec, err
		}
	})
	s.aptAnswers("http://" + listed + "/debian/\n")
	claim := func(id string) *sandboxtest.Instance {
		spec, err := s.Fleet.SpecFor("ci")
		s.ok(err)
		info, _, err := s.Fleet.Claim(t.Context(), id, spec)
		s.ok(err)
		return s.Runtime.Instance(info.Instance)
	}
	old := claim("old")
	s.wantReach(listed, false, old)

	presets = []preset.Name{"apt"}
	s.restart("old")
	s.wantReach(listed, true, claim("new"))
	et.Eventually(t, "the old sandbox has the preset", func() bool { return old.Reaches(listed) })
	if left := len(s.Runtime.Instances()); left != 2 || s.Fleet.Spares() != 0 {
		t.Errorf("the runtime has %d instances, want 2", left)
	}
}

func TestAFailedProbeLeavesNothing(t *testing.T) {
	s := newScene(t)
	s.Runtime.Before(sandboxtest.AgentConfigure, func(_ context.Context, instance string) error {
		if id := s.Runtime.Instance(instance).Plan().ID; id == "box" {
			t.Error("the sandbox was started before its presets were read")
		}
		return errInjected
	})
	spec := s.Spec()
	spec.Config.Network.Presets = []preset.Name{"apt"}
	if _, err := s.Fleet.Create(t.Context(), "box", spec, func(runtime.Progress) {}); err == nil || len(s.Runtime.Instances()) > 0 {
		t.Errorf("got %v and %d instances", err, len(s.Runtime.Instances()))
	}
}

func TestClientsNeitherLearnNorGetAnSSHAgent(t *testing.T) {
	s := newScene(t)
	for _, edit := range []func(*sandbox.Spec){
		func(spec *sandbox.Spec) { spec.SSHAgent = "/no/such/socket" },
		func(spec *sandbox.Spec) { spec.Config.Network.Learn = true },
	} {
		spec, err := s.Fleet.SpecFor("ci")
		s.ok(err)
		edit(&spec)
		_, _, err = s.Fleet.Claim(t.Context(), "box", spec)
		s.wantError(err, errkind.Invalid)
	}
}
