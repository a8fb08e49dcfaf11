package agents

import (
	"slices"
	"strings"
	"testing"
	"time"

	"sallyport/e2e/lab"
	"sallyport/e2e/lab/agents"
	"sallyport/e2e/lab/models"
)

// inputBox is what each agent shows once it takes a prompt.
var inputBox = map[string]string{"claude": "bypass permissions", "codex": "OpenAI Codex", "gemini": "Type your message", "opencode": "Ask anything"}

// modes is what tmux tells of a terminal's modes.
const modes = "#{alternate_on} #{cursor_flag} #{mouse_any_flag} #{mouse_sgr_flag} #{keypad_cursor_flag}"

// ask types a prompt. An Enter that follows too closely is taken for a part of a paste.
func ask(m *lab.Tmux, model *models.Mock, prompt string) {
	m.Until("the prompt in the input box", func() bool {
		if strings.Contains(m.Screen(), prompt) {
			return true
		}
		m.Press("C-u") // an agent that is still starting may have lost a part of it
		m.Press("-l", prompt)
		time.Sleep(time.Second)
		return false
	})
	m.Until("the model to get the prompt", func() bool {
		m.Press("Enter")
		time.Sleep(time.Second)
		return model.Heard(prompt)
	})
}

func TestAnAgentIsLeftAndReturnedToAndItsPromptIsAnsweredInItsTerminal(t *testing.T) {
	agents.Each(t, func(t *testing.T, agent agents.Agent) {
		site := lab.NewHost(t, "site")
		u := newUser(t, agent, models.Turn{Command: "curl -fsS https://" + site.Name + " | tr a-z A-Z", Text: "That is all."})
		u.Start(t, "agent", agent.Name, "--", "--version").Slow().Wait().OK() // which installs it
		open := func(rows, cols int) *lab.Tmux {
			m := u.home.NewTmux(t, u.Dir, rows, cols)
			m.Type("%s=%s launcher agent %s", usage[agent.Name].key, u.model.Key, agent.Name)
			return m
		}

		first := open(40, 120)
		first.Await(inputBox[agent.Name])
		ask(first, u.model, "fetch the page")
		first.AwaitTitle(site.Port(443))
		t.Logf("while a connection is held:\n%s", first.Screen())
		first.Allow(site.Port(443))
		first.Await("That is all.")
		if !u.model.Heard("HELLO FROM") {
			t.Error("the connection that was held did not go on")
		}

		var before, was string
		first.Until("a screen that holds still", func() bool {
			time.Sleep(2 * time.Second)
			was, before = before, first.Screen()
			return was == before
		})
		wantModes := first.Get(modes)
		first.Close()
		second := open(40, 120)
		second.Await("That is all.")
		// What the launcher said at the first start is not the agent's screen.
		second.Until("this screen:\n"+before, func() bool {
			return second.Get(modes) == wantModes && !slices.ContainsFunc(linesFrom(before, "fetch the page"), func(line string) bool {
				return !strings.Contains(second.Screen(), line)
			})
		})
		t.Logf("before the terminal closed:\n%s\nand in the next:\n%s", before, second.Screen())
		second.Detach()
		if got := second.Get(modes); got != "0 1 0 0 0" {
			t.Errorf("detaching left the modes %s", got)
		}

		third := open(30, 90)
		third.Await("That is all.")
		third.Press("C-z")
		u.model.Next(models.Turn{Text: "Still here."})
		ask(third, u.model, "are you there")
		third.Await("Still here.")
		t.Logf("at another size, after a Ctrl-Z:\n%s", third.Screen())
	})
}

// linesFrom returns the lines of a screen from the first that has text.
func linesFrom(screen, text string) []string {
	return strings.Split(screen[max(strings.Index(screen, text), 0):], "\n")
}
