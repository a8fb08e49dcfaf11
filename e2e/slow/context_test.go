package slow

import (
	"fmt"
	"strings"
	"testing"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"sallyport/api"
	"sallyport/e2e/lab"
)

func TestPromptNamesTheProgramAndGivesTheAgentsReason(t *testing.T) {
	t.Parallel()
	const reason = "to read the\x1b[2J changelog"
	host := lab.NewHost(t, "docs")
	home, _ := attendedHome(t)
	session, err := sdk.NewClient(&sdk.Implementation{Name: "test"}, nil).Connect(t.Context(), &sdk.CommandTransport{Command: home.Command(t, "mcp")}, nil)
	lab.Check(t, err)
	defer session.Close()
	_, err = session.CallTool(t.Context(), &sdk.CallToolParams{Name: "exec", Arguments: map[string]any{
		"command": fmt.Sprintf("sh -c 'curl -s http://%s/notes?key=private; :' a-parent", host), "reason": reason, "yield_ms": 0,
	}})
	lab.Check(t, err)

	var p api.Prompt
	lab.Eventually(t, "a prompt that names its program", func() bool {
		for _, p = range uploadPrompts(t, home) {
			return p.Context.Program != ""
		}
		return false
	})
	if c := p.Context; !strings.HasPrefix(c.Program, "curl -s ") || !strings.HasSuffix(c.Parent, "a-parent") || c.Request != "GET /notes" || c.Reason != reason || p.Method != "" {
		t.Errorf("the prompt is %+v", p)
	}
	home.Run(t, "prompts", p.ID).OK().WantText("Program (sandbox says): curl -s ", `Reason (agent says): "to read the\x1b[2J changelog"`)
	host.WantSilence(t)
}

func TestWatchShowsAndAnswersAPush(t *testing.T) {
	t.Parallel()
	p := newPusher(t, lab.NewHost(t, "forge"), "ask", nil)
	terminal := p.Home.NewTmux(t, p.Home.Mkdir(t, "here"), 24, 80)
	terminal.Type("launcher watch")
	terminal.Await("Nothing to answer")

	git := p.start(`commit $'Tidy \e[2J up'; git push origin main:topic`)
	for _, want := range []string{"Creates branch: refs/heads/topic", `"Tidy \x1b[2J up" by "Ann`, "Program (sandbox says): ", "Allow or deny this once?"} {
		terminal.Await(want)
	}
	p.wantPushes(0)
	terminal.Until("an answer", func() bool { // a key that comes too soon does nothing
		terminal.Press("a")
		time.Sleep(200 * time.Millisecond) // or it counts as held down
		return strings.Contains(terminal.Screen(), "allowed once")
	})
	git.Wait().OK().WantText("[new branch]")
}
