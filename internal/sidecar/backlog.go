package sidecar

import (
	"slices"
	"sync"
	"time"

	"sallyport/internal/allowlist"
	"sallyport/internal/control"
	"sallyport/internal/record"
)

// maxBacklog bounds each of the backlog's lists.
const maxBacklog = 20_000

// backlog keeps what the launcher is to store until it has. When it is full it
// keeps the oldest records, and counts the rest in one of kind Gap.
type backlog struct {
	ready chan struct{} // has a value when next may have something

	mu      sync.Mutex
	records queue[record.Record]
	names   queue[allowlist.Binding]
	usage   queue[record.Usage]
	gap     record.Record
	sent    bool // a batch is not yet confirmed
}

type queue[T any] struct {
	items     []T
	sent      int // how many of the first items are in the last batch
	confirmed int // how many have left it
}

func (q *queue[T]) add(items ...T) bool {
	room := len(q.items) < maxBacklog
	if room {
		q.items = append(q.items, items...)
	}
	return room
}

func (q *queue[T]) batch() []T {
	q.sent = min(len(q.items), control.MaxBatch)
	return slices.Clone(q.items[:q.sent])
}

func (q *queue[T]) confirm() {
	q.confirmed += q.sent
	q.items, q.sent = q.items[q.sent:], 0
	if len(q.items) == 0 {
		q.items = nil // lets go of the array
	}
}

func newBacklog() *backlog { return &backlog{ready: make(chan struct{}, 1)} }

func (b *backlog) addRecord(r record.Record) {
	b.change(func() {
		if b.records.add(r) {
			return
		}
		b.gap.Count++
		if b.gap.Count == 1 {
			b.gap = record.Record{
				Time: time.Now(), Kind: record.Gap, Verdict: record.Deny, Reason: "backlog_full", Count: 1,
				Detail: "records were dropped because they could not be stored in time",
			}
		}
	})
}

func (b *backlog) addName(n allowlist.Binding) { b.change(func() { b.names.add(n) }) }

func (b *backlog) addUsage(u []record.Usage) { b.change(func() { b.usage.add(u...) }) }

// next returns a batch to send, or nil if there is nothing or the last is unconfirmed.
func (b *backlog) next() *control.Batch {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.sent || b.emptyLocked() {
		return nil
	}
	b.sent = true
	return &control.Batch{Records: b.records.batch(), Names: b.names.batch(), Usage: b.usage.batch()}
}

// confirm forgets the batch that next returned.
func (b *backlog) confirm() {
	b.change(func() {
		b.sent = false
		b.records.confirm()
		b.names.confirm()
		b.usage.confirm()
		if b.gap.Count > 0 && b.records.add(b.gap) {
			b.gap = record.Record{}
		}
	})
}

// resend makes an unconfirmed batch available again.
func (b *backlog) resend() { b.change(func() { b.sent = false }) }

// storedSoFar returns a test of whether all the records that are kept now have been confirmed.
func (b *backlog) storedSoFar() func() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	made := b.records.confirmed + len(b.records.items)
	return func() bool {
		b.mu.Lock()
		defer b.mu.Unlock()
		return b.records.confirmed >= made
	}
}

func (b *backlog) empty() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.emptyLocked()
}

func (b *backlog) emptyLocked() bool {
	return len(b.records.items)+len(b.names.items)+len(b.usage.items) == 0
}

func (b *backlog) change(edit func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	edit()
	if !b.emptyLocked() {
		select {
		case b.ready <- struct{}{}:
		default:
		}
	}
}
