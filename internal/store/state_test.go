package store

import (
	"bytes"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"sallyport/internal/allowlist"
	"sallyport/internal/approval"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t testing.TB, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Fatalf("got the error %v, want one with %q", err, part)
		}
	}
}

// newPath has the characters that mean something in the URL that SQLite is given.
func newPath(t testing.TB) string { return filepath.Join(t.TempDir(), "a b?c#d%41.db") }

func openState(t testing.TB, path string) *State {
	t.Helper()
	s, err := OpenState(path)
	must(t, err)
	t.Cleanup(func() { _ = s.Close() })
	return s
}

func exec(t testing.TB, db *sql.DB, statement string) {
	t.Helper()
	_, err := db.Exec(statement)
	must(t, err)
}

// fillDisk keeps db from growing, and returns what lets it grow again.
func fillDisk(t testing.TB, db *sql.DB) (free func()) {
	db.SetMaxOpenConns(1) // the limit belongs to a connection
	exec(t, db, "PRAGMA max_page_count = 1")
	return func() { exec(t, db, "PRAGMA max_page_count = 1000000") }
}

func put(instance, id string) Change {
	return Change{Put: &Sandbox{Instance: instance, ID: id}}
}

func grant(t testing.TB, id, instance string) Grant {
	rule, err := allowlist.ParseRule("*.example.test:22")
	must(t, err)
	created := time.Date(2030, 1, 1, 0, 0, 0, 1, time.UTC)
	return Grant{approval.Grant{ID: id, Rule: rule, Allow: true, Scope: approval.Temporary, Created: created, Expires: created.Add(time.Hour)}, instance}
}

// wantState compares the instances, and then the grants' ids.
func wantState(t testing.TB, s *State, want ...string) {
	t.Helper()
	sandboxes, err := s.Sandboxes()
	must(t, errors.Join(err, s.loadGrants()))
	var got []string
	for _, b := range sandboxes {
		got = append(got, b.Instance)
	}
	for _, g := range s.Grants() {
		got = append(got, g.ID)
	}
	if !slices.Equal(got, want) {
		t.Fatalf("the state holds %q, want %q", got, want)
	}
}

func TestStateIsPrivateAndSurvivesReopening(t *testing.T) {
	path := newPath(t)
	s, change := openState(t, path), put("i1", "a")
	must(t, s.Apply(change))
	change.Put.RelayToken, change.AddGrants = "edited", []Grant{grant(t, "own", "i1"), grant(t, "always", "")}
	must(t, s.Apply(change))
	for _, suffix := range []string{"", "-wal", "-shm"} {
		if info, err := os.Stat(path + suffix); err != nil || info.Mode().Perm() != 0o600 {
			t.Errorf("the file %q is not private: %v, %v", suffix, info, err)
		}
	}
	must(t, s.Close())

	s = openState(t, path)
	grants := s.Grants()
	sandboxes, err := s.Sandboxes()
	if err != nil || !reflect.DeepEqual(sandboxes, []Sandbox{*change.Put}) || !reflect.DeepEqual(grants, change.AddGrants) {
		t.Errorf("got %+v, %+v, %v", sandboxes, grants, err)
	}
}

func TestGrantsGoWithTheirInstance(t *testing.T) {
	s := openState(t, newPath(t))
	must(t, errors.Join(s.Apply(put("i1", "a")), s.Apply(put("i2", "b"))))
	must(t, s.Apply(Change{AddGrants: []Grant{grant(t, "of-a", "i1"), grant(t, "of-b", "i2"), grant(t, "always", "")}}))
	must(t, s.Delete("i1"))
	wantState(t, s, "i2", "of-b", "always")
	must(t, s.Apply(put("i3", "b")))
	wantState(t, s, "i3", "always")
}

