// Package blocked tells the user of a sandbox which destinations its policy refused or is
// asking about, so that a command's result can say why the command failed.
package blocked

import (
	"cmp"
	"slices"

	"sallyport/api"
	"sallyport/internal/allowlist"
	"sallyport/internal/approval"
	"sallyport/internal/record"
	"sallyport/internal/sandbox"
	"sallyport/internal/store"
	"sallyport/internal/text"
)

const (
	maxListed  = 20
	maxRecords = 2000 // read for one list
)

// Mark is a moment in one sandbox's traffic.
type Mark struct {
	record   int64
	attempts map[string]int // by prompt
}

// Now returns the present moment.
func Now(log *store.Log, s *sandbox.Sandbox) (m Mark, err error) {
	m.record, err = log.LastID()
	m.attempts = map[string]int{}
	for _, p := range s.Status().Prompts {
		m.attempts[p.ID] = p.Attempts
	}
	return m, err
}

// Since returns what was blocked after a mark, whichever of the sandbox's processes ran
// into it, and the mark to go on from.
func Since(log *store.Log, s *sandbox.Sandbox, since Mark) (api.BlockedList, Mark) {
	found := api.BlockedList{Blocked: []api.Blocked{}, Incomplete: true}
	flushed := s.Flush()
	now, err := Now(log, s)
	if err != nil || s.Context().Err() != nil { // once it is removed, the id's records may be another's
		return found, since
	}
	refusals, err := log.Records(store.Filter{
		SandboxID: s.ID(), Verdict: record.Deny, After: since.record, Before: now.record + 1, OldestFirst: true, Limit: maxRecords,
	})
	found.Incomplete = !flushed || err != nil || len(refusals) == maxRecords
	status := s.Status()
	for _, p := range status.Prompts {
		if p.Waiting > 0 || p.Attempts > since.attempts[p.ID] {
			add(&found, Waiting(p))
		}
	}
	for _, r := range refusals {
		if r.Refused() {
			add(&found, refused(r, status))
		} else if r.Kind == record.Gap {
			found.Incomplete = true
		}
	}
	return found, now
}

func add(list *api.BlockedList, b api.Blocked) {
	switch {
	case slices.Contains(list.Blocked, b):
	case len(list.Blocked) < maxListed:
		list.Blocked = append(list.Blocked, b)
	default:
		list.Incomplete = true
	}
}

// Waiting describes a pending prompt, with nothing that would let the reader answer it.
func Waiting(p approval.Prompt) api.Blocked {
	return api.Blocked{
		Subject: api.Subject{Host: p.Host.String(), Port: p.Port}, State: api.BlockedWaiting,
		Reason: "awaiting_approval", Detail: "it is not on the allowlist, and the user has been asked",
	}
}

func refused(r record.Record, now sandbox.Status) api.Blocked {
	b := api.Blocked{
		Subject: api.Subject{Host: text.Plain(r.Host), Port: r.Port}, State: api.BlockedRefused,
		Reason: text.Plain(r.Reason), Detail: text.Plain(text.Clip(cmp.Or(r.Detail, r.Reason), 300)),
	}
	host, err := allowlist.ParseHost(r.Host)
	if err != nil || r.Reason != "awaiting_approval" && r.Reason != "approval_timeout" {
		return b
	}
	// It was refused for want of an answer, which may have come since.
	target := allowlist.Target{Host: host, Port: r.Port}
	if i := slices.IndexFunc(now.Prompts, func(p approval.Prompt) bool { return p.Target() == target }); i >= 0 {
		return Waiting(now.Prompts[i])
	}
	switch d := now.Policy.Decide(target); d.Verdict {
	case allowlist.Allow:
		b.State = api.BlockedAllowed
	case allowlist.Deny:
		b.Reason = string(d.Reason)
		b.Detail, _ = d.Explain(target)
	default:
		b.Detail = "it is not on the allowlist, and its prompt has been answered for one connection or withdrawn"
	}
	return b
}
