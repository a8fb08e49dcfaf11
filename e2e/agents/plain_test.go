package agents

import (
	"strings"
	"testing"

	"sallyport/e2e/lab"
	"sallyport/e2e/lab/agents"
	"sallyport/e2e/lab/models"
)

// byHand is how each agent takes a turn with no recipe.
var byHand = map[string]struct{ key, host, command string }{
	"claude":   {"ANTHROPIC_API_KEY", models.Anthropic, `IS_SANDBOX=1 claude --dangerously-skip-permissions -p go`},
	"codex":    {"OPENAI_API_KEY", models.OpenAI, `CODEX_API_KEY=$OPENAI_API_KEY codex exec --dangerously-bypass-approvals-and-sandbox --skip-git-repo-check go`},
	"gemini":   {"GEMINI_API_KEY", models.Google, `gemini --approval-mode=yolo --skip-trust -p go`},
	"opencode": {"ANTHROPIC_API_KEY", models.Anthropic, `OPENCODE_DISABLE_MODELS_FETCH=1 opencode run --auto --model anthropic/claude-sonnet-4-5 go`},
}

func TestAgentsWorkWhileHostedToolsAreDenied(t *testing.T) {
	agents.Each(t, func(t *testing.T, agent agents.Agent) {
		how := byHand[agent.Name]
		model := models.New(t, models.Turn{File: "/tmp/note.txt", Content: "written\n", Command: "tr a-z A-Z </tmp/note.txt", Text: "That is all."})
		home := lab.NewHome(t, lab.TrustOrigins(t), lab.Env(how.key+"="+model.Key),
			lab.Set("sandbox.network.approval", "deny"), lab.Set("sandbox.network.hosted_tools", "deny"))
		s := home.NewSandbox(t, "--image", agents.Image(t), "--allow", agents.Registry(t).Name, "--allow", how.host, "--secret", how.key+"@"+how.host)
		s.Sh(t, "npm install -g %s", agent.Package).OK()
		turn := func(env string, wantRefusals int) {
			t.Helper()
			s.Sh(t, "cd /tmp && %s %s", env, how.command).OK().WantText("That is all.")
			log := home.Run(t, "log", s.ID).OK().Stdout
			unjudged := strings.Count(log, "[unjudgeable_request") - strings.Count(log, "WEBSOCKET /v1/responses  426")
			if strings.Count(log, "[hosted_tool") != wantRefusals || unjudged != 0 {
				t.Errorf("want %d refusals by hosted_tools, beside Codex's websocket, in:\n%s", wantRefusals, log)
			}
		}

		turn("", 0)
		if !model.Heard("WRITTEN") {
			t.Errorf("the command's output never reached the model, in %d requests", len(model.Requests()))
		}
		if agent.Name == "opencode" { // it has its provider search for nothing
			return
		}
		model.Next(models.Turn{Search: "a query", Text: "That is all."})
		turn("ENABLE_TOOL_SEARCH=false", 1) // or Claude Code offers its search only on demand
		if !model.Heard("Sallyport refused") {
			t.Error("the model was not told why its search failed")
		}
	})
}
