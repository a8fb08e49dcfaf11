package server

import (
	"context"
	"sync"
)

// turns lets one request at a time create a sandbox with a given id, so that a
// repeated request does not get it before it has been filled.
type turns struct{ taken sync.Map }

// take waits for the turn. An empty id needs none.
func (t *turns) take(ctx context.Context, id string) (end func(), err error) {
	if id == "" {
		return func() {}, nil
	}
	for mine := make(chan struct{}); ; {
		other, busy := t.taken.LoadOrStore(id, mine)
		if !busy {
			return func() {
				t.taken.Delete(id)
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
