package lab

import (
	"os/exec"
	"testing"
)

// Command returns the launcher's command, for a library that starts it itself.
func (h *Home) Command(t testing.TB, args ...string) *exec.Cmd {
	t.Helper()
	return h.command(t, args...)
}
