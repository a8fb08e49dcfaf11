package approver

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"sallyport/api"
)

func pushEvent(refs, commits int) api.Event {
	e := promptEvent("push!")
	p := e.Body.(api.Prompt)
	p.Kind, p.Summary, p.Advice.Wildcard = api.PromptPush, "a push", ""
	for i := range refs {
		p.Facts = append(p.Facts, api.Fact{Label: "Deletes branch", Text: fmt.Sprint("topic", i), Role: api.FactEssential})
	}
	for i := range commits {
		p.Facts = append(p.Facts, api.Fact{Label: "Commit", Text: fmt.Sprint("subject", i), Role: api.FactFurther})
	}
	p.Facts = append(p.Facts, api.Fact{Label: "Program (sandbox says)", Text: strings.Repeat("git ", 70), Role: api.FactContext})
	e.Body = p
	return e
}

func TestAReviewIsAllowedOnceAndOnlyWithEveryRefOnScreen(t *testing.T) {
	d := newDesk(t)
	d.event(pushEvent(30, 50))
	d.wait(time.Second)
	d.keys("a")
	d.wantGiven()
	d.wantText("See launcher prompts push")

	d.height = 50
	d.draw()
	d.wait(time.Second)
	for _, want := range []string{"Deletes branch: topic29", "Commit: subject0", "Program (sandbox says): git", "More: launcher prompts push", "Allow or deny this once?"} {
		d.wantText(want)
	}
	d.keys("4s")
	d.wantGiven()
	d.keys("a")
	d.wantGiven("push! true once")
}

func TestContextGivesWayToTheQuestion(t *testing.T) {
	for height := 5; height < 20; height++ {
		d := newDesk(t)
		d.height = height
		e := promptEvent("a")
		p := e.Body.(api.Prompt)
		p.Facts = pushEvent(0, 50).Body.(api.Prompt).Facts
		e.Body = p
		d.event(e)
		d.wait(time.Second)
		d.wantText("Allow or deny a.example.org:443 for this sandbox?")
		d.keys("a")
		d.wantGiven("a true sandbox")
	}
}

func TestWideCharactersCannotPushAFactOffTheScreen(t *testing.T) {
	d := newDesk(t)
	e := pushEvent(1, 0)
	p := e.Body.(api.Prompt)
	p.Facts = append(p.Facts, api.Fact{Label: "Creates branch", Text: strings.Repeat("\u4e00", d.width*d.height/2), Role: api.FactEssential})
	e.Body = p
	d.event(e)
	d.wait(time.Second)
	d.keys("a")
	d.wantGiven()
	d.wantText("See launcher prompts push")
}
