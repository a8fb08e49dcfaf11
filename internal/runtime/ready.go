package runtime

import (
	"crypto/rand"
	"strings"
)

// Reserver is a Runtime that makes parts of a sandbox before anyone asks for one. Those
// parts have their names from the start, and the sandbox must take them.
type Reserver interface {
	// Reserve returns the id and the instance of parts that suit p, or else p's own, and
	// does not wait. The caller follows it with Create or Remove of that instance. If it gives
	// Create another id, the sandbox may still have this one as its host name.
	Reserve(p Plan) (id, instance string)
}

// Reserve calls r's Reserve, if it has one.
func Reserve(r Runtime, p Plan) (id, instance string) {
	if reserver, ok := r.(Reserver); ok {
		return reserver.Reserve(p)
	}
	return p.ID, p.Instance
}

// NewID makes up a Plan.ID.
func NewID() string { return strings.ToLower(rand.Text()[:8]) }

// NewInstance makes up a Plan.Instance.
func NewInstance() string { return strings.ToLower(rand.Text()[:20]) }
