package inbox

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"sallyport/api"
	"sallyport/internal/allowlist"
	"sallyport/internal/approval"
	"sallyport/internal/errkind"
	"sallyport/internal/sandbox"
	"sallyport/internal/store"
)

// maxEffects is more than a person will read before they decide.
const maxEffects = 50

// preview collects the effects of a change about one rule or grant.
type preview struct {
	api.Preview
	inbox   *Inbox
	subject approval.Grant // only its rule, action and Allow count
	adds    bool           // the subject is added, and not taken away
	own     *sandbox.Sandbox
}

func (in *Inbox) newPreview(own *sandbox.Sandbox, subject approval.Grant, adds bool) *preview {
	return &preview{Preview: api.Preview{Effects: []api.Effect{}}, inbox: in, subject: subject, adds: adds, own: own}
}

// PreviewRevocation says what Revoke would do beyond, or short of, closing the rule that it names.
func (in *Inbox) PreviewRevocation(s *sandbox.Sandbox, r Revocation) (api.Preview, error) {
	rules, grants, err := r.selects(s)
	if err != nil {
		return api.Preview{}, err
	}
	p := in.newPreview(s, approval.Grant{Rule: r.Rule, Allow: true}, false)
	var taken []string
	for _, rule := range rules {
		taken = append(taken, rule.String())
	}
	for _, g := range grants {
		if taken = append(taken, g.Describe()); g.ID == r.GrantID {
			p.subject = g
		}
	}
	if i := slices.Index(taken, p.subject.Describe()); i >= 0 {
		taken = slices.Delete(taken, i, i+1)
	}
	for _, other := range taken {
		p.add(api.EffectRemoved, s.ID(), other, "%s also loses its entry for %s.", s.ID(), other)
	}
	p.compare(s, s.PolicyWithout(rules), slices.DeleteFunc(s.Grants(), func(g approval.Grant) bool { return slices.Contains(grants, g) }))
	return p.Preview, nil
}

// PreviewRemoval does the same for RemoveGrant. own, the sandbox that the person has in mind, may be nil.
func (in *Inbox) PreviewRemoval(own *sandbox.Sandbox, id string) (api.Preview, error) {
	g, err := in.findGrant(id)
	if err != nil {
		return api.Preview{}, err
	}
	if g.Scope != approval.Always {
		own, _ = in.fleet.Get(g.SandboxID, g.Instance)
	}
	p := in.newPreview(own, g.Grant, false)
	p.compareCovered(g, func(grants []approval.Grant) []approval.Grant {
		return slices.DeleteFunc(grants, func(old approval.Grant) bool { return old.ID == id })
	})
	return p.Preview, nil
}

// PreviewDenial does the same for an answer that denies a rule.
func (in *Inbox) PreviewDenial(s *sandbox.Sandbox, rule allowlist.Rule, scope approval.Scope) (api.Preview, error) {
	if scope == approval.Once {
		return api.Preview{}, errkind.Invalid.Errorf(`"once" changes no policy; preview a denial for temporary, sandbox or always`)
	}
	g := store.Grant{Grant: approval.Grant{Rule: rule, Scope: scope, Source: s.Source()}, Instance: s.Instance()}
	p := in.newPreview(s, g.Grant, true)
	p.compareCovered(g, func(grants []approval.Grant) []approval.Grant { return append(grants, g.Grant) })
	return p.Preview, nil
}

func (p *preview) compareCovered(g store.Grant, edit func([]approval.Grant) []approval.Grant) {
	if g.Scope == approval.Always {
		p.add(api.EffectShared, "", "", "This holds for every sandbox of %s, later ones too.", g.Source)
	}
	all := slices.DeleteFunc(p.inbox.fleet.List(), func(s *sandbox.Sandbox) bool { return s == p.own })
	for _, s := range slices.Insert(all, 0, p.own) {
		if s != nil && s.Covers(g) {
			p.compare(s, nil, edit(s.Grants()))
		}
	}
}

