package sandbox

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"time"

	"sallyport/internal/allowlist"
	"sallyport/internal/approval"
	"sallyport/internal/control"
	"sallyport/internal/errkind"
	"sallyport/internal/record"
	"sallyport/internal/text"
)

// maxHold is longer than any approval_timeout.
const maxHold = 24 * time.Hour

// Prompt is a pending question about one sandbox.
type Prompt struct {
	approval.Prompt
	SandboxID        string `json:"sandbox_id"`
	TemporarySeconds int    `json:"temporary_seconds"` // how long the scope "temporary" lasts
}

// Answer is a person's reply to a prompt.
type Answer struct {
	Allow bool
	Scope approval.Scope
	// Rule, if set, is granted or denied instead of the prompt's host and port, which it must cover.
	Rule *allowlist.Rule
	By   string
}

// ClosedPrompt says what became of a prompt.
type ClosedPrompt struct {
	ID        string         `json:"id"`
	SandboxID string         `json:"sandbox_id"`
	Host      allowlist.Host `json:"host"`
	Port      uint16         `json:"port"`
	allowlist.Action
	Outcome string `json:"outcome"` // allowed, denied or withdrawn
	By      string `json:"by,omitempty"`
}

// answers remembers the latest answers, so that the first one wins and a late
// one is told why.
type answers struct {
	byPrompt map[string]Answer
	order    []string
}

func (a *answers) add(id string, answer Answer) {
	const kept = 4096
	if a.byPrompt == nil {
		a.byPrompt = map[string]Answer{}
	}
	if a.byPrompt[id], a.order = answer, append(a.order, id); len(a.order) > kept {
		delete(a.byPrompt, a.order[0])
		a.order = a.order[1:]
	}
}

// setPromptsLocked replaces the sandbox's prompts, and returns records of the new ones.
func (b *box) setPromptsLocked(reported []approval.Prompt) (raised []record.Record) {
	prompts := make([]Prompt, 0, len(reported))
	for _, p := range reported {
		if p.Host.Parent().IsZero() || p.Port == 0 || !p.ValidAction() {
			continue
		}
		// The id is bound to what the person reads, so a sidecar can neither change
		// the question under an answer nor pose as another sandbox.
		sum := sha256.Sum256(fmt.Appendln(nil, b.instance, p.Subject, p.ID))
		p.ID, p.Protocol = hex.EncodeToString(sum[:6]), text.Clip(p.Protocol, 8)
		if p.Created = plausibleTime(p.Created, 0); !p.Deadline.IsZero() {
			p.Deadline = plausibleTime(p.Deadline, maxHold)
		}
		prompts = append(prompts, Prompt{p, b.doc.ID, int(b.doc.Spec.Config.Network.TemporaryGrantTTL.Seconds())})
		if !slices.ContainsFunc(b.prompts, func(old Prompt) bool { return old.ID == p.ID }) && b.promptEvents.Allow() {
			raised = append(raised, record.Record{
				Time: p.Created, Kind: record.Prompt, Host: p.Host.String(), Port: p.Port, Protocol: p.Protocol,
				Method: p.Method, Path: p.Path,
				Verdict: record.Deny, Reason: "asked", Detail: "prompt " + p.ID,
			})
		}
	}
	b.prompts = prompts
	b.promptsRev++
	return raised
}

// Prompts returns the pending prompts, by sandbox and then oldest first.
func (f *Fleet) Prompts() []Prompt {
	f.mu.Lock()
	defer f.mu.Unlock()
	prompts := []Prompt{}
	for _, b := range f.sortedLocked() {
		prompts = append(prompts, b.prompts...)
	}
	return prompts
}

// Allowed returns some of the rules that a sandbox may use, for spotting look-alikes.
func (f *Fleet) Allowed(id string) []allowlist.Rule {
	const enough = 1000
	f.mu.Lock()
	defer f.mu.Unlock()
	b, ok := f.boxes[id]
	if !ok {
		return nil
	}
	configured := b.doc.Spec.Config.Network.Allow
	rules := slices.Clone(configured[:min(len(configured), enough)])
	for _, g := range f.grants {
		if g.Allow && g.AboutHost() && b.coversLocked(g) {
			rules = append(rules, g.Rule)
		}
	}
	return rules
}