func TestChangeIsWholeOrNothing(t *testing.T) {
	s := openState(t, newPath(t))
	must(t, s.Apply(Change{AddGrants: []Grant{grant(t, "old", "")}}))
	change := put("i1", "a")
	change.RemoveGrants, change.AddGrants = []string{"old"}, []Grant{grant(t, "new", "no-such-instance")}
	wantError(t, s.Apply(change), "FOREIGN KEY")
	wantState(t, s, "old")
}

func TestFullDiskLosesNoAcknowledgedChange(t *testing.T) {
	path := newPath(t)
	s := openState(t, path)
	fillDisk(t, s.db)
	var want []string
	for i := 0; ; i++ {
		// Each change grants two and revokes an earlier one.
		kept, doomed := fmt.Sprint("kept", i), fmt.Sprint("doomed", i)
		err := s.Apply(Change{AddGrants: []Grant{grant(t, kept, ""), grant(t, doomed, "")}, RemoveGrants: []string{fmt.Sprint("doomed", i-1)}})
		if err != nil || i == 1000 {
			wantError(t, err, path, "free space")
			break
		}
		want = append(want[:i], kept, doomed)
	}
	if len(want) < 3 {
		t.Fatal("the disk was full too soon to show anything")
	}
	must(t, s.Apply(Change{RemoveGrants: want[:1]}))
	must(t, s.Close())
	wantState(t, openState(t, path), want[1:]...)
}

func TestDamagedStateIsRefusedAndKept(t *testing.T) {
	for name, damage := range map[string]func([]byte) []byte{
		"not a database":  func([]byte) []byte { return bytes.Repeat([]byte("text "), 1000) },
		"cut short":       func(file []byte) []byte { return file[:len(file)/2] },
		"a page is wrong": func(file []byte) []byte { return append(file[:len(file)-4096], bytes.Repeat([]byte{0xff}, 4096)...) },
		"negative format": func(file []byte) []byte { return slices.Replace(file, 60, 61, 0xff) },
	} {
		t.Run(name, func(t *testing.T) {
			path := newPath(t)
			s := openState(t, path)
			must(t, errors.Join(s.Apply(Change{AddGrants: []Grant{grant(t, "g", "")}}), s.Close()))
			file, err := os.ReadFile(path)
			must(t, err)
			file = damage(file)
			must(t, os.WriteFile(path, file, 0o600))

			_, err = OpenState(path)
			wantError(t, err, path, ErrDamaged.Error(), "backup")
			if after, _ := os.ReadFile(path); !bytes.Equal(after, file) {
				t.Error("the file was changed")
			}
		})
	}
}

func TestFormatsGoOnlyForward(t *testing.T) {
	path := newPath(t)
	s := openState(t, path)
	must(t, errors.Join(s.Apply(put("i1", "a")), s.Close()))
	later := func(migration string) (*sql.DB, error) {
		return open(path, append(slices.Clone(stateMigrations), migration))
	}

	_, err := later("DELETE FROM sandboxes; nonsense")
	wantError(t, err, "syntax")
	s = openState(t, path)
	wantState(t, s, "i1")
	must(t, s.Close())

	db, err := later("CREATE TABLE later (x)")
	must(t, err)
	exec(t, db, "INSERT INTO later VALUES (1)")
	must(t, db.Close())
	_, err = OpenState(path)
	wantError(t, err, path, "newer", "upgrade")
}

func TestEndpointsAreReadWithoutOpeningTheState(t *testing.T) {
	path := newPath(t)
	if got := Endpoints(path); len(got) > 0 {
		t.Errorf("a missing database has %q", got)
	}
	if _, err := os.Stat(path); err == nil {
		t.Error("looking made the database")
	}
	s, change := openState(t, path), put("i1", "a")
	change.Put.Endpoint = "unix:///engine.sock"
	must(t, s.Apply(change))
	for _, when := range []string{"open", "closed"} {
		if got := Endpoints(path); !slices.Equal(got, []string{"unix:///engine.sock"}) {
			t.Errorf("the %s database has %q", when, got)
		}
		must(t, s.Close())
	}
}
