package engine

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"sallyport/e2e/lab"
)

// Without root, a lab borrows the user's engine. Here this lab's engine stands in for that.
func TestLabOnABorrowedEngine(t *testing.T) {
	if lab.Shared(t) { // this is the run that is started below, or a user's
		allowed, unlisted := lab.NewHost(t, "allowed"), lab.NewHost(t, "unlisted")
		s := lab.NewHome(t).NewSandbox(t, "--allow", allowed.Name)
		s.Sh(t, fetch, allowed).OK().WantText(greeting)
		s.Sh(t, fetch, unlisted).WantFailure().WantText("403")
		unlisted.WantSilence(t)
		return
	}
	const theirs = "the-users-own"
	lab.Docker(t, "network", "rm", lab.Network) // the name that the other lab takes
	defer lab.Docker(t, "network", "create", lab.Network)
	lab.Docker(t, "create", "--pull", "never", "--name", theirs, lab.Image(t))
	defer lab.Docker(t, "rm", theirs)

	cmd := exec.Command(os.Args[0], "-test.v", "-test.run", "^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), lab.SharedVar+"=1")
	if out, err := cmd.CombinedOutput(); err != nil || !strings.Contains(string(out), "--- PASS") {
		t.Fatalf("%v:\n%s", err, out)
	}
	if left := lab.Docker(t, "ps", "--all", "--format", "{{.Names}}"); left != theirs {
		t.Errorf("the engine has the containers %q, want only %s", left, theirs)
	}
	if left := lab.Docker(t, "network", "ls", "--quiet", "--filter", "name="+lab.Network); left != "" {
		t.Error("the lab's network is left")
	}
}
