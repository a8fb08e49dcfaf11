package store

import (
	"hash/maphash"

	"sallyport/internal/wait"
)

// written tells readers of new records. Sandboxes share its signals by the hash of their ids, so
// that a record wakes few readers of other sandboxes, and nothing is kept for an id.
type written struct {
	any  wait.Broadcast
	byID [4096]wait.Broadcast
}

var idSeed = maphash.MakeSeed()

func (w *written) of(sandboxID string) *wait.Broadcast {
	if sandboxID == "" {
		return &w.any
	}
	return &w.byID[maphash.String(idSeed, sandboxID)%uint64(len(w.byID))]
}

func (w *written) notify(sandboxIDs map[string]bool) {
	for id := range sandboxIDs {
		w.of(id).Notify()
	}
	if len(sandboxIDs) > 0 {
		w.any.Notify()
	}
}

// Written returns a channel that is closed by the next record of that sandbox or, with no id, of any.
// It may be closed by another's too.
func (l *Log) Written(sandboxID string) <-chan struct{} { return l.written.of(sandboxID).Next() }
