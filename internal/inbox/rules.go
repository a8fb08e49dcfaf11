package inbox

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"sallyport/api"
	"sallyport/internal/allowlist"
	"sallyport/internal/approval"
	"sallyport/internal/config"
	"sallyport/internal/sandbox"
	"sallyport/internal/store"
)

// entry is a rule as the API lists it, with the names that it is about, if any.
type entry struct {
	api.Rule
	names  allowlist.Rule
	action allowlist.Action
}

// Rules returns a page of a sandbox's grants and rules, of those that match every word of search.
func (in *Inbox) Rules(s *sandbox.Sandbox, search string, offset, limit int) api.RuleList {
	all := in.entries(s)
	list := api.RuleList{Rules: []api.Rule{}, Total: len(all)}
	for word := range strings.FieldsSeq(strings.ToLower(search)) {
		target, _ := allowlist.ParseTarget(word, 443)
		all = slices.DeleteFunc(all, func(e entry) bool { return !e.mentions(word) && !e.names.Covers(target.Host) })
	}
	list.Matched, all = len(all), all[min(offset, len(all)):]
	policy := s.Policy()
	for _, e := range all[:min(limit, len(all))] {
		if e.Kind == api.RuleAllow && !e.Revoked {
			e.Note = obstacle(policy, e)
		}
		list.Rules = append(list.Rules, e.Rule)
	}
	return list
}

// mentions reports whether word is in e's text, or is its kind or an origin. A file's path does
// not count, since it would match every rule for words that happen to be in it.
func (e entry) mentions(word string) bool {
	isOrigin := func(o api.Origin) bool { return word == string(o.Kind) || word == o.Name }
	return strings.Contains(strings.ToLower(e.Rule.Rule), word) || word == string(e.Kind) ||
		word == "revoked" && e.Revoked || slices.ContainsFunc(e.Origins, isOrigin)
}

// obstacle says what refuses some of what e allows. Isolation is left unsaid: it holds for every rule.
func obstacle(policy *allowlist.Policy, e entry) string {
	for _, a := range samples(e.names, e.action, e.names.Allows, policy) {
		if d := policy.Judge(a); d.Verdict == allowlist.Deny && d.Reason != allowlist.ReasonIsolated {
			why, _ := explain(a, d)
			return fmt.Sprintf("port %d is refused: %s", a.Target.Port, why)
		}
	}
	return ""
}

// entries lists a sandbox's grants, and then its settings, with the lists that can be long last.
func (in *Inbox) entries(s *sandbox.Sandbox) (all []entry) {
	stored, n := s.Stored(), s.Network()
	for _, g := range in.fleet.State.Grants() {
		if s.Knows(g) && !g.Expired(time.Now()) {
			e := grantEntry(g.Grant)
			e.Revoked = !s.Covers(g)
			all = append(all, e)
		}
	}
	add := func(kind api.RuleKind, text any, names allowlist.Rule, origins []api.Origin) {
		all = append(all, entry{Rule: api.Rule{Kind: kind, Rule: fmt.Sprint(text), Origins: origins}, names: names})
	}
	file := []api.Origin{{Kind: api.OriginFile, Name: stored.Spec.ConfigPath}}
	from := func(key string, entry any) []api.Origin {
		if l, ok := n.Origins.LayerOf(key, entry); ok {
			return []api.Origin{layerOrigin(l)}
		}
		return file
	}
	flagged, _ := stored.Spec.Flags.ApplySecrets(nil, func(string) (string, bool) { return "", false })
	for _, secret := range stored.Spec.Config.Secrets {
		for _, host := range secret.Hosts {
			origins := from("secrets", secret.Env)
			for _, f := range flagged {
				if f.Env == secret.Env && slices.Contains(f.Hosts, host) {
					origins = []api.Origin{{Kind: api.OriginFlag, Name: "--secret"}}
				}
			}
			add(api.RuleSecret, secret.Env+"@"+host.String(), host, origins)
		}
	}
	for _, r := range n.Requests {
		add(api.RuleRequest, r, r.Host, from("requests", r))
	}
	for _, r := range n.Git {
		add(api.RuleGit, r, r.Repo.Rule(), from("git", r))
	}
	for _, port := range n.HostPorts {
		origins := from("host_ports", port)
		if slices.Contains(stored.Spec.Flags.HostPorts, fmt.Sprint(port)) {
			origins = []api.Origin{{Kind: api.OriginFlag, Name: "--host-port"}}
		}
		add(api.RuleHostPort, port, allowlist.Rule{Host: allowlist.HostGateway, Port: port}, origins)
	}
	for _, r := range n.AllowPrivate {
		add(api.RulePrivate, r, allowlist.Rule{}, from("allow_private", r))
	}
	for _, r := range n.AllowAddresses {
		add(api.RuleAddress, r, allowlist.Rule{}, from("allow_addresses", r))
	}
	all = append(all, allowEntries(stored, file)...)
	for _, r := range n.Deny {
		add(api.RuleDeny, r, r, from("deny_domains", r))
	}
	for _, r := range n.Quiet {
		add(api.RuleQuiet, r, r, from("quiet_domains", r))
	}
	for _, r := range n.Unasked {
		add(api.RuleQuiet, r, r, []api.Origin{{Kind: api.OriginProfile, Name: config.ProfileAIO}})
	}
	return all
}

