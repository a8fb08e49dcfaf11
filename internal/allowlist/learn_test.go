package allowlist

import (
	"net/netip"
	"testing"
)

func TestLearningAllowsOnlyUnlistedNames(t *testing.T) {
	rules := func(s string) []Rule { return []Rule{{Host: Host{s}}} }
	spec := Spec{Mode: Allowlist, Learn: true, Allow: rules("listed.test"), Deny: rules("denied.test"), Quiet: rules("quiet.test"), Unasked: append(rules("unasked.test"), rules("quiet.test")...)}
	p := Compile(spec).WithAnswers(nil, rules("refused.test"), nil)
	for text, want := range map[string]Reason{
		"new.test:22": ReasonLearning, "listed.test": ReasonRule, "denied.test": ReasonDenyRule, "refused.test": ReasonDeniedByUser,
		"quiet.test": ReasonQuiet, "unasked.test": ReasonNotListed, "11.0.0.1": ReasonLiteral, "host.docker.internal": ReasonHostPortClosed, "intranet": ReasonBadName,
	} {
		target, _ := ParseTarget(text, 443)
		if d := p.Decide(target); d.Reason != want || (d.Verdict == Allow) != (want == ReasonLearning || want == ReasonRule) {
			t.Errorf("%s: got %+v, want %s", text, d, want)
		}
	}
	if d := p.DecideAddr(netip.MustParseAddrPort("10.0.0.1:443")); d.Verdict != Deny {
		t.Errorf("a private address: %+v", d)
	}
	spec.Mode = Isolated
	if d := Compile(spec).DecideName(Host{"new.test"}); d.Verdict != Deny {
		t.Errorf("isolated: %+v", d)
	}
}
