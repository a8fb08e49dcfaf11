package slow

import (
	"testing"

	"sallyport/api"
	"sallyport/api/commands"
	"sallyport/client"
	"sallyport/e2e/lab"
)

func TestFailuresOfTheEngineHaveTheirCodes(t *testing.T) {
	t.Parallel()
	h, ctx := lab.NewHome(t, lab.NewEngine(t).Option()), t.Context()
	s := h.NewSandbox(t)
	c := client.ForHome(h.Dir)
	defer c.CloseIdleConnections()

	_, err := c.CreateSandbox(ctx, api.CreateRequest{Image: lab.Unique("registry.test/missing") + ":1"})
	if code := client.CodeOf(err); code != api.CodeImageUnavailable {
		t.Errorf("a missing image gives %q: %v", code, err)
	}

	// The daemon may need a moment to learn why the agent is silent.
	h.Kill(t, "sandbox")
	lab.Eventually(t, "the sandbox is said to have stopped", func() bool {
		_, err := c.Sandbox(s.ID).Exec(ctx, commands.ExecRequest{Command: "true"})
		code := client.CodeOf(err)
		if code != api.CodeSandboxStopped && code != api.CodeSandboxUnreachable {
			t.Fatalf("a killed sandbox gives %q: %v", code, err)
		}
		return code == api.CodeSandboxStopped
	})
}
