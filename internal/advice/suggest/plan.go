package suggest

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"sallyport/api"
	"sallyport/internal/advice"
	"sallyport/internal/allowlist"
	"sallyport/internal/config/preset"
)

const (
	// minFamily is how many numbered names under one parent show that there will be more.
	minFamily = 5
	// largeUpload is more bytes than ordinary requests explain.
	largeUpload = 1 << 20
)

// entry is a line of a list in the file.
type entry struct {
	value    string
	note     string
	warnings []string
}

func (e entry) comment() string {
	if len(e.warnings) == 0 {
		return e.note
	}
	return strings.TrimSpace(e.note + " CHECK: " + strings.Join(e.warnings, " "))
}

// plan is the entries to add. Each entry takes the targets that it covers off wanted.
type plan struct {
	*Traffic
	wanted []allowlist.Target
	known  []allowlist.Rule // what a look-alike might imitate

	presets, allow, deny []entry
}

func (t *Traffic) plan() *plan {
	p := &plan{Traffic: t, known: slices.Clone(t.base.Allow)}
	for _, name := range preset.Static() {
		p.known = append(p.known, name.Rules()...)
	}
	p.wanted = slices.SortedFunc(maps.Keys(t.uses), func(a, b allowlist.Target) int {
		// A name's lookups come after its connections, whose rules cover them.
		return cmp.Or(strings.Compare(a.Host.String(), b.Host.String()), cmp.Compare(b.Port, a.Port))
	})
	p.wanted = slices.DeleteFunc(p.wanted, func(target allowlist.Target) bool {
		d := decide(t.policy, target)
		return d.Verdict == allowlist.Allow || d.Reason == allowlist.ReasonDenyRule
	})
	p.keepDenials()
	for _, name := range t.base.ToolPresets() {
		p.take(t.registries[name]...)
	}
	p.choosePresets()
	p.chooseWildcards()
	for len(p.wanted) > 0 {
		rule := allowlist.RuleFor(p.wanted[0])
		p.allow = append(p.allow, entry{value: rule.String(), warnings: p.warnings(p.take(rule))})
	}
	return p
}

// covers reports whether an allow rule lets t through.
func covers(r allowlist.Rule, t allowlist.Target) bool {
	return r.Covers(t.Host) && (t.Port == 0 || r.Port == t.Port || r.Port == allowlist.RuleFor(t).Port)
}

// take returns the wanted targets that rules cover, which are then no longer wanted.
func (p *plan) take(rules ...allowlist.Rule) (taken []allowlist.Target) {
	p.wanted = slices.DeleteFunc(p.wanted, func(t allowlist.Target) bool {
		covered := slices.ContainsFunc(rules, func(r allowlist.Rule) bool { return covers(r, t) })
		if covered {
			taken = append(taken, t)
		}
		return covered
	})
	return taken
}

// keepDenials writes down what the user refused, so that nobody is asked again.
func (p *plan) keepDenials() {
	denied := map[allowlist.Host]bool{}
	p.wanted = slices.DeleteFunc(p.wanted, func(t allowlist.Target) bool {
		if p.uses[t].denied {
			denied[t.Host] = true
			p.deny = append(p.deny, entry{value: allowlist.Rule{Host: t.Host, Port: t.Port}.String(), note: "You denied it."})
		}
		return p.uses[t].denied || t.Port == 0 && denied[t.Host]
	})
}

// choosePresets takes a preset if the traffic needs at least half of its rules.
func (p *plan) choosePresets() {
	for _, name := range slices.Concat(preset.Static(), preset.Tools()) {
		rules := name.Rules()
		if name.IsTool() && !p.manySandboxes { // several sandboxes may have had different images
			rules = p.registries[name]
		}
		needed := 0
		for _, r := range rules {
			if slices.ContainsFunc(p.wanted, func(t allowlist.Target) bool { return covers(r, t) }) {
				needed++
			}
		}
		if needed == 0 || 2*needed < len(rules) {
			continue
		}
		p.take(rules...)
		e := entry{value: string(name), note: preset.Join(rules) + "."}
		if open := advice.AcceptUploads(rules); len(open) > 0 {
			e.warnings = []string{"Anyone can receive uploads at " + preset.Join(open) + "."}
		}
		p.presets = append(p.presets, e)
	}
}

// chooseWildcards covers families of numbered names, such as a CDN's, that have one owner.
func (p *plan) chooseWildcards() {
	families := map[allowlist.Rule]map[allowlist.Host]bool{}
	for _, t := range p.wanted {
		label, _, _ := strings.Cut(t.Host.String(), ".")
		if t.Port == 0 || !strings.ContainsAny(label, "0123456789") || advice.For(t.Host, t.Port, nil).Wildcard == "" {
			continue
		}
		rule := allowlist.Rule{Host: t.Host.Parent(), Wildcard: true, Port: allowlist.RuleFor(t).Port}
		if families[rule] == nil {
			families[rule] = map[allowlist.Host]bool{}
		}
		families[rule][t.Host] = true
	}
	// The shortest first, since it may cover others.
	for _, rule := range slices.SortedFunc(maps.Keys(families), func(a, b allowlist.Rule) int {
		return cmp.Or(cmp.Compare(len(a.String()), len(b.String())), strings.Compare(a.String(), b.String()))
	}) {
		if len(families[rule]) < minFamily {
			continue
		}
		if taken := p.take(rule); len(taken) > 0 {
			warning := fmt.Sprintf("A wildcard, for %d numbered names such as %s.", len(families[rule]), taken[0].Host)
			p.allow = append(p.allow, entry{value: rule.String(), warnings: append([]string{warning}, p.warnings(taken)...)})
		}
	}
}

// warnings returns the reasons to check a rule for these targets.
func (p *plan) warnings(targets []allowlist.Target) (warnings []string) {
	var sum use
	connected, seen := false, map[api.WarningKind]bool{}
	for _, t := range targets {
		for _, w := range advice.For(t.Host, t.Port, p.known).Warnings {
			if !seen[w.Kind] {
				seen[w.Kind], warnings = true, append(warnings, w.Message)
			}
		}
		if u := p.uses[t]; t.Port != 0 {
			connected, sum.up, sum.down = true, sum.up+u.up, sum.down+u.down
			sum.answered, sum.failed, sum.private = sum.answered || u.answered, sum.failed || u.failed, sum.private || u.private
		}
	}
	switch {
	case !connected:
		warnings = append(warnings, "It was only looked up, so its port is a guess.")
	case sum.private:
		warnings = append(warnings, "It leads to a private address, which stays refused unless allow_private lists it.")
	case sum.answered:
	case sum.failed:
		warnings = append(warnings, "It never answered.")
	default:
		warnings = append(warnings, "It was refused, so the job may not need it.")
	}
	if sum.up >= largeUpload && sum.up > sum.down {
		warnings = append(warnings, fmt.Sprintf("It was sent %d MiB, more than it sent back.", sum.up>>20))
	}
	return warnings
}
