package suggest

import (
	"slices"
	"strings"
	"testing"
	"time"

	"sallyport/api"
	"sallyport/internal/allowlist"
	"sallyport/internal/config"
	"sallyport/internal/config/preset"
	"sallyport/internal/record"
)

func decided(kind record.Kind, verdict, reason, rule string) []record.Record {
	return []record.Record{{Kind: kind, Verdict: verdict, Reason: reason, Rule: rule}}
}

func TestWhatAPersonDecidedIsKept(t *testing.T) {
	type steps = [][]record.Record
	asked := func(words string) []record.Record { return seen(record.Deny, "awaiting_approval", words) }
	yes := func(scope, rule string) []record.Record { return decided(record.Answer, record.Allow, scope, rule) }
	no := func(scope, rule string) []record.Record { return decided(record.Answer, record.Deny, scope, rule) }
	request := func(reason, rule string) []record.Record {
		return []record.Record{{Kind: record.Request, Host: "a.test", Port: 443, Protocol: "https", Method: "DELETE", Path: "/repo", Verdict: record.Deny, Reason: reason, Rule: rule}}
	}
	requestDenied, inspected := no("always", "a.test:443"), seen(record.Allow, "allow_rule", "a.test:443")
	requestDenied[0].Method, requestDenied[0].Path, inspected[0].Protocol = "DELETE", "/repo", "https"
	const family, ruled = "c1.a.test:443 c2.a.test:443 c3.a.test:443 c4.a.test:443 c5.a.test:443", "requests: [{host: a.test, methods: [GET]}]"
	pair := preset.Name("pypi").Rules()
	index, files, both := pair[0].String(), pair[1].String(), preset.Join(pair)
	overFiles := "*" + files[strings.Index(files, "."):]

	for name, c := range map[string]struct {
		base       string
		steps      steps
		want, says string // allow rules; deny rules
	}{
		"denied late":           {"", steps{asked("a.test a.test:443"), no("always", "a.test:443")}, "; a.test:443", "You denied it"},
		"denied by a wildcard":  {"", steps{asked("x.a.test:443 y.a.test:22"), no("sandbox", "*.a.test")}, "; *.a.test", ""},
		"denied, though listed": {"allow_domains: a.test", steps{used("a.test:443"), no("sandbox", "a.test:443")}, "a.test; a.test:443", ""},
		"denied, never used":    {"", steps{no("always", "a.test:443")}, "; ", ""},
		"unused, in a family":   {"", steps{used(family), no("always", "x.a.test:443")}, "*.a.test; x.a.test:443", "You denied it"},
		"unused, in a preset":   {"", steps{used(index + ":443"), no("always", overFiles)}, both + "; " + overFiles, ""},
		"unused, on one port":   {"", steps{used("a.test:80"), no("always", "a.test:443"), no("always", "a.test:22")}, "a.test; a.test:443", ""},
		"a denial, lifted":      {"", steps{asked("a.test:443"), no("sandbox", "a.test:443"), decided(record.Policy, record.Allow, "allow", "a.test")}, "a.test; ", "- a.test\n"},
		"a denial, not lifted":  {"", steps{asked("x.a.test:443"), no("sandbox", "x.a.test:443"), yes("sandbox", "*.a.test")}, "; x.a.test:443", ""},
		"a denial, removed":     {"", steps{asked("a.test:443"), no("always", "a.test:443"), decided(record.Policy, record.Allow, "grant_removed", "a.test:443")}, "a.test; ", "nobody allowed it"},
		"allowed late":          {"", steps{asked("a.test:443"), yes("sandbox", "a.test:443")}, "a.test; ", "- a.test\n"},
		"allowed for a while":   {"", steps{used("a.test:443"), yes("temporary", "a.test:443")}, "a.test; ", "CHECK: You allowed a.test:443 only for a while"},
		"allowed once":          {"", steps{asked("a.test"), yes("once", "a.test:443"), seen(record.Allow, "allowed_once", "a.test:443")}, "; ", "Left out: a.test:443, which you allowed only once"},
		"once, then for good":   {"", steps{yes("once", "a.test:443"), yes("always", "a.test:443"), seen(record.Allow, "allowed_once", "a.test:443")}, "a.test; ", ""},
		"denied once":           {"", steps{asked("a.test:443"), no("once", "a.test:443")}, "; ", "which you denied once"},
		"once, on one port":     {"", steps{used("a.test:80"), asked("a.test:443"), yes("once", "a.test:443")}, "a.test:80; ", ""},
		"once, in a preset":     {"", steps{used(index + ":443"), asked(files + ":443"), yes("once", files+":443")}, index + "; ", ""},
		"once, in a family":     {"", steps{used(family), yes("once", "c5.a.test:443")}, "c1.a.test, c2.a.test, c3.a.test, c4.a.test; ", ""},
		"never answered":        {"", steps{asked("a.test:443")}, "a.test; ", "CHECK: a.test:443 was refused and nobody allowed it"},
		"never, in a preset":    {"", steps{asked(index + ":443")}, both + "; ", "CHECK: " + index + ":443 was refused"},
		"never, in a family":    {"", steps{used(family), asked("x.a.test:443")}, "*.a.test; ", "x.a.test:443 was refused"},
		"revoked":               {"", steps{used("a.test:22"), decided(record.Policy, record.Deny, "revoke", "a.test")}, "; ", "which you revoked"},
		"revoked, but listed":   {"allow_domains: a.test", steps{used("a.test:80"), decided(record.Policy, record.Deny, "revoke", "a.test")}, "a.test; ", "CHECK: this file allows a.test:80"},
		"revoked, used since":   {"", steps{decided(record.Policy, record.Deny, "revoke", "a.test"), used("a.test:443")}, "a.test; ", ""},
		"a request, denied":     {ruled, steps{used("a.test:443"), requestDenied, request("denied_by_user", "DELETE a.test:443/repo")}, "a.test; ", "the request DELETE a.test:443/repo"},
		"rules that are lost":   {"", steps{used("a.test:443"), request("request_not_listed", "")}, "; ", "had request rules"},
		"rules that may be":     {"", steps{inspected}, "a.test; ", "CHECK: a.test:443 was inspected"},
	} {
		records := slices.Concat(c.steps...)
		for i := range records {
			records[i].Time = time.Unix(int64(i), 0)
		}
		for range 2 {
			file, n := learn(t, c.base, records)
			if got := preset.Join(n.Allow) + "; " + preset.Join(n.Deny); got != c.want || !strings.Contains(file, c.says) {
				t.Errorf("%s: got %q, want %q and %q, from:\n%s", name, got, c.want, c.says, file)
			}
			slices.Reverse(records)
		}
	}
}

func TestWhatTheRecordsDoNotShow(t *testing.T) {
	traffic := New(config.Default().Sandbox.Network)
	host, _ := allowlist.ParseHost("ruled.test")
	var other config.Network
	other.Requests = []allowlist.RequestRule{{Host: allowlist.Rule{Host: host}}}
	traffic.AddOrigin(other)
	traffic.AddGrant(api.Grant{Rule: "a.test:443", Scope: api.ScopeAlways})
	for _, r := range slices.Concat(used("a.test:443 ruled.test:80"), decided(record.Policy, record.Allow, "allow", "a.test")) {
		r.Time = time.Unix(1, 0)
		traffic.Add(r)
	}
	if p := traffic.plan(); len(p.allow) > 0 || len(p.deny) != 1 {
		t.Errorf("allows %+v, and denies %+v", p.allow, p.deny)
	}
}
