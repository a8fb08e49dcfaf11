package store

import (
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"sync"
	"sync/atomic"

	"sallyport/internal/approval"
	"sallyport/internal/wait"
)

var stateMigrations = []string{`
	CREATE TABLE sandboxes (instance TEXT PRIMARY KEY, id TEXT NOT NULL UNIQUE, document BLOB NOT NULL) STRICT;
	CREATE TABLE grants (
		id       TEXT PRIMARY KEY,
		instance TEXT REFERENCES sandboxes ON DELETE CASCADE, -- null for the scope "always"
		document BLOB NOT NULL
	) STRICT`,
}

const damageAdvice = "running sandboxes keep their policy. Restore the file from a backup, " +
	"or move it away to start afresh, which leaves this home's sandboxes as orphans"

// State holds sandboxes and grants.
type State struct {
	path string
	db   *sql.DB

	writeMu sync.Mutex              // keeps the database and grants in the same order
	grants  atomic.Pointer[[]Grant] // the table, in memory; replaced and never edited
	changed wait.Broadcast
}

// Grant is a stored grant.
type Grant struct {
	approval.Grant
	Instance string // empty for the scope Always
}

// Change is applied whole or not at all.
type Change struct {
	// Put replaces any other instance with the same id: one that was removed while
	// the disk was too full to say so.
	Put          *Sandbox
	AddGrants    []Grant
	RemoveGrants []string
}

// OpenState opens or creates the database at path, and refuses a damaged one: a
// lost row could be a lost revocation.
func OpenState(path string) (*State, error) {
	db, err := open(path, stateMigrations, "synchronous(FULL)", "secure_delete(ON)")
	s := &State{path: path, db: db}
	if err == nil {
		var verdict string
		if err = db.QueryRow("PRAGMA quick_check").Scan(&verdict); err == nil && verdict != "ok" {
			err = ErrDamaged
		}
		if err == nil {
			err = s.loadGrants()
		}
		if err = explain(path, err); err != nil {
			_ = db.Close()
		}
	}
	if errors.Is(err, ErrDamaged) {
		return nil, fmt.Errorf("%w; %s", err, damageAdvice)
	} else if err != nil {
		return nil, err
	}
	return s, nil
}

// Sandboxes returns the stored sandboxes, in the order in which they were first stored.
func (s *State) Sandboxes() ([]Sandbox, error) {
	sandboxes, err := collect(s.db, func(rows *sql.Rows, into *Sandbox) error {
		var id string
		var document []byte
		if err := rows.Scan(&id, &document); err != nil {
			return err
		}
		if err := json.Unmarshal(document, into); err != nil {
			return fmt.Errorf("the stored sandbox %.70q is damaged (%w); %s", id, err, damageAdvice)
		}
		return nil
	}, "SELECT id, document FROM sandboxes ORDER BY rowid")
	return sandboxes, explain(s.path, err)
}

// Endpoints returns where the sandboxes of the database at path run. It changes nothing,
// so any process may call it. A database that cannot be read has none.
func Endpoints(path string) []string {
	db, err := sql.Open("sqlite", (&url.URL{Scheme: "file", Path: path, RawQuery: "mode=ro&_pragma=busy_timeout(10000)"}).String())
	if err != nil {
		return nil
	}
	defer db.Close()
	sandboxes, _ := (&State{path: path, db: db}).Sandboxes()
	endpoints := make([]string, len(sandboxes))
	for i, s := range sandboxes {
		endpoints[i] = s.Endpoint
	}
	return endpoints
}

func (s *State) loadGrants() error {
	grants, err := collect(s.db, func(rows *sql.Rows, g *Grant) error {
		var document []byte
		if err := rows.Scan(&g.Instance, &document); err != nil {
			return err
		}
		return json.Unmarshal(document, (*storedGrant)(&g.Grant))
	}, "SELECT coalesce(instance, ''), document FROM grants ORDER BY rowid")
	s.grants.Store(&grants)
	return err
}

// Grants returns the stored grants, expired ones too, oldest first. It never waits for
// the disk. The caller must not edit the result.
func (s *State) Grants() []Grant { return *s.grants.Load() }

// GrantsChanged returns a channel that the next change of the grants closes.
func (s *State) GrantsChanged() <-chan struct{} { return s.changed.Next() }

// Apply returns once c is on disk.
func (s *State) Apply(c Change) error {
	s.writeMu.Lock()
	defer s.writeMu.Unlock()
	if err := transact(s.db, c.write); err != nil {
		return explain(s.path, err)
	}
	s.editGrants(func(g Grant) bool { return slices.Contains(c.RemoveGrants, g.ID) }, c.AddGrants)
	return nil
}

func (c Change) write(tx *sql.Tx) (err error) {
	exec := func(query string, args ...any) {
		if err == nil {
			_, err = tx.Exec(query, args...)
		}
	}
	encode := func(v any) []byte {
		document, failed := json.Marshal(v)
		err = errors.Join(err, failed)
		return document
	}
	if b := c.Put; b != nil {
		exec("DELETE FROM sandboxes WHERE id = ? AND instance != ?", b.ID, b.Instance)
		exec("INSERT INTO sandboxes VALUES (?, ?, ?) ON CONFLICT (instance) DO UPDATE SET id = excluded.id, document = excluded.document",
			b.Instance, b.ID, encode(b))
	}
	for _, id := range c.RemoveGrants {
		exec("DELETE FROM grants WHERE id = ?", id)
	}
	for _, g := range c.AddGrants {
		exec("INSERT INTO grants VALUES (?, nullif(?, ''), ?)", g.ID, g.Instance, encode(storedGrant(g.Grant)))
	}
	return err
}

// Delete deletes a sandbox with its grants. They leave Grants even if the disk is full.
func (s *State) Delete(instance string) error {
	s.writeMu.Lock()
	defer s.writeMu.Unlock()
	_, err := s.db.Exec("DELETE FROM sandboxes WHERE instance = ?", instance)
	s.editGrants(func(g Grant) bool { return g.Instance == instance }, nil)
	return explain(s.path, err)
}

func (s *State) editGrants(remove func(Grant) bool, add []Grant) {
	if len(add) > 0 || slices.ContainsFunc(s.Grants(), remove) {
		s.grants.Store(new(append(slices.DeleteFunc(slices.Clone(s.Grants()), remove), add...)))
		s.changed.Notify()
	}
}

// Close closes the database.
func (s *State) Close() error { return s.db.Close() }
