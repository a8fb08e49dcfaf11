package sandbox

import (
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	"sallyport/internal/allowlist"
	"sallyport/internal/approval"
	"sallyport/internal/errkind"
	"sallyport/internal/record"
	"sallyport/internal/store"
)

// commit stores c, and then applies it and edit to memory.
func (f *Fleet) commit(c store.Change, edit func()) error {
	f.grantOp.Lock()
	defer f.grantOp.Unlock()
	if err := f.State.Apply(c); err != nil {
		return err
	}
	f.update(func() {
		f.applyLocked(c)
		edit()
	})
	return nil
}

func (f *Fleet) applyLocked(c store.Change) {
	before := len(f.grants)
	f.grants = slices.DeleteFunc(f.grants, func(g store.Grant) bool {
		return slices.Contains(c.RemoveGrants, g.ID) || c.Delete != "" && g.Instance == c.Delete
	})
	if len(f.grants) != before || len(c.AddGrants) > 0 {
		f.grants = append(f.grants, c.AddGrants...)
		f.grantsRev++
	}
}

// Grants returns every grant that holds, oldest first.
func (f *Fleet) Grants() []approval.Grant {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.grantsLocked(func(store.Grant) bool { return true })
}

func (f *Fleet) grantsLocked(keep func(store.Grant) bool) []approval.Grant {
	grants, now := []approval.Grant{}, time.Now()
	for _, g := range f.grants {
		if keep(g) && !g.Expired(now) {
			grants = append(grants, g.Grant)
		}
	}
	return grants
}

// grants returns those that apply to the sandbox.
func (b *box) grants() []approval.Grant {
	b.fleet.mu.Lock()
	defer b.fleet.mu.Unlock()
	return b.fleet.grantsLocked(b.coversLocked)
}

func (b *box) coversLocked(g store.Grant) bool {
	if g.Scope == approval.Always {
		return g.Source == b.doc.source() && !slices.Contains(b.doc.RevokedGrants, g.ID)
	}
	return g.Instance == b.instance
}

// grant stores a standing answer for the sandbox, in place of those that it
// repeats or contradicts. The caller holds op, and then calls spread.
func (b *box) grant(rule allowlist.Rule, action allowlist.Action, allow bool, scope approval.Scope, by string) (store.Grant, error) {
	now := time.Now().UTC()
	g := store.Grant{
		Grant:    approval.Grant{ID: approval.NewID(), Rule: rule, Action: action, Allow: allow, Scope: scope, SandboxID: b.doc.ID, Created: now, By: by},
		Instance: b.instance,
	}
	switch scope {
	case approval.Temporary:
		g.Expires = now.Add(b.doc.Spec.Config.Network.TemporaryGrantTTL)
	case approval.Always:
		g.Instance, g.SandboxID, g.Source = "", "", b.doc.source()
	}
	change := store.Change{AddGrants: []store.Grant{g}}
	for _, old := range b.grants() {
		if old.Action != action {
			continue
		}
		repeats := old.Rule == rule && old.Scope == scope
		// An approval lifts this sandbox's denials of the same name. One that is
		// shared with other sandboxes gives way only to another such.
		lifted := allow && !old.Allow && sameName(rule, old.Rule) && (old.Scope != approval.Always || scope == approval.Always) &&
			(old.Rule.Port == rule.Port || rule.Port == 0 && allowlist.RuleFor(allowlist.Target{Port: old.Rule.Port}).Port == 0)
		if repeats && scope == approval.Always && allow && old.Allow {
			change.AddGrants[0].ID, g.ID = old.ID, old.ID // sandboxes that revoked it know it by this
		}
		if repeats || lifted {
			change.RemoveGrants = append(change.RemoveGrants, old.ID)
		}
	}
	return g, b.fleet.commit(change, func() {})
}

func sameName(a, b allowlist.Rule) bool { return a.Host == b.Host && a.Wildcard == b.Wildcard }

// spread puts a change of g in force in every sandbox that it concerns. The
// caller holds no sandbox's op.
func (f *Fleet) spread(g store.Grant) error {
	f.mu.Lock()
	concerned := slices.DeleteFunc(f.sortedLocked(), func(b *box) bool {
		// One with no sidecar yet may be pulling an image, and reads the grants
		// when it gets one.
		return !b.coversLocked(g) || b.doc.Phase == phaseCreating && b.current == nil
	})
	f.mu.Unlock()

	errs := make([]error, len(concerned))
	var group sync.WaitGroup
	for i, b := range concerned {
		group.Go(func() {
			b.op.Lock()
			defer b.op.Unlock()
			if b.ctx.Err() == nil || f.ctx.Err() != nil {
				errs[i] = b.enforce()
			}
		})
	}
	group.Wait()
	return errors.Join(errs...)
}

// RemoveGrant takes back an approval or a remembered denial.
func (f *Fleet) RemoveGrant(id, by string) error {
	f.mu.Lock()
	i := slices.IndexFunc(f.grants, func(g store.Grant) bool { return g.ID == id })
	if i < 0 {
		f.mu.Unlock()
		return errkind.NotFound.Errorf("there is no grant %.40q; see 'launcher grants'", id)
	}
	g := f.grants[i]
	f.mu.Unlock()

	if err := f.commit(store.Change{RemoveGrants: []string{id}}, func() {}); err != nil {
		return err
	}
	defer f.logEvent(g.SandboxID, grantEnded(g.Grant, "grant_removed", by))
	return f.spread(g)
}

// expireGrants deletes the grants that have run out. Each sidecar ends its own on time.
func (f *Fleet) expireGrants() {
	for sleep(f.ctx, time.Second) {
		f.mu.Lock()
		expired := slices.DeleteFunc(slices.Clone(f.grants), func(g store.Grant) bool { return !g.Expired(time.Now()) })
		f.mu.Unlock()
		for _, g := range expired {
			if err := f.commit(store.Change{RemoveGrants: []string{g.ID}}, func() {}); err != nil {
				logTrouble.Do(func() { slog.Error("cannot delete an expired grant", "error", err) })
				break
			}
			f.logEvent(g.SandboxID, grantEnded(g.Grant, "grant_expired", ""))
		}
	}
}

func grantEnded(g approval.Grant, reason, by string) record.Record {
	event := ruleEvent(record.Policy, g.Rule, !g.Allow, reason, by)
	event.Method, event.Path = g.Method, g.Path
	return event
}

// ruleEvent describes a change about one rule.
func ruleEvent(kind record.Kind, rule allowlist.Rule, loosens bool, reason, by string) record.Record {
	name := allowlist.Rule{Host: rule.Host, Wildcard: rule.Wildcard}
	return record.Record{Kind: kind, Host: name.String(), Port: rule.Port, Verdict: verdict(loosens), Reason: reason, Rule: rule.String(), By: by}
}

func verdict(allow bool) string {
	if allow {
		return record.Allow
	}
	return record.Deny
}
