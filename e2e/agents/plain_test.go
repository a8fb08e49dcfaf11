package agents

import (
	"testing"

	"sallyport/e2e/lab"
	"sallyport/e2e/lab/agents"
	"sallyport/e2e/lab/models"
)

// byHand is how each agent takes a turn with no recipe.
var byHand = map[string]struct{ key, host, command string }{
	"claude":   {"ANTHROPIC_API_KEY", models.Anthropic, `IS_SANDBOX=1 CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1 claude --dangerously-skip-permissions -p go`},
	"codex":    {"OPENAI_API_KEY", models.OpenAI, `CODEX_API_KEY=$OPENAI_API_KEY codex exec --dangerously-bypass-approvals-and-sandbox --skip-git-repo-check go`},
	"gemini":   {"GEMINI_API_KEY", models.Google, `gemini --approval-mode=yolo --skip-trust -p go`},
	"opencode": {"ANTHROPIC_API_KEY", models.Anthropic, `OPENCODE_DISABLE_MODELS_FETCH=1 opencode run --auto --model anthropic/claude-sonnet-4-5 go`},
}

func TestAnAgentInstalledByHandTakesATurn(t *testing.T) {
	agents.Each(t, func(t *testing.T, agent agents.Agent) {
		how := byHand[agent.Name]
		model := models.New(t, models.Turn{File: "/tmp/note.txt", Content: "written\n", Command: "tr a-z A-Z </tmp/note.txt", Text: "That is all."})
		home := lab.NewHome(t, lab.TrustOrigins(t), lab.Env(how.key+"="+model.Key), lab.Set("sandbox.network.approval", "deny"))
		s := home.NewSandbox(t, "--image", agents.Image(t), "--allow", agents.Registry(t).Name, "--allow", how.host, "--secret", how.key+"@"+how.host)

		s.Sh(t, "npm install -g --prefix ~/npm %s", agent.Package).OK()
		s.Sh(t, "cd /tmp && PATH=~/npm/bin:$PATH && %s", how.command).OK().WantText("That is all.")
		if !model.Heard("WRITTEN") {
			t.Errorf("the command's output never reached the model, in %d requests", len(model.Requests()))
		}
	})
}
