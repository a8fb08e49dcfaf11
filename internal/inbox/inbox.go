// Package inbox takes a person's decisions: answers to prompts, grants and revocations.
// Each is stored first, and then put in force in the sandboxes that it concerns.
package inbox

import (
	"sync"
	"time"

	"sallyport/api"
	"sallyport/internal/sandbox"
	"sallyport/internal/store"
	"sallyport/internal/wait"
)

// Inbox serves the sandboxes of one fleet. Its locks are taken in the order in which they
// are declared, and neither is held while a sidecar is contacted.
type Inbox struct {
	fleet   *sandbox.Fleet
	started time.Time

	// mu is held from checking an answer to noting it, so that the first answer wins.
	mu       sync.Mutex
	answers  map[string]api.ClosedPrompt // by prompt id
	answered []string                    // those ids, oldest first
	recent   []api.ClosedPrompt          // newest first; nil until it has been read from the log
	noted    wait.Broadcast

	// grantMu is held from reading the grants to storing a change of them.
	grantMu  sync.Mutex
	removing map[string]store.Grant // by id: deleted, but a sidecar may still have them
}

// New returns the fleet's inbox, which works until the fleet closes.
func New(fleet *sandbox.Fleet) *Inbox {
	in := &Inbox{fleet: fleet, started: time.Now(), removing: map[string]store.Grant{}, answers: map[string]api.ClosedPrompt{}}
	fleet.Go(in.expireGrants)
	return in
}
