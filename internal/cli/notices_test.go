package cli

import (
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"sallyport/api"
)

// said returns all that do prints.
func said(do func(*cobra.Command)) string {
	var out strings.Builder
	cmd := new(cobra.Command)
	cmd.SetOut(&out)
	cmd.SetErr(&out)
	do(cmd)
	return out.String()
}

func TestRefusalsAreToldByWhatWasJudged(t *testing.T) {
	request := func(host, method, path, reason, rule string) api.Record {
		return api.Record{Kind: api.RecordRequest, Verdict: api.VerdictDeny, Host: host, Port: 80, Method: method, Path: path, Reason: reason, Rule: rule}
	}
	records := []api.Record{
		request("ruled.test", "PUT", "/a", "request_not_listed", ""),
		request("ruled.test", "PUT", "/b", "request_not_listed", ""),
		request("ruled.test", "PUT", "/b", "request_not_listed", ""),
		request("ruled.test", "PUT", "/c", "awaiting_approval", "PUT ruled.test:80/c"),
		request("ruled.test", "PUT", "/d", "awaiting_approval", "PUT ruled.test:80/d"),
		request("new.test", "GET", "/a", "awaiting_approval", ""),
		request("new.test", "GET", "/b", "awaiting_approval", ""),
		request("x.bad.test", "GET", "/", "approval_timeout", ""),
		{Kind: api.RecordAnswer, Verdict: api.VerdictDeny, Reason: "always", Rule: "*.bad.test"},
		{Kind: api.RecordAnswer, Verdict: api.VerdictDeny, Reason: "always", Rule: "ruled.test:80", Host: "ruled.test", Port: 80, Method: "PUT", Path: "/d"},
	}
	got := said(func(cmd *cobra.Command) {
		live, summary := notices{cmd: cmd}, refusals{}
		for _, r := range records {
			live.show(api.Event{Body: r})
			summary.add(r)
		}
		summary.print(cmd)
	})
	for _, want := range []string{
		"refused PUT ruled.test:80/a", "refused PUT ruled.test:80/b",
		"refused new.test:80: awaiting_approval; its prompt ends with this run (--allow new.test)",
		"1x PUT ruled.test:80/a: ", "2x PUT ruled.test:80/b: ",
		"1x PUT ruled.test:80/c: awaiting_approval (an entry under sandbox.network.requests)",
		"1x PUT ruled.test:80/d: awaiting_approval; you have denied it since",
		"2x new.test:80: awaiting_approval (--allow new.test)",
		"1x x.bad.test:80: approval_timeout; you have denied it since",
		"the prompts went with the sandbox",
	} {
		if strings.Count(got, want) != 1 {
			t.Errorf("want %q once in:\n%s", want, got)
		}
	}
	if strings.Contains(got, "--allow ruled.test") {
		t.Errorf("a flag is offered that would not help:\n%s", got)
	}
}

func TestApproversSeeThatTheProgramLeft(t *testing.T) {
	held := api.Prompt{ID: "p", Subject: api.Subject{Host: "a.test", Port: 443}, Waiting: 1}
	left := api.Prompt{ID: "p", Subject: held.Subject, ProgramLeft: true}
	watch := func(asJSON bool) string {
		events := make(chan api.Event, 3)
		for _, p := range []api.Prompt{held, left, left} {
			events <- api.Event{Type: api.EventPrompt, Body: p}
		}
		close(events)
		return said(func(cmd *cobra.Command) { _ = printEvents(cmd, events, asJSON) })
	}
	if got := watch(false); strings.Count(got, "the program gave up waiting") != 1 {
		t.Errorf("got %q", got)
	}
	if got := watch(true); strings.Count(got, "\n") != 1 {
		t.Errorf("a script would answer twice: %s", got)
	}
}
