package gate

import (
	"context"
	"errors"
	"net/netip"
	"strings"
	"sync"
	"time"

	"sallyport/internal/allowlist"
	"sallyport/internal/approval"
	"sallyport/internal/record"
	"sallyport/internal/splice"
)

// Flow is one connection or one HTTP request, from its name to its record. It
// ends with exactly one call of End or Drop.
type Flow struct {
	Target allowlist.Target
	Bytes  splice.Counters

	gate   *Gate
	ctx    context.Context
	cancel context.CancelCauseFunc

	metered record.Usage // guarded by the gate's meter

	mu       sync.Mutex
	rec      record.Record
	label    allowlist.Host // what an address literal is known as
	addr     netip.AddrPort // the checked address, once there is one
	once     bool           // a person allowed it, though the policy would ask
	admitted bool
	// unchecked is set if open mode excused the flow from holding its name.
	unchecked bool
	content   content
}

// Begin starts a flow of a traffic kind. Nothing is allowed before Admit.
func (g *Gate) Begin(kind record.Kind, t allowlist.Target) *Flow {
	f := &Flow{Target: t, gate: g, rec: record.Record{Time: time.Now(), Kind: kind, Port: t.Port}}
	f.ctx, f.cancel = context.WithCancelCause(context.Background())
	g.mu.Lock()
	defer g.mu.Unlock()
	g.flows[f] = struct{}{}
	return f
}

// Context ends when the policy no longer allows the flow, or the flow ends.
// Whoever moves the flow's bytes must then stop.
func (f *Flow) Context() context.Context { return f.ctx }

// Abandon ends the flow's context because the client has gone.
func (f *Flow) Abandon() { f.cancel(ErrClientGone) }

// Note edits what the flow's record will say about its protocol.
func (f *Flow) Note(edit func(*record.Record)) {
	f.mu.Lock()
	defer f.mu.Unlock()
	edit(&f.rec)
}

// NameMustHold reports whether SNI and Host must equal the target's name. They
// need not for an address that the user listed, nor in open mode unless the host
// is inspected; a flow that open mode excuses ends with that mode.
func (f *Flow) NameMustHold() bool {
	if f.Target.Host.IsZero() {
		return false
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	policy := f.gate.Policy()
	f.unchecked = policy.Mode() == allowlist.Open && !policy.Inspects(f.Target)
	return !f.unchecked
}

// Label notes the name that the client gives a target whose name need not hold.
// Deny rules apply to it, so the flow may be refused.
func (f *Flow) Label(h allowlist.Host) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.label = h
	if f.admitted {
		return f.checkLocked()
	}
	return nil
}

// Peek returns the verdict that Admit would start from.
func (f *Flow) Peek() allowlist.Verdict {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.judgeLocked().Verdict
}

// AllowedOnce reports whether a person allowed this flow with the scope "once".
func (f *Flow) AllowedOnce() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.once
}

// InheritOnce extends such an answer to a later request on the same connection.
func (f *Flow) InheritOnce() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.once = true
}

// Admit applies the policy and, if it asks, waits for a person. gone reports,
// without blocking, whether the client has given up. Its error is a *Refusal.
func (f *Flow) Admit(gone func() bool) error {
	for {
		f.mu.Lock()
		d, protocol := f.judgeLocked(), f.rec.Protocol
		if f.admitted = d.Verdict == allowlist.Allow; f.admitted {
			f.rec.Reason, f.rec.Rule = string(d.Reason), d.Rule
		}
		f.mu.Unlock()

		switch {
		case d.Verdict == allowlist.Allow:
			return nil
		case d.Verdict != allowlist.Ask || f.gate.Board == nil:
			return f.denied(d)
		}
		q := approval.About(f.Target)
		if d.Reason == allowlist.ReasonNoRequestRule {
			q.Action, _ = f.content.request.Action() // or it would not be asked about
		}
		switch outcome := f.gate.Board.Await(f.ctx, q, protocol, gone); {
		case outcome == approval.Decided:
		case outcome != approval.AllowedOnce:
			return unanswered(q, outcome)
		case q.Action.AboutHost():
			f.InheritOnce()
		default:
			f.allowRequestOnce()
		}
	}
}

// Unasked returns what to record for a flow whose client left, or never said
// what it wanted, before Admit: its denial if it has one, and otherwise cause.
func (f *Flow) Unasked(cause error) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	d := f.judgeLocked()
	if d.Verdict != allowlist.Allow {
		return f.denied(d)
	}
	f.admitted, f.rec.Reason, f.rec.Rule = true, string(d.Reason), d.Rule
	return cause
}

