package inbox

import (
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"time"

	"sallyport/api"
	"sallyport/internal/allowlist"
	"sallyport/internal/approval"
	"sallyport/internal/record"
	"sallyport/internal/sandbox"
	"sallyport/internal/store"
)

// policyReasons are the refusals that depend on nothing but the policy and what a record holds.
// Of any other, such as a wrong SNI or a limit, nobody can say whether it would happen again.
var policyReasons = []allowlist.Reason{
	allowlist.ReasonIsolated, allowlist.ReasonDenyRule, allowlist.ReasonDeniedByUser, allowlist.ReasonNotListed, allowlist.ReasonQuiet,
	allowlist.ReasonLiteral, allowlist.ReasonHostPortClosed, allowlist.ReasonNotPublic, allowlist.ReasonSynthetic,
	allowlist.ReasonNoRequestRule, allowlist.ReasonOutsideGit, allowlist.ReasonUninspectable, "awaiting_approval", "approval_timeout",
}

// judge answers queries about one sandbox, all from one reading of its policy.
type judge struct {
	policy  *allowlist.Policy
	grants  []approval.Grant
	origins originIndex

	addresses map[string]netip.Addr   // what each name last resolved to
	own       map[netip.AddrPort]bool // the proxy's, which no policy opens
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
		j := judge{
			policy: s.Policy(), grants: s.Grants(), origins: indexOrigins(in.entries(s)),
			addresses: map[string]netip.Addr{}, own: map[netip.AddrPort]bool{},
		}
		// Without its records, a name's address counts as unchecked.
		recent, _ := in.fleet.Log.Records(store.Filter{SandboxID: s.ID(), After: s.Stored().LogStart, Limit: api.MaxRecords})
		for _, r := range slices.Backward(recent) {
			j.learn(r)
		}
		for _, i := range asked {
			q := queries[i]
			if q.RecordID > 0 && q.Reason == string(allowlist.ReasonNotPublic) { // it may be older than those
				found, _ := in.fleet.Log.Records(store.Filter{SandboxID: s.ID(), After: q.RecordID - 1, Before: q.RecordID + 1, Limit: 1})
				for _, r := range found {
					j.learnOwn(r)
				}
			}
			verdicts[i] = j.verdict(q)
		}
	}
	return verdicts
}

// learn notes what a record shows of an address. The launcher resolves no name itself: that
// would tell the name's owner.
func (j judge) learn(r record.Record) {
	reason := allowlist.Reason(r.Reason)
	judged := r.Verdict == record.Allow || reason == allowlist.ReasonNotPublic || reason == allowlist.ReasonSynthetic
	if addr, err := netip.ParseAddr(r.Address); err == nil && judged {
		j.addresses[r.Host] = addr
		j.learnOwn(r)
	}
}

func (j judge) learnOwn(r record.Record) {
	if addr, err := netip.ParseAddr(r.Address); err == nil && strings.HasSuffix(r.Detail, record.OwnAddress) {
		j.own[netip.AddrPortFrom(addr, r.Port)] = true
	}
}

// attemptOf leaves the target zero if its name is not valid, which the policy then says.
func (j judge) attemptOf(q api.Query) allowlist.Attempt {
	a := allowlist.Attempt{Opaque: q.Reason == string(allowlist.ReasonUninspectable)}
	if t, err := allowlist.ParseTarget(net.JoinHostPort(q.Host, "1"), 0); err == nil {
		a.Target, a.Target.Port = t, q.Port
	}
	a.Addr, _ = netip.ParseAddr(q.Address)
	switch {
	case a.Target.Host.IsZero():
		a.Addr = a.Target.Addr
	case !a.Addr.IsValid():
		a.Addr = j.addresses[a.Target.Name()]
	case q.Reason == string(allowlist.ReasonLiteral): // the program dialled the address, and the name is only its label
		a.Label, a.Target = a.Target.Host, allowlist.Target{Addr: a.Addr, Port: q.Port}
	}
	if q.Method != "" {
		a.Request = &allowlist.Request{Method: allowlist.Method(q.Method), Path: q.Path}
	}
	return a
}

func (j judge) verdict(q api.Query) api.Verdict {
	a := j.attemptOf(q)
	d, ruled := j.policy.Judge(a), j.policy.JudgesRequests(a.Target)
	if q.Port == 0 {
		d = j.policy.DecideName(a.Target.Host)
	}
	if j.own[netip.AddrPortFrom(a.Addr, q.Port)] {
		return api.Verdict{Verdict: api.VerdictDeny, Reason: string(allowlist.ReasonNotPublic), Why: fmt.Sprintf("its address %s %s", a.Addr, record.OwnAddress)}
	}
	if ruled && q.RecordID != 0 && record.IsCutPath(q.Path) {
		return api.Verdict{Verdict: api.VerdictUnknown, Reason: q.Reason, Why: "the log has only the start of its path"}
	}
	v := api.Verdict{Verdict: d.Verdict.String(), Reason: string(d.Reason), Rule: d.Rule, Origins: j.origins.of(d)}
	v.Why, v.Remedy = explain(a, d)
	if d.Verdict != allowlist.Allow {
		v.AllowRule = j.cure(a)
		return v
	}
	v.Unresolved = !a.Addr.IsValid() && a.Target.Host != allowlist.HostGateway
	if https := (allowlist.Target{Addr: a.Addr, Port: 443}); q.Port == 0 && a.Addr.IsValid() {
		if addr := j.policy.DecideAddr(netip.AddrPortFrom(https.Addr, https.Port)); addr.Verdict != allowlist.Allow {
			why, _ := addr.Explain(https)
			v.Caveat = "but a connection is refused, since " + why
		}
	} else if a.Request == nil && j.policy.Guards(a.Target) {
		v.Caveat = "it takes only the requests that the git entries and its request rules allow"
	} else if a.Request == nil && ruled {
		v.Caveat = "it takes only the requests that its request rules allow"
	} else if a.Request != nil {
		v.Caveat = gitCaveat(j.policy.Git(a.Target, *a.Request))
	}
	return v
}

// gitCaveat says what the proxy has yet to judge in the body of an allowed request.
func gitCaveat(g allowlist.GitRequest) string {
	return map[allowlist.GitService]string{
		allowlist.GitPush:  fmt.Sprintf("but its refs must pass the git entry %q", g.Entry),
		allowlist.LFSBatch: "but only for downloads",
	}[g.Service]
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
