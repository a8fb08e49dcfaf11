package lab

import (
	"fmt"
	"os"
	"testing"

	"sallyport/internal/runtime/catalog"
)

// A Platform runs a lab's sandboxes in place of an engine. Its lab is one of root's, with no dockerd.
type Platform interface {
	// Runtime returns the value of sandbox.runtime that uses it.
	Runtime() string
	// Prepare runs first, on the real machine, and installs what Start needs.
	// Its error wraps ErrUnavailable if this machine cannot hold the platform.
	Prepare() error
	// Start runs inside the lab, and returns the name of the sandbox image. Its processes
	// end with the lab, which then removes Dir and the cgroups named as Dir's last element.
	Start(*Lab) (image string, err error)
	// Admit gives a new Home its share of the platform, until the test ends. It runs
	// before the Home's options, and its cleanups after the Home's daemon has stopped.
	Admit(testing.TB, *Home)
	// Leftovers describes what the platform still has of a Home's sandboxes.
	Leftovers(testing.TB, *Home) []string
}

// RunOn is Run for a lab whose sandboxes run on p.
func RunOn(p Platform, work func(*Lab) int) (status int, err error) {
	if os.Getuid() != 0 {
		return 0, fmt.Errorf("%w: a cluster needs root", ErrUnavailable)
	}
	return runOwn(p, asOpened(work))
}

// MainOn is Main for a lab whose sandboxes run on p.
func MainOn(m *testing.M, p Platform) int {
	status, err := RunOn(p, func(*Lab) int { return m.Run() })
	return finish(m, status, err)
}

// NeedOpen skips the test if this machine cannot hold its lab.
func NeedOpen(t testing.TB) {
	t.Helper()
	current(t)
}

// Runtime returns the name of the runtime that a Home uses unless it is told otherwise.
func Runtime(t testing.TB) string {
	t.Helper()
	return current(t).runtime()
}

func (l *Lab) runtime() string {
	switch l.kind {
	case onPlatform:
		return l.platform.Runtime()
	case noEngine:
		return catalog.Process
	default:
		return catalog.Docker
	}
}

// Dir returns the lab's directory, which its user can read.
func (l *Lab) Dir() string { return l.dir }

// Name returns a name that no other Home has, and that is fit for a DNS label.
func (h *Home) Name() string { return h.prefix }

// Poll waits for done to return true, and reports whether it did.
func Poll(done func() bool) bool { return poll(done) }

// Output runs a program and returns its trimmed standard output. Its error has the standard error.
func Output(program string, args ...string) (string, error) { return output(program, args...) }
