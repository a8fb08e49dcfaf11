package inbox

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"time"

	"sallyport/api"
	"sallyport/internal/allowlist"
	"sallyport/internal/approval"
	"sallyport/internal/sandbox"
	"sallyport/internal/store"
)

// policyReasons are the refusals that depend on nothing but the policy and what a record holds.
// Of any other, such as a wrong SNI or a limit, nobody can say whether it would happen again.
var policyReasons = []allowlist.Reason{
	allowlist.ReasonIsolated, allowlist.ReasonDenyRule, allowlist.ReasonDeniedByUser, allowlist.ReasonNotListed,
	allowlist.ReasonLiteral, allowlist.ReasonHostPortClosed, allowlist.ReasonNotPublic, allowlist.ReasonSynthetic,
	allowlist.ReasonNoRequestRule, allowlist.ReasonUninspectable, "awaiting_approval", "approval_timeout",
}

// judge answers queries about one sandbox, all from one reading of its policy.
type judge struct {
	policy  *allowlist.Policy
	grants  []approval.Grant
	origins originIndex
}

// Verdicts says what the sandboxes' stored policies make of each query.
func (in *Inbox) Verdicts(queries []api.Query) []api.Verdict {
	verdicts, bySandbox := make([]api.Verdict, len(queries)), map[*sandbox.Sandbox][]int{}
	for i, q := range queries {
		s, err := in.fleet.Get(q.SandboxID, q.Instance)
		switch {
		case err != nil, q.RecordID != 0 && q.RecordID <= s.Stored().LogStart:
			verdicts[i] = api.Verdict{Verdict: api.VerdictUnknown, Reason: "sandbox_gone", Why: "the sandbox is gone"}
		case q.Reason != "" && !slices.Contains(policyReasons, allowlist.Reason(q.Reason)):
			verdicts[i] = api.Verdict{Verdict: api.VerdictUnknown, Reason: q.Reason, Why: "no rule or grant decided that"}
		default:
			bySandbox[s] = append(bySandbox[s], i)
		}
	}
	for s, asked := range bySandbox {
		j := judge{policy: s.Policy(), grants: s.Grants(), origins: indexOrigins(in.entries(s))}
		addresses := in.refusedAddresses(s)
		for _, i := range asked {
			q := queries[i]
			q.Address = cmp.Or(q.Address, addresses[q.Host])
			verdicts[i] = j.verdict(attemptOf(q))
		}
	}
	return verdicts
}

// refusedAddresses returns, by name, the addresses that the sandbox was lately refused for, and has
// not got past since. The launcher resolves no name itself: that would tell the name's owner.
func (in *Inbox) refusedAddresses(s *sandbox.Sandbox) map[string]string {
	addresses := map[string]string{}
	recent, _ := in.fleet.Log.Records(store.Filter{SandboxID: s.ID(), After: s.Stored().LogStart, Limit: api.MaxRecords})
	for _, r := range slices.Backward(recent) {
		if reason := allowlist.Reason(r.Reason); reason == allowlist.ReasonNotPublic || reason == allowlist.ReasonSynthetic {
			addresses[r.Host] = r.Address
		} else if r.Address != "" && r.Verdict == api.VerdictAllow {
			delete(addresses, r.Host)
		}
	}
	return addresses
}

// attemptOf leaves the target zero if its name is not valid, which the policy then says.
func attemptOf(q api.Query) allowlist.Attempt {
	a := allowlist.Attempt{Opaque: q.Reason == string(allowlist.ReasonUninspectable)}
	if t, err := allowlist.ParseTarget(net.JoinHostPort(q.Host, "1"), 0); err == nil {
		a.Target, a.Target.Port = t, q.Port
	}
	a.Addr, _ = netip.ParseAddr(q.Address)
	if q.Method != "" {
		a.Request = &allowlist.Request{Method: allowlist.Method(q.Method), Path: q.Path}
	}
	return a
}

func (j judge) verdict(a allowlist.Attempt) api.Verdict {
	d := j.policy.Judge(a)
	if a.Target.Port == 0 {
		d = j.policy.DecideName(a.Target.Host)
	}
	v := api.Verdict{Verdict: d.Verdict.String(), Reason: string(d.Reason), Rule: d.Rule, Origins: j.origins.of(d)}
	v.Why, v.Remedy = explain(a, d)
	if d.Verdict != allowlist.Allow {
		v.AllowRule = j.cure(a)
	} else if a.Request == nil && len(j.policy.RequestRules(a.Target)) > 0 {
		v.Caveat = "it takes only the requests that its request rules allow"
	}
	return v
}

// cure returns the rule for a's own host and port, if granting that to the sandbox would allow a.
func (j judge) cure(a allowlist.Attempt) string {
	g := approval.Grant{Rule: allowlist.Rule{Host: a.Target.Host, Port: a.Target.Port}, Allow: true, Scope: approval.Sandbox}
	if _, err := allowlist.ParseRule(g.Rule.String()); err != nil {
		return ""
	}
	granted, _ := approval.Apply(j.policy, append(slices.DeleteFunc(slices.Clone(j.grants), g.Lifts), g), time.Now())
	if a.Target.Port == 0 { // a bare name is granted for HTTPS, or not at all
		a.Target.Port = 443
	}
	if granted.Judge(a).Verdict != allowlist.Allow {
		return ""
	}
	return g.Rule.String()
}

// explain is Attempt.Explain for the person who gives the answers, and not for a sandbox's program.
func explain(a allowlist.Attempt, d allowlist.Decision) (why, remedy string) {
	if d.Reason == allowlist.ReasonDeniedByUser {
		return fmt.Sprintf("the standing denial %q matches", d.Rule), "remove that denial from the grants"
	}
	return a.Explain(d)
}
