package allowlist

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

// naiveCovers compares label by label, and shares nothing with the index.
func naiveCovers(r Rule, h Host) bool {
	want, got := strings.Split(r.Host.String(), "."), strings.Split(h.String(), ".")
	if !r.Wildcard {
		return slices.Equal(want, got)
	}
	return len(got) > len(want) && slices.Equal(want, got[len(got)-len(want):])
}

func naiveVerdict(s Spec, t Target) Verdict {
	for _, r := range s.Deny {
		if naiveCovers(r, t.Host) && (r.Port == 0 || r.Port == t.Port) {
			return Deny
		}
	}
	for _, r := range s.Allow {
		if naiveCovers(r, t.Host) && (r.Port == t.Port || r.Port == 0 && (t.Port == 80 || t.Port == 443)) {
			return Allow
		}
	}
	if s.Prompt && strings.Contains(t.Host.String(), ".") {
		return Ask
	}
	return Deny
}

// agree holds an allowlist-mode policy to the naive matcher for one named target.
func agree(t *testing.T, s Spec, target Target) Verdict {
	t.Helper()
	p := Compile(s)
	d := p.Decide(target)
	if want := naiveVerdict(s, target); d.Verdict != want {
		t.Fatalf("%+v, %s: %s, want %s", s, target, describe(d), want)
	}
	all := slices.Concat(s.Allow, s.Deny)
	if d.Rule != "" {
		if r := must(ParseRule(d.Rule)); !slices.Contains(all, r) || !naiveCovers(r, target.Host) {
			t.Fatalf("%+v, %s: cites %s", s, target, r)
		}
	}
	if answered := Compile(Spec{Mode: Allowlist, Prompt: s.Prompt}).WithAnswers(s.Allow, s.Deny, nil).Decide(target); answered.Verdict != d.Verdict {
		t.Fatalf("%+v, %s: %s as rules but %s as answers", s, target, describe(d), describe(answered))
	}

	// A name's verdict is that of its best port. Ports that no rule names behave alike.
	ports := []uint16{80, 443}
	for _, r := range all {
		if r.Covers(target.Host) != naiveCovers(r, target.Host) {
			t.Fatalf("Covers is wrong about %s and %s", r, target.Host)
		}
		if r.Port != 0 {
			ports = append(ports, r.Port)
		}
	}
	unnamed := uint16(1)
	for slices.Contains(ports, unnamed) {
		unnamed++
	}
	best := Deny
	for _, port := range append(ports, unnamed) {
		best = max(best, naiveVerdict(s, Target{Host: target.Host, Port: port}))
	}
	if got := p.DecideName(target.Host); got.Verdict != best {
		t.Fatalf("%+v, name %s: %s, want %s", s, target.Host, describe(got), best)
	}
	return d.Verdict
}

func TestPolicyAgreesWithNaiveMatcher(t *testing.T) {
	r := rand.New(rand.NewPCG(3, 4))
	// Few labels, one the suffix of another, so that rules collide and nearly match.
	host := func(labels int) Host {
		parts := make([]string, labels)
		for i := range parts {
			parts[i] = []string{"a", "ba"}[r.IntN(2)]
		}
		return must(ParseHost(strings.Join(parts, ".")))
	}
	ports := []uint16{0, 0, 22, 80, 443, 8080}
	someRules := func(most int) []Rule {
		list := make([]Rule, r.IntN(most+1))
		for i := range list {
			list[i] = Rule{host(2 + r.IntN(2)), r.IntN(2) == 0, ports[r.IntN(len(ports))]}
		}
		return list
	}
	seen := map[Verdict]int{}
	for range 20_000 {
		s := Spec{Mode: Allowlist, Allow: someRules(10), Deny: someRules(3), Prompt: r.IntN(2) == 0}
		seen[agree(t, s, Target{Host: host(1 + r.IntN(4)), Port: ports[2+r.IntN(4)]})]++
	}
	if min(seen[Allow], seen[Ask], seen[Deny]) < 1000 {
		t.Errorf("the cases are lopsided: %v", seen)
	}
}

func FuzzPolicy(f *testing.F) {
	f.Add("*.allowed.test", "", "notallowed.test", false)
	f.Add("*.allowed.test a.test:22", "*.b.allowed.test", "a.b.allowed.test:80", true)
	f.Add("bücher.test", "XN--BCHER-KVA.test:443", "BÜCHER.test.", true)
	f.Add("", "", "allowed.test", false)
	valid := func(list string) (out []Rule) {
		for s := range strings.FieldsSeq(list) {
			if r, err := ParseRule(s); err == nil {
				out = append(out, r)
			}
		}
		return out
	}
	f.Fuzz(func(t *testing.T, allow, deny, input string, prompt bool) {
		if target, err := parseHTTPS(input); err == nil && !target.Host.IsZero() && target.Host != HostGateway {
			agree(t, Spec{Mode: Allowlist, Allow: valid(allow), Deny: valid(deny), Prompt: prompt}, target)
		}
	})
}
