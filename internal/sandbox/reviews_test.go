package sandbox_test

import (
	"testing"

	"sallyport/api"
	"sallyport/internal/allowlist"
	"sallyport/internal/approval"
	"sallyport/internal/control"
	"sallyport/internal/errkind"
	"sallyport/internal/inbox"
	"sallyport/internal/spec"
	"sallyport/internal/store"
)

func TestAReviewIsAnsweredAsShownAndNeverBecomesAGrant(t *testing.T) {
	s, l := withImpostor(t, func(*spec.Spec) {})
	ask := func(target, ref string) inbox.Prompt {
		subject, review := approval.Subject{Host: s.Rule(target).Host, Port: 7000}, approval.Review{Kind: api.PromptPush, Key: "same"}
		details := api.Review{Push: &api.PushReview{Refs: []api.PushRef{{Name: ref}}}}
		l.Send(control.Report{Prompts: &[]approval.Prompt{
			{ID: "same", Subject: subject, Review: review, Details: details},
			{ID: "no details", Subject: subject, Review: review},
			{ID: "no review", Subject: subject, Details: details},
		}})
		return s.AwaitPrompt("a", target, 0)
	}
	shown := ask(listed, "refs/heads/topic")
	ask(unlisted, "refs/heads/topic")
	current := ask(listed, "refs/heads/main")
	if prompts := s.Inbox.Prompts(); len(prompts) != 1 {
		t.Fatalf("the prompts are %+v", prompts)
	}
	s.WantError(s.Inbox.Answer(shown.ID, inbox.Answer{Allow: true}), errkind.NotFound)
	s.WantError(s.Inbox.AnswerGroup([]inbox.Member{{PromptID: current.ID, Answer: inbox.Answer{Allow: true}}})[0], errkind.Conflict)

	rule := s.Rule(listed)
	if err := s.Inbox.Answer(current.ID, inbox.Answer{Allow: true, Scope: approval.Always, Rule: &rule}); err != nil {
		t.Fatal(err)
	}
	recent, _ := s.Inbox.Recent()
	if a := recent.Answers[0]; len(s.Inbox.Grants()) > 0 || a.Scope != api.ScopeOnce || a.Kind != api.PromptPush || a.Rule != "" {
		t.Errorf("the answer is %+v, and the grants are %v", a, s.Inbox.Grants())
	}
}

func TestASidecarThatWouldIgnoreASettingIsReplaced(t *testing.T) {
	s, old := withImpostor(t, func(*spec.Spec) {})
	box := s.Get("a")
	s.OK(box.Update(store.Change{}, func(stored *store.Sandbox) error {
		stored.Spec.Config.Network.Git = []allowlist.GitRule{{}}
		return nil
	}))
	_ = box.Enforce()
	<-old.Done()
}
