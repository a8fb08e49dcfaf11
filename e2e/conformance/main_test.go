package conformance

import (
	"os"
	"slices"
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

func TestFeatures(t *testing.T) {
	t.Parallel()
	Features(t, engineOperator{})
}

func TestRecovery(t *testing.T) {
	t.Parallel()
	Recovery(t, engineOperator{})
}

func TestWorkspaceOutlivesItsContainer(t *testing.T) {
	t.Parallel()
	LastingWorkspace(t, engineOperator{})
}

func TestLimits(t *testing.T) {
	t.Parallel()
	Limits(t, engineOperator{})
}

func TestRunsWithAReadyPairLeaveNothing(t *testing.T) {
	t.Parallel()
	h, allowed := lab.NewHome(t, lab.Set("launcher.keep_ready", true)), lab.NewHost(t, "allowed")
	run := func(id string, flags ...string) {
		t.Helper()
		script := curl + " https://" + allowed.Name + "/; getent hosts $HOSTNAME >/dev/null && uname -n; exit 7"
		h.Run(t, slices.Concat([]string{"run", "--allow", allowed.Name}, flags, []string{"--", "bash", "-c", script})...).
			WantCode(7).WantText("hello from", "\n"+id+"\n")
		h.Run(t, "log", "--json", id).OK().WantText(allowed.Name)
	}
	run("named", "--name", "named")
	h.Run(t, "run", "--", "true").OK()

	run(h.AwaitPair(t).ID)
	h.Run(t, "stop").OK()
	h.WantNothingLeft(t)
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
