package gate

import (
	"sallyport/internal/allowlist"
)

// content is what the proxy knows of the bytes that a flow carries. It is part of
// every judgement, so a change of policy cuts a flow that it would not now admit.
type content struct {
	opaque    bool               // they pass unread
	request   *allowlist.Request // set if they are one request
	once      bool               // a person allowed that request, though the policy would ask
	condition Condition
	flag      string
}

// Inspected returns the name that the flow's target or label has, and whether the
// policy inspects it.
func (f *Flow) Inspected() (allowlist.Target, bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.inspectedLocked(f.gate.Policy())
}

func (f *Flow) inspectedLocked(policy *allowlist.Policy) (allowlist.Target, bool) {
	if f.label.IsZero() || policy.Inspects(f.Target) {
		return f.Target, policy.Inspects(f.Target)
	}
	t := allowlist.Target{Host: f.label, Port: f.Target.Port}
	return t, policy.Inspects(t)
}

// Opaque declares that the flow's bytes will pass unread. An inspected host allows
// no such flow, now or after a change of policy. Its error is a *Refusal.
func (f *Flow) Opaque() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.content.opaque = true
	if f.admitted {
		return f.checkLocked()
	}
	return nil
}

// Readable takes back Opaque, for a flow of which nothing has passed yet.
func (f *Flow) Readable() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.content.opaque = false
}

// Carries declares, before Admit, that the flow is the request r, which must not change.
func (f *Flow) Carries(r *allowlist.Request) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.content.request = r
}

// A Condition is something beside the policy that a flow depends on.
type Condition interface {
	// Holds must not block, or call the flow.
	Holds() bool
}

// While makes c part of every check of the flow from now on.
func (f *Flow) While(c Condition) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.content.condition = c
}

// Flag adds a warning to the flow's record, whatever its verdict.
func (f *Flow) Flag(warning string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.content.flag = warning
}

// MayConnect reports whether the policy allows the flow's connection, whatever it carries.
func (f *Flow) MayConnect() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.judgeAsLocked(new(content)).Verdict == allowlist.Allow
}

func (f *Flow) judgeContentLocked(policy *allowlist.Policy, c *content) allowlist.Decision {
	if c.opaque {
		if _, inspected := f.inspectedLocked(policy); inspected {
			return allowlist.Decision{Verdict: allowlist.Deny, Reason: allowlist.ReasonUninspectable}
		}
	}
	if c.condition != nil && !c.condition.Holds() {
		return allowlist.Decision{Verdict: allowlist.Deny, Reason: errRevoked.Reason}
	}
	if c.request == nil {
		return allowlist.Decision{Verdict: allowlist.Allow}
	}
	d := policy.DecideRequest(f.Target, *c.request)
	if d.Verdict == allowlist.Ask && c.once {
		return allowlist.Decision{Verdict: allowlist.Allow, Reason: ReasonOnce}
	}
	return d
}

// allowRequestOnce holds for this flow alone, unlike an answer about its host.
func (f *Flow) allowRequestOnce() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.content.once = true
}

// denied explains a decision about this flow. It needs no lock, since the request
// is set before the flow is first judged.
func (f *Flow) denied(d allowlist.Decision) *Refusal {
	r := denied(f.Target, d)
	if d.Reason == allowlist.ReasonNoRequestRule || d.Reason == allowlist.ReasonAmbiguous {
		r.Why, r.Remedy = f.content.request.Explain()
	}
	return r
}

// Uninspectable refuses what is neither TLS nor HTTP/1 on an inspected host.
func Uninspectable(t allowlist.Target) *Refusal {
	return denied(t, allowlist.Decision{Reason: allowlist.ReasonUninspectable})
}

// Unreadable describes a reply that may not be passed on as it is.
func Unreadable(why string) *Refusal { return trouble("unreadable_reply", "http_protocol_error", why) }

// Distrusted describes a client that broke off the proxy's own TLS handshake.
func Distrusted(err error) *Refusal {
	return trouble("client_tls_error", "tls_protocol_error",
		"the program's TLS handshake failed, as it does if the program does not trust the sandbox's certificate authority: "+err.Error())
}
