package sandbox_test

import (
	"database/sql"
	"errors"
	"flag"
	"slices"
	"testing"

	"sallyport/internal/approval"
	et "sallyport/internal/egress/egresstest"
	"sallyport/internal/record"
	"sallyport/internal/sandbox"
	"sallyport/internal/sandbox/sandboxtest"
	"sallyport/internal/store"
)

const (
	listed   = "listed.test:7000"
	unlisted = "unlisted.test:7000"
	tester   = "the tester"
)

var errInjected = errors.New("an injected fault")

// TestMain runs more tests at once than there are cores, since they mostly wait.
func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "8") // the command line is read later, and wins
	m.Run()
}

// scene is a world with the checks that the tests share.
type scene struct {
	*testing.T
	*sandboxtest.World
}

func newScene(t *testing.T, options ...func(*sandbox.Options)) scene {
	t.Parallel()
	return scene{t, sandboxtest.New(t, options...)}
}

func (s scene) ok(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s scene) wantError(err, kind error) {
	s.Helper()
	if !errors.Is(err, kind) {
		s.Fatalf("got the error %v, want %v", err, kind)
	}
}

func (s scene) allow(id, rule string, scope approval.Scope) error {
	_, err := s.Fleet.Allow(id, s.Rule(rule), scope, tester)
	return err
}

func (s scene) revoke(id, rule string) error {
	_, err := s.Fleet.Revoke(id, s.Rule(rule), tester)
	return err
}

// wantReach checks which of boxes get through to target, with nobody there to ask.
func (s scene) wantReach(target string, want bool, boxes ...*sandboxtest.Instance) {
	s.Helper()
	for _, box := range boxes {
		if got := box.Reaches(target); got != want {
			s.Fatalf("%s reaches %s: %v, want %v", box.Plan().ID, target, got, want)
		}
	}
}

// open returns a connection that works.
func (s scene) open(box *sandboxtest.Instance, target string) *sandboxtest.Attempt {
	s.Helper()
	conn := box.Connect(target)
	if !conn.Works() {
		s.Fatalf("%s is refused with %d", target, conn.Status())
	}
	return conn
}

func (s scene) awaitCut(conn *sandboxtest.Attempt) {
	s.Helper()
	et.Eventually(s, "the connection is cut", func() bool { return !conn.Works() })
}

// restart opens a new launcher, and waits until it has these sandboxes in hand.
func (s scene) restart(ids ...string) {
	s.Helper()
	s.Open()
	for _, id := range ids {
		s.AwaitState(id, sandbox.Running)
	}
}

// attend has connections held, until the test ends.
func (s scene) attend() *sandbox.Watcher {
	s.Helper()
	w, err := s.Fleet.Watch("", true)
	s.ok(err)
	s.Cleanup(w.Close)
	return w
}

func (s scene) awaitRecord(what string, match func(record.Record) bool) (found record.Record) {
	s.Helper()
	et.Eventually(s, "the log has "+what, func() bool {
		records, _ := s.Fleet.Log.Records(store.Filter{Limit: 1000})
		return slices.ContainsFunc(records, func(r record.Record) bool { found = r; return match(r) })
	})
	return found
}

// failWrites has the database at path refuse every change of these tables, as a full disk would.
func (s scene) failWrites(path string, tables ...string) (mend func()) {
	db, err := sql.Open("sqlite", path+"?_pragma=busy_timeout(10000)")
	s.ok(err)
	s.Cleanup(func() { _ = db.Close() })
	each := func(statement func(name, event string) string) {
		for _, table := range tables {
			for _, verb := range []string{"INSERT", "UPDATE", "DELETE"} {
				_, err := db.Exec(statement(table+verb, verb+" ON "+table))
				s.ok(err)
			}
		}
	}
	each(func(name, event string) string {
		return "CREATE TRIGGER " + name + " BEFORE " + event + " BEGIN SELECT RAISE(ABORT, 'the disk is full'); END"
	})
	return func() { each(func(name, _ string) string { return "DROP TRIGGER " + name }) }
}

// anotherEngine is a runtime that has none of the first one's sandboxes.
type anotherEngine struct{ *sandboxtest.Runtime }

func (anotherEngine) Endpoint() string { return "another" }
