package inbox

import (
	"log/slog"
	"slices"
	"strings"
	"time"

	"sallyport/api"
	"sallyport/internal/allowlist"
	"sallyport/internal/approval"
	"sallyport/internal/record"
	"sallyport/internal/sandbox"
	"sallyport/internal/store"
)

const (
	// keptAnswers is how many of the latest answers are remembered, so that a late one is told why.
	keptAnswers = 4096
	// recentAnswers is how many of them are listed.
	recentAnswers = 100
	// promptDetail comes before the prompt's id in the record of an answer.
	promptDetail = "prompt "
)

// Recent returns the prompts that were answered last, newest first, and a channel that the
// next answer closes. The list must not be edited.
func (in *Inbox) Recent() (api.AnswerList, <-chan struct{}) {
	in.mu.Lock()
	defer in.mu.Unlock()
	return api.AnswerList{Answers: in.recentLocked()}, in.noted.Next()
}

func (in *Inbox) recentLocked() []api.ClosedPrompt {
	if in.recent != nil {
		return in.recent
	}
	records, err := in.fleet.Log.Records(store.Filter{Kinds: []record.Kind{record.Answer}, Limit: recentAnswers})
	if err != nil { // answers must be taken even if the log cannot be read
		slog.Warn("cannot read earlier answers", "error", err)
	}
	in.recent = make([]api.ClosedPrompt, len(records))
	for i, r := range records {
		in.recent[i] = closedBy(r)
	}
	return in.recent
}

// noteLocked remembers and logs g as the answer to p. The result waits for the record.
func (in *Inbox) noteLocked(p Prompt, g approval.Grant) (await func()) {
	r := answerRecord(p, g)
	closed, earlier := closedBy(r), in.recentLocked()
	in.recent = slices.Concat([]api.ClosedPrompt{closed}, earlier[:min(len(earlier), recentAnswers-1)])
	in.answers[p.ID], in.answered = closed, append(in.answered, p.ID)
	if len(in.answered) > keptAnswers {
		delete(in.answers, in.answered[0])
		in.answered = in.answered[1:]
	}
	in.noted.Notify()
	return in.fleet.Log.Event(p.SandboxID, r)
}

func answerRecord(p Prompt, g approval.Grant) record.Record {
	r := ruleEvent(record.Answer, g.Rule, g.Allow, string(g.Scope), g.By)
	r.Time, r.SandboxID, r.Detail = time.Now(), p.SandboxID, promptDetail+p.ID
	r.Host, r.Port, r.Method, r.Path = p.Target().Name(), p.Port, p.Method, p.Path
	if p.IsReview() {
		r.Protocol, r.Rule = string(p.Review.Kind), p.Summary()
	}
	if !g.Expires.IsZero() {
		r.DurationMS = g.Expires.Sub(g.Created).Milliseconds()
	}
	return r
}

// closedBy returns what the record of an answer says of its prompt.
func closedBy(r record.Record) api.ClosedPrompt {
	closed := api.ClosedPrompt{
		ID: strings.TrimPrefix(r.Detail, promptDetail), SandboxID: r.SandboxID,
		Subject: api.Subject{Host: r.Host, Port: r.Port, Method: r.Method, Path: r.Path},
		Outcome: outcome(r.Verdict == record.Allow), By: r.By, Rule: r.Rule, Scope: api.Scope(r.Reason),
		TemporarySeconds: int(r.DurationMS / 1000), Time: r.Time.UTC(),
	}
	if record.OfReview(r) {
		closed.Kind, closed.Summary, closed.Rule = api.PromptKind(r.Protocol), r.Rule, ""
	}
	return closed
}

// Outcomes says what became of a sandbox's prompts that are no longer pending.
func (in *Inbox) Outcomes(s *sandbox.Sandbox, prompts []approval.Prompt) (closed []api.ClosedPrompt) {
	if len(prompts) == 0 {
		return nil
	}
	// A grant may have expired since the policy was sent.
	policy, _ := approval.Apply(s.Status().Policy, s.Grants(), time.Now())
	in.mu.Lock()
	defer in.mu.Unlock()
	for _, p := range prompts {
		c, answered := in.answers[p.ID]
		if !answered {
			c = api.ClosedPrompt{ID: p.ID, SandboxID: s.ID(), Subject: PublicSubject(p.Subject), Outcome: api.OutcomeWithdrawn}
			c.Kind, c.Summary = p.Review.Kind, p.Summary()
			if v := p.Verdict(policy); v != allowlist.Ask && !p.IsReview() {
				c.Outcome = outcome(v == allowlist.Allow)
			}
		}
		closed = append(closed, c)
	}
	return closed
}

func outcome(allow bool) api.Outcome {
	if allow {
		return api.OutcomeAllowed
	}
	return api.OutcomeDenied
}
