package inbox

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"time"

	"sallyport/api"
	"sallyport/internal/advice"
	"sallyport/internal/allowlist"
	"sallyport/internal/approval"
	"sallyport/internal/sandbox"
)

// reportTimeout is how long after its start the launcher waits for the sidecars' prompts.
const reportTimeout = 5 * time.Second

// Prompt is a pending question, and the sandbox that it is about.
type Prompt struct {
	approval.Prompt
	SandboxID string
	Sandbox   *sandbox.Sandbox
}

// Prompts returns the pending prompts, by sandbox and then oldest first.
func (in *Inbox) Prompts() (prompts []Prompt) {
	for _, s := range in.fleet.List() {
		for _, p := range s.Status().Prompts {
			prompts = append(prompts, Prompt{p, s.ID(), s})
		}
	}
	return prompts
}

// List returns the pending prompts as a person is shown them.
func (in *Inbox) List() api.PromptList {
	list := api.PromptList{Prompts: []api.Prompt{}}
	for _, s := range in.fleet.List() {
		prompts, complete := s.Prompts()
		if !complete {
			list.Unreported = append(list.Unreported, s.ID())
		}
		presenter := Presenter{Sandbox: s}
		for _, p := range prompts {
			list.Prompts = append(list.Prompts, presenter.Show(p))
		}
	}
	return list
}

// AwaitReports waits until every sidecar has told this launcher of its prompts, but for no
// longer than reportTimeout after the launcher's start.
func (in *Inbox) AwaitReports(ctx context.Context) {
	ctx, cancel := context.WithDeadline(ctx, in.started.Add(reportTimeout))
	defer cancel()
	for changed := in.fleet.Changed(); ctx.Err() == nil && in.unreported() != nil; changed = in.fleet.Changed() {
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
}

// unreported returns a sandbox that may have prompts which the launcher does not know, or nil.
func (in *Inbox) unreported() *sandbox.Sandbox {
	for _, s := range in.fleet.List() {
		if _, complete := s.Prompts(); !complete {
			return s
		}
	}
	return nil
}

// Presenter shows one sandbox's prompts. It reads the rules once, so it serves only until
// the policy changes.
type Presenter struct {
	Sandbox *sandbox.Sandbox
	allowed []allowlist.Rule // nil until they are needed
	command string
}

// Show returns p with all that a person needs to judge it, and a version of that.
func (pr *Presenter) Show(p approval.Prompt) api.Prompt {
	s := pr.Sandbox
	if pr.allowed == nil {
		pr.allowed, pr.command = allowedRules(s), s.ShowCommand(s.Stored().Spec.Command)
	}
	shown := api.Prompt{
		ID: p.ID, Subject: PublicSubject(p.Subject), SandboxID: s.ID(), Instance: s.Instance(), Source: s.Source(),
		TemporarySeconds: int(temporaryTTL(s).Seconds()), Kind: p.Review.Kind, Review: p.Details, Summary: p.Summary(),
	}
	if p.IsReview() {
		shown.Advice = advice.ForReview(shown.Host, shown.Kind)
	} else {
		shown.Advice = advice.For(p.Host, p.Port, pr.allowed)
	}
	if !p.AboutHost() {
		shown.Advice.Wildcard = "" // the answer cannot be widened
	}
	// The id stands for a review's details.
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q %q %q %q %d", shown.ID, shown.Instance, shown.Subject, shown.Source, shown.Advice, shown.TemporarySeconds))
	shown.Version = hex.EncodeToString(sum[:8])
	shown.Protocol, shown.Waiting, shown.Attempts, shown.ProgramLeft = p.Protocol, p.Waiting, p.Attempts, p.Left
	shown.Created, shown.Deadline = p.Created, p.Deadline
	shown.Context = api.PromptContext{
		Project: s.Stored().Spec.Project, Command: pr.command, Program: p.Claims.Program, Parent: p.Claims.Parent, Reason: p.Claims.Reason,
	}
	if p.AboutHost() {
		shown.Context.Request = p.Origin.Request
	}
	shown.Facts = factsOf(shown)
	return shown
}

func temporaryTTL(s *sandbox.Sandbox) time.Duration {
	return s.Stored().Spec.Config.Network.TemporaryGrantTTL
}

// allowedRules returns some of the rules that let the sandbox reach something now, for
// spotting look-alikes. The result is not nil.
func allowedRules(s *sandbox.Sandbox) []allowlist.Rule {
	const enough = 1000
	configured, policy := s.Network().Allow, s.Policy()
	rules := append([]allowlist.Rule{}, configured[:min(len(configured), enough)]...)
	for _, g := range s.Grants() {
		if g.Allow && g.AboutHost() {
			rules = append(rules, g.Rule)
		}
	}
	return slices.DeleteFunc(rules, func(r allowlist.Rule) bool { return policy.DecideName(r.Example()).Verdict != allowlist.Allow })
}

// PublicSubject returns a subject as the API shows it.
func PublicSubject(s approval.Subject) api.Subject {
	return api.Subject{Host: s.Target().Name(), Port: s.Port, Method: s.Method, Path: s.Path}
}
