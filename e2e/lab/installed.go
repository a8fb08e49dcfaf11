package lab

import "testing"

// RunInstalled is Run with the launcher at path in place of the lab's own.
func (h *Home) RunInstalled(t testing.TB, path string, args ...string) Result {
	t.Helper()
	cmd := h.command(t, args...)
	cmd.Path, cmd.Args[0] = path, path
	return start(t, cmd).Wait()
}
