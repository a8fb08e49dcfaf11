package lab

import "testing"

// StartInstalled is Start with the launcher at path in place of the lab's own.
func (h *Home) StartInstalled(t testing.TB, path string, args ...string) *Process {
	t.Helper()
	cmd := h.Command(t, args...)
	cmd.Path, cmd.Args[0] = path, path
	return start(t, cmd)
}
