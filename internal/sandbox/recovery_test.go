package sandbox_test

import (
	"testing"

	et "sallyport/internal/egress/egresstest"
	"sallyport/internal/sandbox"
	"sallyport/internal/sandbox/sandboxtest"
)

const (
	listed   = "listed.test:7000"
	unlisted = "unlisted.test:7000"
)

func TestSidecarIsReplacedWhenItDies(t *testing.T) {
	t.Parallel()
	w := sandboxtest.New(t)
	box := w.Create("a", w.Spec(listed))
	box.KillSidecar()
	et.Eventually(t, "the sandbox has its network again", func() bool { return box.Reaches(listed) })
	if box.Reaches(unlisted) {
		t.Error("the new sidecar allows more than the old one")
	}
}

func TestRestartKeepsSandboxAndSidecar(t *testing.T) {
	t.Parallel()
	w := sandboxtest.New(t)
	box := w.Create("a", w.Spec(listed))
	open := box.Connect(listed)
	w.Open()
	w.AwaitState("a", sandbox.Running)
	if !open.Works() {
		t.Error("a restart of the launcher cut a connection")
	}
}