// compare sets the sandbox's policy against base with grants. A nil base is the sandbox's own.
func (p *preview) compare(s *sandbox.Sandbox, base *allowlist.Policy, grants []approval.Grant) {
	before, entries := s.Policy(), p.inbox.entries(s)
	after, _ := approval.Apply(cmp.Or(base, before), grants, time.Now())
	origins := sync.OnceValue(func() originIndex { return indexOrigins(entries) })
	subject, said := p.subject.Rule, map[api.Effect]bool{}
	within := subject.Matches
	if p.subject.Allow {
		within = subject.Allows
	}
	// Below a wildcard, a name that some rule is about may fare differently from the rest.
	names := []allowlist.Rule{subject}
	for _, e := range entries {
		if subject.Wildcard && subject.Covers(e.names.Host) {
			names = append(names, e.names)
		}
	}
	for _, name := range names {
		for _, a := range samples(name, p.subject.Action, within, before, after) {
			kind, d := p.classify(s, before.Judge(a), after.Judge(a))
			key := api.Effect{Kind: kind, Rule: d.Rule, Message: string(d.Reason)}
			if kind == "" || said[key] {
				continue
			}
			if said[key] = true; len(p.Effects) == maxEffects { // spares the words for all the others
				p.More++
				continue
			}
			why, _ := explain(a, d)
			what := p.subject.On(allowlist.Rule{Host: name.Host, Wildcard: name.Wildcard, Port: a.Target.Port}.String())
			p.add(kind, s.ID(), d.Rule, effectFormats[kind], s.ID(), what, why+describeOrigins(origins().of(d)))
		}
	}
}

var effectFormats = map[api.EffectKind]string{
	api.EffectRefused:      "%s will no longer reach %s. At present, %s.",
	api.EffectAllowed:      "%s will reach %s without asking: %s.",
	api.EffectStillAllowed: "%s will still reach %s: %s.",
	api.EffectStillRefused: "%s will still be refused %s: %s.",
}

// classify returns what is worth saying of one attempt, if anything, and the decision that explains it.
func (p *preview) classify(s *sandbox.Sandbox, before, after allowlist.Decision) (api.EffectKind, allowlist.Decision) {
	was, is := before.Verdict == allowlist.Allow, after.Verdict == allowlist.Allow
	denied := after.Reason == allowlist.ReasonDenyRule || after.Reason == allowlist.ReasonDeniedByUser
	switch {
	case was && !is && (s != p.own || p.adds && before.Rule != ""):
		return api.EffectRefused, before
	case !was && is:
		return api.EffectAllowed, after
	case !p.adds && p.subject.Allow && is:
		return api.EffectStillAllowed, after
	case !p.adds && !p.subject.Allow && denied:
		return api.EffectStillRefused, after
	}
	return "", allowlist.Decision{}
}

func (p *preview) add(kind api.EffectKind, sandboxID, rule, format string, args ...any) {
	if len(p.Effects) == maxEffects {
		p.More++
		return
	}
	p.Effects = append(p.Effects, api.Effect{Kind: kind, SandboxID: sandboxID, Rule: rule, Message: fmt.Sprintf(format, args...)})
}

// samples returns attempts at name that are within a rule, one for each run of ports that the
// policies decide alike. HTTPS comes first, as the one that a person expects to read about.
func samples(name allowlist.Rule, action allowlist.Action, within func(allowlist.Target) bool, policies ...*allowlist.Policy) (all []allowlist.Attempt) {
	a, ports := allowlist.Attempt{Target: allowlist.Target{Host: name.Example()}}, []uint16{443, name.Port}
	if !action.AboutHost() {
		a.Request = new(action.Request())
	}
	for _, policy := range policies {
		ports = append(ports, policy.Edges(a.Target.Host)...)
	}
	seen := map[uint16]bool{0: true}
	for _, a.Target.Port = range ports {
		if !seen[a.Target.Port] && within(a.Target) {
			seen[a.Target.Port], all = true, append(all, a)
		}
	}
	return all
}

// describeOrigins returns words like " (from the preset pypi)", or none for a grant or an unknown origin.
func describeOrigins(origins []api.Origin) string {
	var words []string
	for _, o := range origins {
		if o.Kind != api.OriginGrant && o.Kind != api.OriginUnknown {
			words = append(words, fmt.Sprintf("the %s %s", o.Kind, o.Name))
		}
	}
	if words == nil {
		return ""
	}
	return " (from " + strings.Join(words, " and ") + ")"
}
