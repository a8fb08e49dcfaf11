package sandbox_test

import (
	"context"
	"io"
	"net/http"
	"strings"
	"testing"

	"sallyport/api"
	"sallyport/internal/agentproto"
	"sallyport/internal/allowlist"
	"sallyport/internal/config"
	"sallyport/internal/errkind"
	"sallyport/internal/runtime"
	"sallyport/internal/sandbox"
	"sallyport/internal/sandbox/sandboxtest"
	"sallyport/internal/spec"
)

func agentSpec(s sandboxtest.Scene) spec.Spec {
	wanted := s.Spec(listed)
	wanted.Agent, wanted.Project, wanted.Command = "shell", "/src/app", []string{"bash"}
	wanted.Session, wanted.Terminal = true, &agentproto.Size{Rows: 24, Cols: 80}
	wanted.Config.Sudo = true
	wanted.Config.Mounts = []config.Mount{{HostPath: "/src/data", ContainerPath: "/data"}}
	return wanted
}

func runAgain(s sandboxtest.Scene, wanted spec.Spec, flags ...string) error {
	_, err := s.Get("a").RunAgain(context.Background(), sandbox.Rerun{Spec: wanted, Flags: flags}, sandbox.NoProgress)
	return err
}

func TestAKeptSandboxDoesNotRunWithoutAProtectionThatIsNowAskedFor(t *testing.T) {
	s := sandboxtest.NewScene(t)
	first := agentSpec(s)
	first.Config.Hide = []string{"keys"}
	box := s.Create("a", first)
	box.Stop(runtime.Exit{}, "")
	s.AwaitState("a", api.StateStopped)
	for want, tighten := range map[string]func(*config.Sandbox){
		"hide: .env":         func(c *config.Sandbox) { c.Hide = []string{"keys", ".env"} },
		"hide: dump":         func(c *config.Sandbox) { c.Mounts[0].Hide = []string{"dump"} },
		"read_only at /data": func(c *config.Sandbox) { c.Mounts[0].ReadOnly = true },
		"isolation: gvisor":  func(c *config.Sandbox) { c.Isolation = config.IsolationGVisor },
		"sudo: false":        func(c *config.Sandbox) { c.Sudo = false },
		"seccomp: /strict":   func(c *config.Sandbox) { c.Seccomp = "/strict" },
	} {
		wanted := agentSpec(s)
		tighten(&wanted.Config)
		if err := runAgain(s, wanted); err == nil || !strings.Contains(err.Error(), "without "+want) || box.Running() {
			t.Fatalf("with %s: %v", want, err)
		}
	}
	s.OK(runAgain(s, agentSpec(s))) // leaving a flag out is no tightening
}

func TestLearningLastsForOneRun(t *testing.T) {
	s := sandboxtest.NewScene(t)
	wanted := agentSpec(s)
	wanted.Config.Network.Learn, wanted.Flags.Learn = true, true
	box := s.Create("a", wanted)
	s.WantError(runAgain(s, agentSpec(s)), errkind.Conflict)
	box.Stop(runtime.Exit{}, "")
	s.AwaitState("a", api.StateStopped)
	s.OK(s.Start("a"))
	if now := s.Get("a").Stored().Spec; now.Config.Network.Learn || now.Flags.Learn {
		t.Error("it learns again")
	}
}

func TestAReturnDoesNotPassOverATypedMode(t *testing.T) {
	s := sandboxtest.NewScene(t)
	s.Create("a", agentSpec(s))
	s.OK(runAgain(s, agentSpec(s), "mode"))
	s.OK(s.Get("a").SetMode(allowlist.Open, "test"))
	s.WantError(runAgain(s, agentSpec(s), "mode"), errkind.Conflict)
}

func TestAnAgentThatCannotBeAskedIsNotTakenForEnded(t *testing.T) {
	s := sandboxtest.NewScene(t)
	box := s.Create("a", agentSpec(s))
	s.Runtime.Serve(func(*sandboxtest.Instance, uint16) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, `{"busy": false}`) })
	})
	s.Runtime.Before(sandboxtest.AgentCheck, func(context.Context, string) error { panic(http.ErrAbortHandler) })
	s.WantError(runAgain(s, agentSpec(s)), errkind.Unavailable)
	if _, commands := box.Started(); !box.Running() || len(commands) != 1 || s.Runtime.Calls(sandboxtest.Stop) > 0 {
		t.Error("the agent was stopped")
	}
}
