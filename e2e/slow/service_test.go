package slow

import (
	"fmt"
	"strings"
	"testing"

	"sallyport/e2e/lab"
)

func stateOf(t *testing.T, home *lab.Home, id, state string) bool {
	return strings.Contains(home.Run(t, "ls", "-q", "--state", state).OK().Stdout, id)
}

func TestStopKeepsASandboxAndOutputShowsWhatItPrinted(t *testing.T) {
	t.Parallel()
	for _, runtime := range []string{"docker", "process"} {
		t.Run(runtime, func(t *testing.T) {
			t.Parallel()
			home := homeOn(t, runtime)
			const script = `trap 'echo goodbye; exit 4' TERM; echo kept >file; printf 'one\033[2J\n'; echo two; sleep 600 & wait`
			home.Run(t, "run", "-d", "--name", "a", "--", "sh", "-c", script).OK()
			following := home.Start(t, "output", "-f", "a")
			following.Await("two")

			home.Run(t, "stop", "a").OK()
			following.Wait().OK().WantStdout("one\x1b[2J\ntwo\ngoodbye\n")
			home.Run(t, "stop", "a").OK()
			home.Run(t, "ls").WantText("stopped (4)")
			home.Run(t, "output", "-n", "2", "a").WantStdout("two\ngoodbye\n")
			home.StartOnTerminal(t, 24, 80, "output", "a").Wait().OK().WantStdout(`one\x1b[2J` + "\r\ntwo\r\ngoodbye\r\n")
			home.Run(t, "stop", "missing").WantFailure().WantText("there is no sandbox")
			home.Run(t, "stop", "").WantFailure().WantText("empty")

			home.Run(t, "start", "a").OK()
			home.Run(t, "exec", "a", "--", "cat", "file").WantStdout("kept\n")
			home.Run(t, "stop", "a").OK() // with no command
			home.Run(t, "rm", "a").OK()
		})
	}
}

func TestAServiceComesBackUnderItsPolicyUntilItIsStopped(t *testing.T) {
	t.Parallel()
	allowed, unlisted := lab.NewHost(t, "allowed"), lab.NewHost(t, "unlisted")
	home := lab.NewHome(t)
	script := fmt.Sprintf(`curl -s http://%s/; curl -fs http://%s/ && echo >>runs; echo "run $(wc -l <runs)."; until rm end; do sleep .1; done 2>/dev/null; exit 1`, unlisted, allowed)
	start := func(id string) {
		home.Run(t, "run", "-d", "--name", id, "--restart", "always", "--approval", "deny", "--allow", allowed.Name, "--", "sh", "-c", script).OK()
	}
	awaitRun := func(id string, n int) {
		t.Helper()
		lab.Eventually(t, fmt.Sprint(id, " has its run ", n), func() bool {
			return strings.Contains(home.Run(t, "output", id).Stdout, fmt.Sprintf("run %d.", n)) && stateOf(t, home, id, "running")
		})
	}
	start("kept")
	start("halted")
	awaitRun("kept", 1)
	home.Run(t, "stop", "halted").OK()
	home.Run(t, "exec", "kept", "--", "touch", "end")
	awaitRun("kept", 2)

	// As after a reboot: the containers have ended while no daemon ran.
	containers := home.Containers(t, "status=running")
	home.Run(t, "stop").OK()
	for _, c := range containers {
		lab.Docker(t, "stop", "-t", "0", string(c))
	}
	awaitRun("kept", 3)
	unlisted.WantSilence(t)

	if !stateOf(t, home, "halted", "stopped") {
		t.Error("a service that was stopped has come back")
	}
	home.Run(t, "start", "halted").OK()
	lab.Eventually(t, "it runs its command again", func() bool { return home.Run(t, "exec", "halted", "--", "test", "-s", "runs").Code == 0 })
}