// Answer settles a prompt. Of several answers the first wins, and the others get errkind.Conflict.
func (f *Fleet) Answer(promptID string, a Answer) error {
	b, p, err := f.claim(promptID, a)
	if err != nil {
		return err
	}
	rule := allowlist.Rule{Host: p.Host, Port: p.Port}
	if a.Rule != nil {
		rule = *a.Rule
	}
	taken, err := b.answer(p, rule, a)
	if !taken {
		f.update(func() { delete(f.answers.byPrompt, promptID) })
		return err
	}
	event := ruleEvent(record.Answer, rule, a.Allow, string(a.Scope), a.By)
	event.Host, event.Port, event.Detail = p.Host.String(), p.Port, "prompt "+p.ID
	event.Method, event.Path = p.Method, p.Path
	f.logEvent(p.SandboxID, event)
	return err
}

// claim makes a the answer to a prompt, if it fits and is the first.
func (f *Fleet) claim(promptID string, a Answer) (*box, Prompt, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if first, ok := f.answers.byPrompt[promptID]; ok {
		return nil, Prompt{}, errkind.Conflict.Errorf("prompt %s was already %s by %s", promptID, outcome(first.Allow), first.By)
	}
	for _, b := range f.boxes {
		i := slices.IndexFunc(b.prompts, func(p Prompt) bool { return p.ID == promptID })
		if i < 0 {
			continue
		}
		p := b.prompts[i]
		if r := a.Rule; r != nil && !p.AboutHost() {
			return nil, p, errkind.Invalid.Errorf("an answer about a request covers only that request; to allow more, add it under requests")
		} else if r != nil && a.Scope == approval.Once {
			return nil, p, errkind.Invalid.Errorf(`"once" covers only the prompt's own host; choose a longer scope for %s`, r)
		} else if r != nil && (!r.Covers(p.Host) || r.Port != p.Port && (r.Port != 0 || a.Allow && allowlist.RuleFor(p.Target()).Port != 0)) {
			return nil, p, errkind.Invalid.Errorf("the rule %s does not cover %s", r, p.Target())
		}
		f.answers.add(promptID, a)
		return b, p, nil
	}
	return nil, Prompt{}, errkind.NotFound.Errorf("there is no pending prompt %.40q; see 'launcher prompts'", promptID)
}

// answer carries out a. taken is false if nothing has changed.
func (b *box) answer(p Prompt, rule allowlist.Rule, a Answer) (taken bool, err error) {
	b.op.Lock()
	if b.ctx.Err() != nil || !b.connected() {
		b.op.Unlock()
		return false, errkind.Unavailable.Errorf("the sandbox %s is not connected; try again", p.SandboxID)
	}
	if a.Scope == approval.Once {
		defer b.op.Unlock()
		err := b.order(b.ctx, b.sidecar, control.Order{Once: &control.Once{Subject: p.Subject, Allow: a.Allow}})
		return err == nil, err
	}
	g, err := b.grant(rule, p.Action, a.Allow, a.Scope, a.By)
	b.op.Unlock()
	if err != nil {
		return false, err
	}
	return true, b.fleet.spread(g)
}

// closedLocked says what became of prompts that are no longer pending in b.
func (b *box) closedLocked(prompts map[string]Prompt) (closed []ClosedPrompt) {
	if len(prompts) == 0 {
		return nil
	}
	// A grant may have expired since the policy was sent.
	policy, _ := approval.Apply(b.policy, b.fleet.grantsLocked(b.coversLocked), time.Now())
	for _, p := range prompts {
		closed = append(closed, b.outcomeLocked(p, policy))
	}
	return closed
}

func (b *box) outcomeLocked(p Prompt, policy *allowlist.Policy) ClosedPrompt {
	closed := ClosedPrompt{ID: p.ID, SandboxID: p.SandboxID, Host: p.Host, Port: p.Port, Action: p.Action, Outcome: "withdrawn"}
	if a, ok := b.fleet.answers.byPrompt[p.ID]; ok {
		closed.Outcome, closed.By = outcome(a.Allow), a.By
	} else if v := p.Subject.Verdict(policy); v != allowlist.Ask {
		closed.Outcome = outcome(v == allowlist.Allow)
	}
	return closed
}

func outcome(allow bool) string {
	if allow {
		return "allowed"
	}
	return "denied"
}
