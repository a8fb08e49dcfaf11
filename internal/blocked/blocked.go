// Package blocked tells the user of a sandbox which destinations its policy refused or is
// asking about, so that a command's result can say why the command failed.
package blocked

import (
	"errors"
	"slices"
	"time"

	"sallyport/api"
	"sallyport/internal/approval"
	"sallyport/internal/record"
	"sallyport/internal/sandbox"
	"sallyport/internal/store"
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

// Number is the part of m that Recall needs.
func (m Mark) Number() int64 { return m.record }

// Recall returns the mark that had that Number, but as if no prompt had been open then. The number
// may come from the sandbox, so it cannot reach back to an earlier sandbox of the same id.
func Recall(s *sandbox.Sandbox, number int64) Mark {
	return Mark{record: max(number, s.Stored().LogStart)}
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
	filter := store.Filter{SandboxID: s.ID(), After: since.record, Before: now.record + 1, Limit: maxRecords}
	ofRefusals, ofAnswers := filter, filter
	ofRefusals.Verdict, ofRefusals.OldestFirst, ofAnswers.Kinds = record.Deny, true, []record.Kind{record.Answer}
	refusals, refusalsErr := log.Records(ofRefusals)
	answers, answersErr := log.Records(ofAnswers)
	gaps, gapsErr := log.Gaps(store.Filter{SandboxID: s.ID(), After: since.record})
	found.Incomplete = !flushed || errors.Join(refusalsErr, answersErr, gapsErr) != nil || len(gaps) > 0 || len(refusals) == maxRecords

	status := s.Status()
	for _, p := range status.Prompts {
		if p.Waiting > 0 || p.Attempts > since.attempts[p.ID] {
			add(&found, Waiting(p))
		}
	}
	policy, _ := approval.Apply(status.Policy, s.Grants(), time.Now()) // a grant may have expired since it was sent
	for _, r := range refusals {
		if r.Refused() && !record.IsQuiet(r) {
			add(&found, present{policy, status.Prompts, answers}.describe(r))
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
