package conformance

import (
	"os"
	"testing"

	"sallyport/e2e/lab"
)

func TestMain(m *testing.M) { os.Exit(lab.Main(m)) }

func TestRuntime(t *testing.T) {
	t.Parallel()
	Engine(t)
}

func TestModes(t *testing.T) {
	t.Parallel()
	Modes(t)
}

func TestOrphans(t *testing.T) {
	t.Parallel()
	Orphans(t)
}

func TestGit(t *testing.T) {
	t.Parallel()
	if !lab.On(t).Remapped {
		Git(t)
		return
	}
	// There a sandbox can write only what everyone can, and the guards must hold against that too.
	h := lab.NewHome(t)
	h.RunProgram(t, "/bin/sh", "-ec", "git init -q app; chmod -R a+rwX app").OK()
	h.Run(t, "run", "-v", "./app:/app", "-w", "/app", "--", "bash", "-c",
		"touch file .git/hooks/pre-commit; echo '#' >>.git/config; mv .git aside; ls; ls .git/hooks/pre-commit; grep '#' .git/config").WantStdout("file\n")
}

func TestNoSetIDFiles(t *testing.T) {
	t.Parallel()
	NoSetIDFiles(t)
	NoSetIDFiles(t, "--user", "root")
}
