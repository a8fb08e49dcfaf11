package sandbox

import (
	"cmp"
	"context"
	"slices"

	"sallyport/api/commands"
	"sallyport/internal/allowlist"
	"sallyport/internal/control"
	"sallyport/internal/record"
	"sallyport/internal/store"
	"sallyport/internal/text"
)

const (
	maxBlocked        = 20
	maxBlockedRecords = 2000
)

// The states of a Blocked destination.
const (
	BlockedRefused = "refused" // a retry would be refused too
	BlockedWaiting = "waiting" // the user has been asked
	BlockedAllowed = "allowed" // the user has allowed it since
)

// Blocked is a destination that policy refused or is asking about.
type Blocked struct {
	Host   string `json:"host"` // empty for UDP and ICMP, and for refusals that were summed
	Port   uint16 `json:"port"` // 0 for a lookup
	State  string `json:"state"`
	Reason string `json:"reason"`
	Detail string `json:"detail"`
}

// Blocks is what a sandbox ran into during some time, whichever of its processes did.
type Blocks struct {
	Blocked []Blocked `json:"blocked"`
	// Incomplete means that there were too many to list, or that some could not be learned.
	Incomplete bool `json:"blocked_incomplete,omitempty"`
}

// CommandResult is a command's result, and what was blocked since its last one.
type CommandResult struct {
	commands.Result
	Blocks
}

// Network is what a sandbox's user may know of its network.
type Network struct {
	Policy  Policy    `json:"policy"`
	Waiting []Blocked `json:"waiting"` // its pending prompts
}

// Mark is a moment in one sandbox's traffic.
type Mark struct {
	record   int64
	attempts map[string]int // by prompt
}

// Mark returns the present moment.
func (f *Fleet) Mark(id, instance string) (Mark, error) {
	b, err := f.instance(id, instance)
	if err != nil {
		return Mark{}, err
	}
	return b.mark()
}

func (b *box) mark() (m Mark, err error) {
	m.record, err = b.fleet.Log.LastID()
	m.attempts = map[string]int{}
	prompts, _ := b.asking()
	for _, p := range prompts {
		m.attempts[p.ID] = p.Attempts
	}
	return m, err
}

func (b *box) asking() ([]Prompt, *allowlist.Policy) {
	b.fleet.mu.Lock()
	defer b.fleet.mu.Unlock()
	return slices.Clone(b.prompts), b.policy
}

// BlockedSince returns what was blocked after a mark, and the mark to go on from.
func (f *Fleet) BlockedSince(id, instance string, since Mark) (Blocks, Mark) {
	found := Blocks{Blocked: []Blocked{}, Incomplete: true}
	b, err := f.instance(id, instance)
	if err != nil {
		return found, since
	}
	flushed := b.flush()
	now, err := b.mark()
	if err != nil {
		return found, since
	}
	refusals, err := f.Log.Records(store.Filter{
		SandboxID: id, Verdict: record.Deny, After: since.record, Before: now.record + 1, OldestFirst: true, Limit: maxBlockedRecords,
	})
	found.Incomplete = !flushed || err != nil || len(refusals) == maxBlockedRecords

	prompts, policy := b.asking()
	for _, p := range prompts {
		if p.Waiting > 0 || p.Attempts > since.attempts[p.ID] {
			found.add(waitingFor(p))
		}
	}
	for _, r := range refusals {
		if r.Refused() {
			found.add(refusedBy(r, prompts, policy))
		} else if r.Kind == record.Gap {
			found.Incomplete = true
		}
	}
	return found, now
}

// flush reports whether the sidecar's records and prompts so far have arrived.
func (b *box) flush() bool {
	b.fleet.mu.Lock()
	sidecar := b.sidecar
	b.fleet.mu.Unlock()
	// Not the caller's context, whose end would close the session.
	ctx, cancel := context.WithTimeout(context.Background(), 3*ackTimeout)
	defer cancel()
	return sidecar != nil && sidecar.Do(ctx, control.Order{Flush: true}) == nil
}

func (s *Blocks) add(b Blocked) {
	switch {
	case slices.Contains(s.Blocked, b):
	case len(s.Blocked) < maxBlocked:
		s.Blocked = append(s.Blocked, b)
	default:
		s.Incomplete = true
	}
}

func waitingFor(p Prompt) Blocked {
	return Blocked{p.Host.String(), p.Port, BlockedWaiting, "awaiting_approval", "it is not on the allowlist, and the user has been asked"}
}

func refusedBy(r record.Record, prompts []Prompt, policy *allowlist.Policy) Blocked {
	b := Blocked{text.Plain(r.Host), r.Port, BlockedRefused, text.Plain(r.Reason), text.Plain(text.Clip(cmp.Or(r.Detail, r.Reason), 300))}
	host, err := allowlist.ParseHost(r.Host)
	if err != nil || r.Reason != "awaiting_approval" && r.Reason != "approval_timeout" {
		return b
	}
	// It was refused for want of an answer, which may have come since.
	target := allowlist.Target{Host: host, Port: r.Port}
	if i := slices.IndexFunc(prompts, func(p Prompt) bool { return p.Target() == target }); i >= 0 {
		return waitingFor(prompts[i])
	}
	switch d := policy.Decide(target); d.Verdict {
	case allowlist.Allow:
		b.State = BlockedAllowed
	case allowlist.Deny:
		b.Reason = string(d.Reason)
		b.Detail, _ = d.Explain(target)
	default:
		b.Detail = "it is not on the allowlist, and its prompt has been answered for one connection or withdrawn"
	}
	return b
}

// Network returns a sandbox's policy and pending prompts, with nothing about who
// answered and nothing to answer with.
func (f *Fleet) Network(id, instance string) (Network, error) {
	policy, err := f.Policy(id)
	b, gone := f.instance(id, instance) // afterwards, since the id may have passed to another
	if err := cmp.Or(gone, err); err != nil {
		return Network{}, err
	}
	n := Network{policy, []Blocked{}}
	for i := range policy.Grants {
		policy.Grants[i].By = ""
	}
	prompts, _ := b.asking()
	for _, p := range prompts {
		n.Waiting = append(n.Waiting, waitingFor(p))
	}
	return n, nil
}
