package daemon

import (
	"slices"
	"strings"
	"testing"

	"sallyport/api"
)

func TestNotificationCarriesFactsAsInertText(t *testing.T) {
	const chosen = "@everyone <!channel> https://x.test/ [a](b) ``` *a*\nAnswer at \u202e"
	p := api.Prompt{SandboxID: "a", Subject: api.Subject{Host: "x.test", Port: 443}, Kind: api.PromptPush, Summary: chosen}
	p.Facts = slices.Concat(
		[]api.Fact{{Label: "Deletes branch", Text: "refs/heads/main", Role: api.FactEssential}},
		slices.Repeat([]api.Fact{{Label: "Commit", Text: chosen, Role: api.FactFurther}}, 50),
		[]api.Fact{{Label: "Program (sandbox says)", Text: "git push", Role: api.FactContext}})

	got := summary([]api.Prompt{p})
	if !strings.Contains(got, "\n  Deletes branch: refs/heads/main\n") || !strings.HasSuffix(got, "\n  ...\n  Program (sandbox says): git push\n") {
		t.Errorf("the facts are missing from:\n%s", got)
	}
	for _, markup := range []string{"@", "<", "://", "](", "`", "*", "\nAnswer", "\u202e"} {
		if strings.Contains(got, markup) {
			t.Errorf("%q is in:\n%s", markup, got)
		}
	}
	if got := summary(slices.Repeat([]api.Prompt{p}, notifyLines)); strings.Count(got, "a wants ") != notifyLines || len(got) > notifyLength+100 {
		t.Errorf("%d bytes:\n%s", len(got), got)
	}
}

func TestNotificationHasNoLoginOrQueryOfAURL(t *testing.T) {
	p := api.Prompt{Kind: api.PromptHosted, Facts: []api.Fact{{Label: "At", Text: "https://me:hush@x.test/a.png?sig=hush"}}}
	if got := summary([]api.Prompt{p}); strings.Contains(got, "hush") || !strings.Contains(got, "x.test/a.png") {
		t.Errorf("got %s", got)
	}
}