// allowEntries lists each rule of allow_domains, --allow and the presets once, with all its origins.
func allowEntries(stored *store.Sandbox, file []api.Origin) []entry {
	n := &stored.Spec.Config.Network
	all, at := make([]entry, 0, len(n.Allow)), make(map[allowlist.Rule]int, len(n.Allow))
	add := func(rules []allowlist.Rule, origin api.Origin) {
		for _, r := range rules {
			if _, listed := at[r]; !listed {
				at[r] = len(all)
				all = append(all, entry{Rule: api.Rule{Kind: api.RuleAllow, Rule: r.String(), Revoked: slices.Contains(stored.Revoked, r)}, names: r})
			}
			if e := &all[at[r]]; !slices.Contains(e.Origins, origin) {
				e.Origins = append(e.Origins, origin)
			}
		}
	}
	add(n.Allow[:min(n.Origins.File, len(n.Allow))], file[0])
	for _, l := range n.Origins.Layers {
		for _, text := range l.Added["allow_domains"] {
			if r, err := allowlist.ParseRule(text); err == nil {
				add([]allowlist.Rule{r}, layerOrigin(l))
			}
		}
	}
	add(n.Origins.Flag, api.Origin{Kind: api.OriginFlag, Name: "--allow"})
	for _, name := range n.Presets {
		add(n.Origins.Presets[name], api.Origin{Kind: api.OriginPreset, Name: string(name)})
	}
	add(slices.DeleteFunc(slices.Clone(n.Allow), func(r allowlist.Rule) bool { _, known := at[r]; return known }), api.Origin{Kind: api.OriginUnknown})
	for _, name := range n.Presets {
		add(stored.Tools[name].Rules, api.Origin{Kind: api.OriginPreset, Name: string(name)})
	}
	return all
}

func layerOrigin(l config.LayerOrigin) api.Origin {
	if l.Kind == config.LayerRecipe {
		return api.Origin{Kind: api.OriginRecipe, Name: l.Name}
	}
	return api.Origin{Kind: api.OriginProject, Name: l.Name}
}

func grantEntry(g approval.Grant) entry {
	e := entry{names: g.Rule, action: g.Action}
	e.Rule = api.Rule{Kind: api.RuleDeny, Rule: g.Describe(), Origins: []api.Origin{{Kind: api.OriginGrant, Name: g.ID}}, Grant: new(PublicGrant(g))}
	if g.Allow {
		e.Kind = api.RuleAllow
	}
	return e
}

// PublicGrant returns a grant as the API shows it.
func PublicGrant(g approval.Grant) api.Grant {
	return api.Grant{
		ID: g.ID, Rule: g.Rule.String(), Method: g.Method, Path: g.Path, Allow: g.Allow, Scope: api.Scope(g.Scope),
		SandboxID: g.SandboxID, Source: g.Source, Created: g.Created, Expires: g.Expires, By: g.By,
	}
}

// originIndex finds the origins of the rule behind a decision, by its reason and rule.
type originIndex map[allowlist.Decision][]api.Origin

func indexOrigins(entries []entry) originIndex {
	reasons := map[api.RuleKind]allowlist.Reason{
		api.RuleAllow: allowlist.ReasonRule, api.RuleDeny: allowlist.ReasonDenyRule,
		api.RuleAddress: allowlist.ReasonAddress, api.RuleHostPort: allowlist.ReasonHostPort, api.RuleGit: allowlist.ReasonGit,
	}
	ix := make(originIndex, len(entries))
	for _, e := range entries {
		key := allowlist.Decision{Reason: reasons[e.Kind], Rule: e.Rule.Rule}
		if e.Grant != nil && e.Grant.Allow {
			key.Reason = allowlist.ReasonGrant
		} else if e.Grant != nil {
			key.Reason = allowlist.ReasonDeniedByUser
		}
		if !e.Revoked {
			ix[key] = append(ix[key], e.Origins...)
		}
	}
	return ix
}

func (ix originIndex) of(d allowlist.Decision) []api.Origin {
	return ix[allowlist.Decision{Reason: d.Reason, Rule: d.Rule}]
}
