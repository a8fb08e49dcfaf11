package store

import (
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"

	"sallyport/internal/approval"
)

var stateMigrations = []string{`
	CREATE TABLE sandboxes (instance TEXT PRIMARY KEY, id TEXT NOT NULL UNIQUE, document BLOB NOT NULL) STRICT;
	CREATE TABLE grants (
		id       TEXT PRIMARY KEY,
		instance TEXT REFERENCES sandboxes ON DELETE CASCADE, -- null for the scope "always"
		document BLOB NOT NULL
	) STRICT`,
}

// State holds sandboxes and grants.
type State struct {
	path string
	db   *sql.DB
}

// Sandbox is a stored sandbox. Its document belongs to package sandbox.
type Sandbox struct {
	Instance, ID string
	Document     []byte
}

// Grant is a stored grant.
type Grant struct {
	approval.Grant
	Instance string `json:"-"` // empty for the scope Always
}

// Change is applied whole or not at all.
type Change struct {
	// Put replaces any other instance with the same id: one that was removed while
	// the disk was too full to say so.
	Put          *Sandbox
	Delete       string // an instance, with its grants
	AddGrants    []Grant
	RemoveGrants []string
}

// OpenState opens or creates the database at path, and refuses a damaged one: a
// lost row could be a lost revocation.
func OpenState(path string) (*State, error) {
	db, err := open(path, stateMigrations, "synchronous(FULL)", "secure_delete(ON)")
	if err == nil {
		var verdict string
		if err = db.QueryRow("PRAGMA quick_check").Scan(&verdict); err == nil && verdict != "ok" {
			err = ErrDamaged
		}
		if err = explain(path, err); err != nil {
			_ = db.Close()
		}
	}
	if errors.Is(err, ErrDamaged) {
		return nil, fmt.Errorf("%w; running sandboxes keep their policy. Restore the file from a backup, "+
			"or move it away to start afresh, which removes this home's sandboxes", err)
	} else if err != nil {
		return nil, err
	}
	return &State{path, db}, nil
}

// Load returns everything, in the order it was first stored.
func (s *State) Load() ([]Sandbox, []Grant, error) {
	sandboxes, err := collect(s.db, func(rows *sql.Rows, b *Sandbox) error {
		return rows.Scan(&b.Instance, &b.ID, &b.Document)
	}, "SELECT instance, id, document FROM sandboxes ORDER BY rowid")
	if err != nil {
		return nil, nil, explain(s.path, err)
	}
	grants, err := collect(s.db, func(rows *sql.Rows, g *Grant) error {
		var document []byte
		if err := rows.Scan(&g.Instance, &document); err != nil {
			return err
		}
		return json.Unmarshal(document, &g.Grant)
	}, "SELECT coalesce(instance, ''), document FROM grants ORDER BY rowid")
	return sandboxes, grants, explain(s.path, err)
}

// Apply returns once c is on disk.
func (s *State) Apply(c Change) error {
	return explain(s.path, transact(s.db, func(tx *sql.Tx) (err error) {
		exec := func(query string, args ...any) {
			if err == nil {
				_, err = tx.Exec(query, args...)
			}
		}
		if b := c.Put; b != nil {
			exec("DELETE FROM sandboxes WHERE id = ? AND instance != ?", b.ID, b.Instance)
			exec("INSERT INTO sandboxes VALUES (?, ?, ?) ON CONFLICT (instance) DO UPDATE SET id = excluded.id, document = excluded.document",
				b.Instance, b.ID, b.Document)
		}
		if c.Delete != "" {
			exec("DELETE FROM sandboxes WHERE instance = ?", c.Delete)
		}
		for _, id := range c.RemoveGrants {
			exec("DELETE FROM grants WHERE id = ?", id)
		}
		for _, g := range c.AddGrants {
			document, marshalErr := json.Marshal(g.Grant)
			err = errors.Join(err, marshalErr)
			exec("INSERT INTO grants VALUES (?, nullif(?, ''), ?)", g.ID, g.Instance, document)
		}
		return err
	}))
}

// Close closes the database.
func (s *State) Close() error { return s.db.Close() }
