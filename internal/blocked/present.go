package blocked

import (
	"cmp"
	"slices"
	"strings"

	"sallyport/api"
	"sallyport/internal/allowlist"
	"sallyport/internal/approval"
	"sallyport/internal/inbox"
	"sallyport/internal/record"
	"sallyport/internal/text"
)

// policyReasons are refusals that an answer or a change of policy may have overtaken.
var policyReasons = []allowlist.Reason{
	allowlist.ReasonNotListed, allowlist.ReasonNoRequestRule, allowlist.ReasonDeniedByUser,
	allowlist.ReasonDenyRule, allowlist.ReasonIsolated, allowlist.ReasonHostPortClosed, allowlist.ReasonOutsideGit,
}

// present is what another try would meet.
type present struct {
	policy  *allowlist.Policy
	prompts []approval.Prompt
	answers []record.Record // the latest first
}

// Waiting describes a pending prompt, with nothing that would let the reader answer it.
func Waiting(p approval.Prompt) api.Blocked {
	why := "it is not on the allowlist"
	if p.IsReview() {
		why = p.Summary() + " needs approval"
	} else if !p.AboutHost() {
		why = "no request rule allows it"
	}
	return api.Blocked{
		Subject: inbox.PublicSubject(p.Subject), State: api.BlockedWaiting,
		Reason: "awaiting_approval", Detail: why + ", and the user has been asked",
	}
}

// describe says why r was refused, and whether it would be again.
func (now present) describe(r record.Record) api.Blocked {
	about := record.SubjectOf(r)
	about.Host, about.Method, about.Path = text.Plain(about.Host), text.Plain(about.Method), text.Plain(about.Path)
	b := api.Blocked{
		Subject: about, State: api.BlockedRefused,
		Reason: text.Plain(r.Reason), Detail: text.Plain(text.Clip(cmp.Or(r.Detail, r.Reason), 300)),
	}
	for _, p := range now.prompts {
		if _, unanswered := record.ReviewReasons(p.Review.Kind); r.Reason == unanswered && p.Target().Name() == r.Host {
			return Waiting(p)
		}
	}
	host, err := allowlist.ParseHost(r.Host)
	if err != nil || !record.Unanswered(r) && !slices.Contains(policyReasons, allowlist.Reason(r.Reason)) {
		return b
	}
	target, request := allowlist.Target{Host: host, Port: r.Port}, allowlist.Request{Method: allowlist.Method(r.Method), Path: r.Path}
	ruled := r.Kind == record.Request && now.policy.JudgesRequests(target)
	if ruled && strings.HasSuffix(r.Path, "...") { // the log has only the start of its path
		return b
	}
	action, _ := request.Action()
	for _, p := range now.prompts {
		if !p.IsReview() && p.Target() == target && (p.AboutHost() || p.Action == action) {
			return Waiting(p)
		}
	}

	// As in the gate: a denial of the host, then one of the request, then a question about either.
	d := now.policy.Decide(target)
	if r.Port == 0 {
		d = now.policy.DecideName(host)
	}
	why, _ := d.Explain(target)
	if ruled && d.Verdict != allowlist.Deny {
		if own := now.policy.DecideRequest(target, request); own.Verdict == allowlist.Deny || own.Reason != "" && d.Verdict == allowlist.Allow {
			d, b.Method, b.Path = own, text.Plain(r.Method), text.Plain(r.Path)
			if why, _ = d.Explain(target); d.Reason == allowlist.ReasonNoRequestRule || d.Reason == allowlist.ReasonAmbiguous {
				why, _ = request.Explain()
			}
		}
	}
	switch {
	case d.Verdict == allowlist.Allow:
		b.State, b.Detail = api.BlockedAllowed, "it was refused, but would get through now"
	case d.Verdict == allowlist.Deny:
		b.Reason, b.Detail = string(d.Reason), text.Plain(why)
	case record.Unanswered(r):
		return now.afterPrompt(b, r, action, text.Plain(why))
	}
	return b
}

// afterPrompt completes b for a refusal whose prompt has closed and left no grant.
func (now present) afterPrompt(b api.Blocked, r record.Record, action allowlist.Action, why string) api.Blocked {
	i := slices.IndexFunc(now.answers, func(a record.Record) bool {
		return a.Host == r.Host && a.Port == r.Port && a.Time.After(r.Time) && !record.OfReview(a) &&
			(a.Method == "" || a.Method == action.Method && a.Path == action.Path)
	})
	switch {
	case i < 0 || now.answers[i].Reason != string(approval.Once):
		b.Detail = why + ", and its prompt has closed; another try asks the user again"
	case now.answers[i].Verdict == record.Allow:
		b.State, b.Detail = api.BlockedAllowed, "it was refused, but the user has allowed one more try"
	default:
		b.Reason, b.Detail = string(allowlist.ReasonDeniedByUser), "the user denied it"
	}
	return b
}
