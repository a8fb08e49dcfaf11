package inbox_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"

	"sallyport/api"
	"sallyport/internal/approval"
	et "sallyport/internal/egress/egresstest"
	"sallyport/internal/errkind"
	"sallyport/internal/events"
	"sallyport/internal/inbox"
	"sallyport/internal/record"
	"sallyport/internal/sandbox/sandboxtest"
	"sallyport/internal/store"
)

// awaitChanges returns the first poll of w that fits, and fails if a prompt is closed before it.
func awaitChanges(s sandboxtest.Scene, w *events.Watcher, fits func(events.Changes) bool) events.Changes {
	s.Helper()
	ctx, cancel := context.WithTimeout(s.Context(), et.Patience)
	defer cancel()
	for {
		c, err := w.Next(ctx)
		if s.OK(err); fits(c) {
			return c
		} else if len(c.Closed) > 0 {
			s.Fatalf("a prompt was closed: %+v", c.Closed)
		}
	}
}

func TestAnswersAreListedInOrderAcrossARestart(t *testing.T) {
	s := sandboxtest.NewScene(t)
	box := s.Create("a", s.Spec())
	ids := map[string]string{}
	for _, name := range []string{"x.wide", "y.wide", "once", "allowed"} {
		s.WantReach(name+".test:7000", false, box)
		ids[name] = s.AwaitPrompt("a", name+".test:7000", 0).ID
	}
	w := s.Attend()
	awaitChanges(s, w, func(c events.Changes) bool { return c.Answers != nil })
	s.OK(s.Inbox.Answer(ids["once"], answer(false, approval.Once)))
	closed := awaitClosed(s, w)
	s.OK(s.Inbox.Answer(ids["y.wide"], inbox.Answer{Allow: true, Scope: approval.Temporary, Rule: new(s.Rule("*.wide.test:7000")), By: "another"}))
	s.OK(s.Allow("a", "allowed.test:7000", approval.Always))
	if list, _ := s.Inbox.Recent(); list.Answers[3] != closed {
		t.Errorf("%+v was closed, and %+v is listed", closed, list.Answers[3])
	}
	want := []string{
		ids["allowed"] + " a allowed.test:7000 allowed allowed.test:7000 always 0 " + tester,
		ids["y.wide"] + " a y.wide.test:7000 allowed *.wide.test:7000 temporary 300 another",
		ids["x.wide"] + " a x.wide.test:7000 allowed *.wide.test:7000 temporary 300 another",
		ids["once"] + " a once.test:7000 denied once.test:7000 once 0 " + tester,
	}
	for range 2 {
		var got []string
		for _, c := range awaitChanges(s, s.Attend(), func(events.Changes) bool { return true }).Answers.Answers {
			got = append(got, fmt.Sprintf("%s %s %s %s %s %s %d %s", c.ID, c.SandboxID, c.Subject, c.Outcome, c.Rule, c.Scope, c.TemporarySeconds, c.By))
		}
		if !slices.Equal(got, want) {
			t.Errorf("got  %q\nwant %q", got, want)
		}
		s.WantError(s.Inbox.Answer(ids["x.wide"], answer(false, approval.Sandbox)), errkind.Conflict)
		s.Restart("a")
	}
}

func TestHeldPromptsComeBackAsTheyWere(t *testing.T) {
	s := sandboxtest.NewScene(t)
	box := s.Create("a", s.Spec())
	s.Attend()
	conn := box.Connect(unlisted)
	s.AwaitPrompt("a", unlisted, 1)
	before := s.Inbox.List().Prompts[0]
	shown := inbox.Answer{Allow: true, Scope: approval.Once, Version: before.Version}

	entered, open := s.Gate(sandboxtest.Control)
	s.Open()
	<-entered
	if list := s.Inbox.List(); !slices.Equal(list.Unreported, []string{"a"}) {
		t.Errorf("before the sidecar has reported, the list is %+v", list)
	}
	s.WantError(s.Inbox.Answer(before.ID, shown), errkind.Unavailable)
	go open()
	s.Inbox.AwaitReports(t.Context())
	list := s.Inbox.List()
	if len(list.Prompts) != 1 || list.Unreported != nil || list.Prompts[0].Waiting != 1 {
		t.Fatalf("the list is %+v", list)
	}
	if s.OK(s.Inbox.Answer(before.ID, shown)); !conn.Works() {
		t.Errorf("the held connection got %d", conn.Status())
	}
	if asked, err := s.Fleet.Log.Records(store.Filter{Kinds: []record.Kind{record.Prompt}, Limit: 10}); len(asked) != 1 {
		t.Errorf("one prompt was logged as %+v (%v)", asked, err)
	}
}

func TestAPromptIsWithdrawnOnlyOnceItsSidecarSaysSo(t *testing.T) {
	s := sandboxtest.NewScene(t)
	box := s.Create("a", s.Spec())
	s.WantReach(unlisted, false, box)
	s.AwaitPrompt("a", unlisted, 0)
	w := s.Attend()
	_, err := w.Next(t.Context())
	s.OK(err)

	_, open := s.Gate(sandboxtest.Control)
	box.KillSidecar()
	c := awaitChanges(s, w, func(c events.Changes) bool { return len(c.Sandboxes) > 0 })
	if c.Sandboxes[0].State != api.StateReconnecting || len(c.Closed) > 0 {
		t.Errorf("with the sidecar out of reach, the changes are %+v", c)
	}
	open()
	if closed := awaitClosed(s, w); closed.Outcome != api.OutcomeWithdrawn {
		t.Errorf("got %+v", closed)
	}
}

func TestAlwaysTwiceIsOneGrant(t *testing.T) {
	s := sandboxtest.NewScene(t)
	a, b := s.Create("a", s.Spec()), s.Create("b", s.Spec())
	s.WantReach(unlisted, false, a, b)
	first, second := s.AwaitPrompt("a", unlisted, 0), s.AwaitPrompt("b", unlisted, 0)
	errs := s.Inbox.AnswerGroup([]inbox.Member{{PromptID: first.ID, Answer: answer(false, approval.Always)}, {PromptID: second.ID, Answer: answer(false, approval.Always)}})
	s.OK(errors.Join(errs...))
	for _, again := range []func(){
		func() {},
		func() { s.OK(s.Allow("a", unlisted, approval.Always)) },
		func() { s.OK(s.Allow("b", unlisted, approval.Always)) },
		func() {
			s.OK(s.Revoke("a", unlisted))
			s.WantReach(unlisted, false, a)
			s.OK(s.Inbox.Answer(s.AwaitPrompt("a", unlisted, 0).ID, answer(true, approval.Always)))
		},
	} {
		if again(); len(s.Inbox.Grants()) != 1 {
			t.Fatalf("the grants are %+v", s.Inbox.Grants())
		}
	}
	s.WantReach(unlisted, true, a, b)
}