// Use ties the flow to a connection that is already open to addr, and checks
// that the policy still allows that. addr is zero where a proxy did the dialling.
func (f *Flow) Use(addr netip.AddrPort) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.addr = addr
	return f.checkLocked()
}

// judgeLocked loads the policy under the flow's lock. SetPolicy stores before it
// takes that lock, so a flow sees either the new policy or its review.
func (f *Flow) judgeLocked() allowlist.Decision { return f.judgeAsLocked(&f.content) }

func (f *Flow) judgeAsLocked(carried *content) allowlist.Decision {
	policy := f.gate.Policy()
	d := policy.Decide(f.Target)
	if d.Verdict == allowlist.Ask && f.once {
		d = allowlist.Decision{Verdict: allowlist.Allow, Reason: ReasonOnce}
	}
	if d.Verdict == allowlist.Deny {
		return d
	}
	// Before any prompt for the host, whose answer could not change this.
	c := f.judgeContentLocked(policy, carried)
	if c.Verdict == allowlist.Deny {
		return c
	}
	if d.Verdict != allowlist.Allow {
		return d
	}
	if f.unchecked && policy.Mode() != allowlist.Open {
		return allowlist.Decision{Verdict: allowlist.Deny, Reason: errRevoked.Reason}
	}
	if !f.label.IsZero() {
		l := policy.Decide(allowlist.Target{Host: f.label, Port: f.Target.Port})
		if l.Reason == allowlist.ReasonDenyRule || l.Reason == allowlist.ReasonDeniedByUser {
			return l
		}
	}
	if f.addr.IsValid() {
		if a := policy.DecideAddr(f.addr); a.Verdict != allowlist.Allow {
			return a
		}
	}
	if c.Reason != "" { // the request needs a person's answer, or has one
		return c
	}
	return d
}

func (f *Flow) checkLocked() error {
	d := f.judgeLocked()
	if d.Verdict == allowlist.Allow {
		return nil
	}
	t := f.Target
	if d.Reason == allowlist.ReasonNotPublic && f.addr.IsValid() {
		return deniedAddress(t, f.addr.Addr())
	}
	return f.denied(d)
}

func (f *Flow) review() {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.admitted && f.checkLocked() != nil {
		f.cancel(errRevoked)
	}
}

// describe returns the record as it would stand if the flow ended well now.
func (f *Flow) describe() record.Record {
	f.mu.Lock()
	defer f.mu.Unlock()
	r := f.rec
	r.Host, r.Verdict = f.Target.Name(), record.Deny
	if f.Target.Host.IsZero() && !f.label.IsZero() {
		r.Host, r.Address = f.label.String(), f.Target.Addr.String()
	}
	if f.addr.IsValid() {
		r.Address = f.addr.Addr().String()
	}
	if f.admitted {
		r.Verdict = record.Allow
	}
	r.BytesUp, r.BytesDown = f.Bytes.Up.Load(), f.Bytes.Down.Load()
	r.DurationMS = time.Since(r.Time).Milliseconds()
	return r
}

// End writes the flow's record. err is nil if it ended well.
func (f *Flow) End(err error) {
	r := f.describe()
	if err != nil {
		refusal := f.Explain(err)
		if r.Detail = refusal.Why; refusal.Denied() || r.Verdict == record.Deny {
			r.Verdict, r.Reason, r.Rule = record.Deny, string(refusal.Reason), refusal.Rule
		} else {
			r.Error = string(refusal.Reason)
		}
		if refusal.Addr.IsValid() {
			r.Address = refusal.Addr.String()
		}
	}
	f.mu.Lock()
	if flag := f.content.flag; flag != "" {
		r.Flagged, r.Detail = true, strings.TrimSuffix(flag+"; "+r.Detail, "; ")
	}
	f.mu.Unlock()
	f.gate.meter.read(f, r)
	f.gate.log.add(r)
	f.Drop()
}

// Explain turns any error of this flow into what the client and the log are told.
func (f *Flow) Explain(err error) *Refusal {
	refusal, ok := errors.AsType[*Refusal](err)
	if ok && refusal.Denied() {
		return refusal
	}
	if cause, cut := errors.AsType[*Refusal](context.Cause(f.ctx)); cut {
		refusal = cause
	} else if !ok {
		refusal = errBroken
	}
	named := *refusal
	named.Target = f.Target
	return &named
}

// Drop ends the flow without a record, when other flows take over its connection.
func (f *Flow) Drop() {
	f.cancel(nil)
	f.gate.mu.Lock()
	defer f.gate.mu.Unlock()
	delete(f.gate.flows, f)
}
