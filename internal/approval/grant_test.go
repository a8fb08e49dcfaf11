package approval

import (
	"testing"
	"time"

	"sallyport/internal/allowlist"
)

func TestParseScope(t *testing.T) {
	for in, want := range map[string]Scope{"": Sandbox, "once": Once, "Temporary": Temporary, "always": Always, "forever": "", " once": ""} {
		if got, err := ParseScope(in); got != want || (err == nil) != (want != "") {
			t.Errorf("ParseScope(%q) = %q, %v; want %q", in, got, err, want)
		}
	}
}

func TestApply(t *testing.T) {
	rule := func(s string) allowlist.Rule {
		r, err := allowlist.ParseRule(s)
		if err != nil {
			t.Fatal(err)
		}
		return r
	}
	start := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	soon, later := start.Add(time.Minute), start.Add(time.Hour)
	spec := allowlist.Spec{Mode: allowlist.Allowlist, Prompt: true, Deny: []allowlist.Rule{rule("denied.test")}}
	grants := []Grant{
		{Rule: rule("*.wide.test"), Allow: true},
		{Rule: rule("refused.wide.test"), Expires: later},
		{Rule: rule("brief.test"), Allow: true, Expires: soon},
		{Rule: rule("denied.test"), Allow: true},
	}
	const deny, ask, allow = allowlist.Deny, allowlist.Ask, allowlist.Allow
	for _, c := range []struct {
		now, next time.Time
		want      map[string]allowlist.Verdict
	}{
		{start, soon, map[string]allowlist.Verdict{
			"a.wide.test": allow, "a.wide.test:22": ask, "refused.wide.test": deny, "brief.test": allow, "denied.test": deny, "other.test": ask,
		}},
		{soon, later, map[string]allowlist.Verdict{"brief.test": ask, "refused.wide.test": deny}},
		{later, time.Time{}, map[string]allowlist.Verdict{"refused.wide.test": allow}},
	} {
		policy, next := Apply(allowlist.Compile(spec), grants, c.now)
		if !next.Equal(c.next) {
			t.Errorf("at %v the next expiry is %v, want %v", c.now, next, c.next)
		}
		for name, want := range c.want {
			if got := policy.Decide(target(t, name).Target()).Verdict; got != want {
				t.Errorf("at %v %s gets %v, want %v", c.now, name, got, want)
			}
		}
	}

	spec.Mode = allowlist.Isolated
	if policy, _ := Apply(allowlist.Compile(spec), grants, start); policy.Decide(target(t, "a.wide.test").Target()).Verdict != deny {
		t.Error("a grant counts in isolated mode")
	}
}

func TestDomain(t *testing.T) {
	for name, want := range map[string]string{"a.b.example.co.uk": "example.co.uk", "me.github.io": "me.github.io", "co.uk": "co.uk"} {
		if got := Domain(target(t, name).Target().Host); got != want {
			t.Errorf("Domain(%s) = %s, want %s", name, got, want)
		}
	}
}
