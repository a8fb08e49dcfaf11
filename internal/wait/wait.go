// Package wait has the ways in which the launcher's goroutines wait: for a time, for a
// change, or for a key that another one holds.
package wait

import (
	"context"
	"sync"
	"time"
)

// The pauses between two tries start at FirstPause and double up to MaxPause.
const (
	FirstPause = 50 * time.Millisecond
	MaxPause   = 10 * time.Second
)

// Sleep reports whether d passed before ctx ended.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

var processStart = time.Now()

// UntilTick returns how long it is to the next multiple of period since the process began. Loops
// that sleep for that long wake an idle process together, and waking is most of what they cost.
func UntilTick(period time.Duration) time.Duration {
	return period - time.Since(processStart).Abs()%period
}

// Retry calls done after ever longer pauses, until it returns true or ctx ends.
func Retry(ctx context.Context, done func() bool) {
	for pause := FirstPause; Sleep(ctx, pause) && !done(); {
		pause = min(2*pause, MaxPause)
	}
}

// IsClosed reports whether c is closed. Nothing may be sent on c.
func IsClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// Broadcast tells any number of goroutines that something has changed. Its zero value is ready.
type Broadcast struct {
	mu   sync.Mutex
	next chan struct{}
}

// Next returns a channel that the next Notify closes. Call it before reading what may change.
func (b *Broadcast) Next() <-chan struct{} {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.next == nil {
		b.next = make(chan struct{})
	}
	return b.next
}

// Notify wakes everyone who waits.
func (b *Broadcast) Notify() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.next != nil {
		close(b.next)
		b.next = nil
	}
}

// KeyedMutex is a mutex for each key. Its zero value is ready.
type KeyedMutex struct{ held sync.Map }

// Lock waits until nobody else holds key, or ctx ends.
func (m *KeyedMutex) Lock(ctx context.Context, key string) (unlock func(), err error) {
	mine := make(chan struct{})
	for {
		other, busy := m.held.LoadOrStore(key, mine)
		if !busy {
			return func() {
				m.held.Delete(key)
				close(mine)
			}, nil
		}
		select {
		case <-other.(chan struct{}):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}
