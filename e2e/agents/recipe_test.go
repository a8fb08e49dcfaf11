package agents

import (
	"slices"
	"strings"
	"testing"

	"sallyport/e2e/lab"
	"sallyport/e2e/lab/agents"
	"sallyport/e2e/lab/models"
)

// usage is what a user of each agent has to know.
var usage = map[string]struct {
	key             string
	headless, again []string // before a prompt; again goes on with the last conversation
}{
	"claude":   {"ANTHROPIC_API_KEY", []string{"-p"}, []string{"--continue", "-p"}},
	"codex":    {"OPENAI_API_KEY", []string{"exec"}, []string{"exec", "resume", "--last"}},
	"gemini":   {"GEMINI_API_KEY", []string{"-p"}, []string{"--resume", "latest", "-p"}},
	"opencode": {"ANTHROPIC_API_KEY", []string{"run"}, []string{"run", "--continue"}},
}

// user has a checkout, a key for the model, and an image whose npm names the lab's registry.
type user struct {
	lab.Checkout
	home  *lab.Home
	model *models.Mock
	agent string
	id    string // of the agent's sandbox
}

func newUser(t *testing.T, agent agents.Agent, turn models.Turn) user {
	agents.Registry(t)
	u := user{model: models.New(t, turn), agent: agent.Name, id: "app-" + agent.Name}
	u.home = lab.NewHome(t, lab.TrustOrigins(t), lab.Set("sandbox.image", agents.Image(t)))
	u.Checkout = u.home.NewCheckout(t, "app").With(usage[agent.Name].key + "=" + u.model.Key)
	return u
}

// job runs one headless turn, in which nothing may be refused.
func (u user) job(t *testing.T, args []string, prompt string) lab.Result {
	t.Helper()
	return u.Start(t, slices.Concat([]string{"agent", u.agent, "--fail-on-deny", "--"}, args, []string{prompt})...).Slow().Wait().OK()
}

func (u user) wantNoPrompt(t *testing.T) {
	t.Helper()
	log := u.home.Run(t, "log", "--json").OK().Stdout
	for line := range strings.Lines(log) {
		if strings.Contains(line, "approval") || strings.Contains(line, `"kind":"answer"`) {
			t.Errorf("a prompt was raised: %s", line)
		}
	}
}

func TestARecipesAgentTakesATurn(t *testing.T) {
	agents.Each(t, func(t *testing.T, agent agents.Agent) {
		u := newUser(t, agent, models.Turn{
			File: "/workspace/note.txt", Content: "written\n", Command: "tr a-z A-Z <note.txt; printenv", Text: "That is all.",
		})

		u.job(t, usage[agent.Name].headless, "the first prompt").WantText("That is all.", "uses the key in", "launcher diff "+u.id)
		for _, text := range []string{"WRITTEN", "You are in a Sallyport sandbox"} {
			if !u.model.Heard(text) {
				t.Errorf("%q never reached the model, in %d requests with the real key", text, len(u.model.Requests()))
			}
		}
		if u.model.Heard(u.model.Key) || u.Read("note.txt") != "" {
			t.Error("the sandbox saw the key, or wrote to the checkout")
		}
		u.Run(t, "diff", u.id).OK().WantText("note.txt", "+written")
		u.Run(t, "apply", u.id).OK()
		u.Sh(t, "git status --porcelain; cat note.txt").OK().WantText("note.txt\nwritten\n")

		// The history outlasts the sandbox, and the install is not repeated.
		u.Run(t, "rm", u.id).OK()
		u.model.Next(models.Turn{Text: "Welcome back."})
		if r := u.job(t, usage[agent.Name].again, "the second prompt").WantText("Welcome back."); strings.Contains(r.Stderr, "sandbox.setup") {
			t.Errorf("the agent was installed again: %s", r)
		}
		if !slices.ContainsFunc(u.model.Requests(), func(r models.Request) bool {
			return strings.Contains(r.Body, "the first prompt") && strings.Contains(r.Body, "the second prompt")
		}) {
			t.Error("the conversation did not go on")
		}

		if agent.Name == "opencode" { // which takes other providers' keys too
			u.Checkout = u.With("ANTHROPIC_API_KEY=", "OPENAI_API_KEY="+u.model.Key)
			u.model.Next(models.Turn{File: "/workspace/other.txt", Content: "by another\n", Command: "tr a-z A-Z <other.txt", Text: "So it is."})
			u.job(t, usage[agent.Name].headless, "the third prompt").WantText("So it is.", "uses the key in OPENAI_API_KEY")
			if !u.model.Heard("BY ANOTHER") {
				t.Error("with OpenAI's key, the file was not written or the command not run")
			}
		}
		u.wantNoPrompt(t)
	})
}
