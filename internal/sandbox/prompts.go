package sandbox

import (
	"slices"

	"sallyport/api"
	"sallyport/internal/approval"
	"sallyport/internal/control"
	"sallyport/internal/record"
	"sallyport/internal/store"
)

// Prompts returns the pending prompts, oldest first. While the sandbox is reconnecting they
// are not complete: its sidecar may still hold others.
func (s *Sandbox) Prompts() (prompts []approval.Prompt, complete bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.status.Prompts, s.state != running || s.session.hasPolicy()
}

// AnswerReview tells the sidecar of a person's answer to a review. reason goes with a no.
func (s *Sandbox) AnswerReview(review approval.Review, allow bool, reason string) error {
	return s.orderIfConnected(control.Order{Once: &control.Once{Review: review, Allow: allow, Reason: reason}})
}

// withoutLogged drops the records of prompts that an earlier session has logged already.
func (s *Sandbox) withoutLogged(asked []record.Record) []record.Record {
	if len(asked) == 0 {
		return nil
	}
	filter := store.Filter{SandboxID: s.ID(), Kinds: []record.Kind{record.Prompt}, After: s.Stored().LogStart, Limit: api.MaxRecords}
	logged, _ := s.fleet.Log.Records(filter) // without them, a prompt is logged twice
	return slices.DeleteFunc(asked, func(r record.Record) bool {
		return slices.ContainsFunc(logged, func(old record.Record) bool { return old.Detail == r.Detail })
	})
}
