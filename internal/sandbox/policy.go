package sandbox

import (
	"fmt"
	"slices"
	"time"

	"sallyport/internal/allowlist"
	"sallyport/internal/approval"
	"sallyport/internal/config"
	"sallyport/internal/errkind"
	"sallyport/internal/record"
	"sallyport/internal/secret"
	"sallyport/internal/store"
)

// Policy is what a sandbox may reach.
type Policy struct {
	allowlist.Spec
	Grants  []approval.Grant `json:"grants"`
	Secrets []secret.Secret  `json:"secrets,omitempty"` // without their values
}

// Policy returns the rules in force, and the grants that apply.
func (f *Fleet) Policy(id string) (Policy, error) {
	b, err := f.find(id)
	if err != nil {
		return Policy{}, err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	p := Policy{Spec: b.doc.network().Spec, Grants: f.grantsLocked(b.coversLocked)}
	for _, s := range b.doc.Spec.Config.Secrets {
		p.Secrets = append(p.Secrets, secret.Secret{Env: s.Env, Hosts: s.Hosts, Exclusive: s.Exclusive})
	}
	return p, nil
}

// Origin returns what a sandbox's policy was made from, so that a caller can make it again.
func (f *Fleet) Origin(id string) (configPath string, flags config.Flags, err error) {
	b, err := f.find(id)
	if err != nil {
		return "", flags, err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	return b.doc.Spec.ConfigPath, b.doc.Spec.Flags, nil
}

// Allow grants a rule. Like every change, it returns once it is stored and in
// force. Its notes say what still stands in the way.
func (f *Fleet) Allow(id string, rule allowlist.Rule, scope approval.Scope, by string) (notes []string, err error) {
	if scope == approval.Once {
		return nil, errkind.Invalid.Errorf(`"once" answers a prompt; allow a rule for temporary, sandbox or always`)
	}
	b, err := f.acquire(id)
	if err != nil {
		return nil, err
	}
	g, err := b.grant(rule, allowlist.Action{}, true, scope, by)
	if d, t := b.decide(rule); d.Verdict != allowlist.Allow {
		why, remedy := d.Explain(t)
		notes = append(notes, fmt.Sprintf("%s is still refused: %s; %s", rule, why, remedy))
	}
	b.op.Unlock()
	if err != nil {
		return nil, err
	}
	event := ruleEvent(record.Policy, rule, true, "allow", by)
	event.Detail = "scope " + string(scope)
	defer f.logEvent(id, event)
	return notes, f.spread(g)
}

// decide returns the stored policy's decision on something that rule covers.
func (b *box) decide(rule allowlist.Rule) (allowlist.Decision, allowlist.Target) {
	t := allowlist.Target{Host: rule.Host, Port: rule.Port}
	if t.Port == 0 {
		t.Port = 443
	}
	if below, err := allowlist.ParseHost("_." + rule.Host.String()); rule.Wildcard && err == nil {
		t.Host = below
	}
	policy, _ := approval.Apply(allowlist.Compile(b.doc.network().Spec), b.grants(), time.Now())
	return policy.Decide(t), t
}

// Revoke takes a rule away from one sandbox, whether a file, a flag or a grant
// gave it. A rule without a port takes the name's other ports with it.
func (f *Fleet) Revoke(id string, rule allowlist.Rule, by string) (notes []string, err error) {
	b, err := f.acquire(id)
	if err != nil {
		return nil, err
	}
	defer b.op.Unlock()
	matches := func(r allowlist.Rule) bool { return sameName(r, rule) && (rule.Port == 0 || r.Port == rule.Port) }
	rules := slices.DeleteFunc(slices.Clone(b.doc.network().Allow), func(r allowlist.Rule) bool { return !matches(r) })
	var own, shared []string
	for _, g := range b.grants() {
		switch {
		case !g.Allow || !matches(g.Rule):
		case g.Scope == approval.Always:
			shared = append(shared, g.ID)
			notes = append(notes, fmt.Sprintf("other sandboxes keep the grant for %s; remove it with 'launcher grants rm %s'", g.Describe(), g.ID))
		default:
			own = append(own, g.ID)
		}
	}
	if len(rules)+len(own)+len(shared) == 0 {
		if d, t := b.decide(rule); d.Verdict == allowlist.Allow {
			why, _ := d.Explain(t)
			return nil, errkind.Conflict.Errorf("%s has no rule %s, but can reach it because %s; change that instead", id, rule, why)
		}
		return nil, errkind.NotFound.Errorf("%s has no rule or grant %s, and cannot reach it", id, rule)
	}
	err = b.change(ruleEvent(record.Policy, rule, false, "revoke", by), store.Change{RemoveGrants: own}, func(d *document) {
		d.Revoked, d.RevokedGrants = slices.Concat(d.Revoked, rules), slices.Concat(d.RevokedGrants, shared)
	})
	if d, t := b.decide(rule); d.Verdict == allowlist.Allow {
		why, _ := d.Explain(t)
		notes = append(notes, fmt.Sprintf("%s is still reachable: %s", rule, why))
	}
	return notes, err
}

// SetMode changes a sandbox's mode.
func (f *Fleet) SetMode(id string, mode allowlist.Mode, by string) error {
	b, err := f.acquire(id)
	if err != nil {
		return err
	}
	defer b.op.Unlock()
	old := b.doc.network().Mode
	event := record.Record{
		Kind: record.Policy, Verdict: verdict(mode > old), Reason: "mode", Rule: mode.String(), By: by,
		Detail: fmt.Sprintf("from %s to %s", old, mode),
	}
	return b.change(event, store.Change{}, func(d *document) { d.Mode = &mode })
}

// Reload replaces the network settings and secrets that a sandbox's file and flags gave it.
// Grants and revocations stay, and so does a mode that was set while it ran,
// unless the file's own has changed.
func (f *Fleet) Reload(id string, p config.Policy, digest, by string) (notes []string, err error) {
	b, err := f.acquire(id)
	if err != nil {
		return nil, err
	}
	notes, err = b.reload(p, digest, by)
	b.op.Unlock()
	if err != nil {
		return notes, err
	}
	more, err := b.catchUpPresets()
	return append(notes, more...), err
}

func (b *box) reload(p config.Policy, digest, by string) (notes []string, err error) {
	id, had, next := b.doc.ID, b.doc.inspection, b.doc
	if err := next.reload(p, digest); err != nil {
		return nil, err
	}
	event := record.Record{Kind: record.Policy, Verdict: record.Allow, Reason: "reload", By: by, Detail: "from " + b.doc.Spec.ConfigPath}
	err = b.change(event, store.Change{}, func(d *document) { *d = next })
	notes = b.doc.lostValues()
	if err == nil {
		if failed := b.equipAgain(); failed != nil {
			notes = append(notes, fmt.Sprintf("%s may lack certificates or placeholders until the next reload: %v", id, failed))
		} else if b.doc.grewFrom(had) && b.doc.Phase == phaseStarted {
			notes = append(notes, fmt.Sprintf("programs that already run in %s must be restarted to use the new secrets or inspected hosts", id))
		}
	}
	if mode := b.doc.Mode; mode != nil && *mode != p.Network.Mode {
		notes = append(notes, fmt.Sprintf("%s stays in %s mode, which was set while it ran", id, mode))
	}
	for _, r := range b.doc.Revoked {
		notes = append(notes, fmt.Sprintf("%s stays revoked in %s", r, id))
	}
	return notes, err
}

// change stores an edit of the policy, puts it in force and logs event.
func (b *box) change(event record.Record, c store.Change, edit func(*document)) error {
	if err := b.save(c, edit); err != nil {
		return fmt.Errorf("nothing was changed: %w", err)
	}
	defer b.fleet.logEvent(b.doc.ID, event)
	return b.enforce()
}
