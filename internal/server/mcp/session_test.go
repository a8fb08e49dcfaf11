package mcp

import (
	"crypto/rand"
	"testing"
	"time"

	"sallyport/internal/mcptools"
)

func TestIdleSessionsWithASandboxAreKeptUpToABound(t *testing.T) {
	h := NewHandler(nil, time.Hour)
	addIdle := func(name string) error {
		// Without newSession's server, of which so many would take many seconds under the race detector.
		s := &session{Session: mcptools.NewSession(t.Context(), name, nil), id: rand.Text(), name: name, seen: activity{begun: 1}}
		if name != "" { // it will be closed
			s = newSession(nil, name, new(mcptools.Calls))
		}
		err := h.add(s)
		s.sandbox.Store(new(Sandbox))
		s.end(false)
		return err
	}
	if err := addIdle("named"); err != nil {
		t.Fatal(err)
	}
	for i := range maxKept { // the last takes the named one's place
		if err := addIdle(""); err != nil {
			t.Fatalf("session %d: %v", i, err)
		}
	}
	if err := addIdle(""); err == nil || len(h.sessions) != maxKept {
		t.Errorf("one more got %v, and there are %d", err, len(h.sessions))
	}
}
