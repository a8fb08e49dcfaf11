package sidecar

import (
	"time"

	"sallyport/internal/control"
)

const flushTimeout = 2 * time.Second

// flush acknowledges seq once the records made so far are stored, along with the prompts.
func (s *Sidecar) flush(r *reporter, seq uint64) {
	s.tally()
	deadline := time.Now().Add(flushTimeout)
	for _, made := s.backlog.progress(); ; time.Sleep(time.Millisecond) {
		if stored, _ := s.backlog.progress(); stored >= made {
			r.sendPrompts(seq)
			return
		} else if time.Now().After(deadline) {
			r.launcher.Send(control.Report{Ack: seq, Error: "its records are not stored yet"})
			return
		}
	}
}

// progress counts the records that have been confirmed, and those that have been kept at all.
func (b *backlog) progress() (stored, made int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.records.confirmed, b.records.confirmed + len(b.records.items)
}
