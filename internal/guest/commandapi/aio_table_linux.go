package commandapi

import (
	"crypto/rand"
	"maps"
	"net/http"
	"strings"
	"sync"
	"time"
)

const maxID = 256

type session interface {
	comparable
	usage() *stamps
	// busy sessions are never evicted.
	busy() bool
	// end is for a session that has left its sessionTable, at a client's wish or to make room.
	end(evicted bool)
}

// stamps is what the sessionTable knows of a session's use.
type stamps struct {
	id      string
	created time.Time

	mu    sync.Mutex
	used  time.Time
	calls int // in progress
}

func (s *stamps) usage() *stamps { return s }

func (s *stamps) count(calls int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.used = time.Now()
	s.calls += calls
}

// leave ends the call that began with a sessionTable's find or open.
func (s *stamps) leave() { s.count(-1) }

func (s *stamps) lastUse() (at time.Time, inUse bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.used.UTC(), s.calls > 0
}

// sessionTable holds the sessions of one kind. The caller of find or open must leave the
// session, which is safe from eviction until then.
type sessionTable[S session] struct {
	mu       sync.Mutex
	sessions map[string]S
}

func (t *sessionTable[S]) find(id string) (S, bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	s, ok := t.sessions[id]
	if ok {
		s.usage().count(+1)
	}
	return s, ok
}

// open returns the session with id, which is fresh if there is none. An empty id is made up.
func (t *sessionTable[S]) open(id string, capacity int, fresh S) (S, error) {
	var none S
	if len(id) > maxID {
		return none, failf(http.StatusBadRequest, "a session's id is at most %d bytes", maxID)
	}
	if id == "" {
		id = newID()
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	s, ok := t.sessions[id]
	if !ok {
		if len(t.sessions) >= capacity && !t.evictLocked() {
			return none, failf(http.StatusTooManyRequests, "all %d sessions are running commands; close one, or wait for one to finish", len(t.sessions))
		}
		if t.sessions == nil {
			t.sessions = map[string]S{}
		}
		s, t.sessions[id] = fresh, fresh
		s.usage().id, s.usage().created = id, time.Now().UTC()
	}
	s.usage().count(+1)
	return s, nil
}

// evictLocked ends the idle session that was used longest ago.
func (t *sessionTable[S]) evictLocked() bool {
	var oldest, none S
	var since time.Time
	for _, s := range t.sessions {
		if at, inUse := s.usage().lastUse(); !inUse && !s.busy() && (oldest == none || at.Before(since)) {
			oldest, since = s, at
		}
	}
	if oldest == none {
		return false
	}
	delete(t.sessions, oldest.usage().id)
	oldest.end(true)
	return true
}

func (t *sessionTable[S]) remove(id string) bool {
	t.mu.Lock()
	s, ok := t.sessions[id]
	delete(t.sessions, id)
	t.mu.Unlock()
	if ok {
		s.end(false)
	}
	return ok
}

func (t *sessionTable[S]) removeAll() {
	for id := range t.all() {
		t.remove(id)
	}
}

func (t *sessionTable[S]) all() map[string]S {
	t.mu.Lock()
	defer t.mu.Unlock()
	return maps.Clone(t.sessions)
}

func newID() string { return strings.ToLower(rand.Text()) }
