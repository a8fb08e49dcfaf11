package e2e

import (
	"crypto/rand"
	"slices"
	"strings"
	"syscall"
	"testing"

	"sallyport/e2e/lab"
)

func TestRunAndExecPassEverythingThrough(t *testing.T) {
	t.Parallel()
	for _, verb := range []string{"run", "exec"} {
		t.Run(verb, func(t *testing.T) {
			t.Parallel()
			home, args := lab.NewHome(t), []string{verb}
			if verb == "exec" {
				args = append(args, home.NewSandbox(t).ID)
			}
			args = slices.Clip(append(args, "--"))
			t.Run("streams and exit codes", func(t *testing.T) { streamsAndExitCodesPassThrough(t, home, args) })
			t.Run("signals", func(t *testing.T) { signalsPassThrough(t, home, args) })
			t.Run("terminal", func(t *testing.T) { terminalPassesThrough(t, home, args) })
			if verb == "run" {
				home.WantNothingLeft(t)
			}
		})
	}
}

func bash(args []string, script string) []string {
	return slices.Concat(args, []string{"bash", "-c", script})
}

func streamsAndExitCodesPassThrough(t *testing.T, home *lab.Home, args []string) {
	// The command ends while the caller's input is still open.
	r := home.Start(t, bash(args, "echo out; echo err >&2; [ -t 0 -o -t 1 ] || exit 42")...).WaitWithInputOpen()
	r.WantCode(42).WantStdout("out\n")
	for line := range strings.Lines(r.Stderr) {
		if line != "err\n" && !strings.HasPrefix(line, "launcher: ") {
			t.Errorf("stray line %q from %s", line, r)
		}
	}
	r.WantText("err\n")

	data := make([]byte, 4<<20)
	_, _ = rand.Read(data)
	p := home.Start(t, bash(args, "cat")...)
	p.Send(string(data))
	if r := p.Wait(); r.Code != 0 || r.Stdout != string(data) {
		t.Errorf("cat changed its input: exit %d, %d of %d bytes, stderr %q", r.Code, len(r.Stdout), len(data), r.Stderr)
	}

	home.Run(t, bash(args, "kill -KILL $$")...).WantCode(128 + int(syscall.SIGKILL))
	home.Run(t, append(args, "no-such-program")...).WantCode(127).WantText("no-such-program")
}

func signalsPassThrough(t *testing.T, home *lab.Home, args []string) {
	p := home.Start(t, bash(args, `trap 'echo got INT' INT; trap 'echo got TERM; exit 7' TERM
			echo ready; for i in {1..600}; do sleep 0.1 & wait $!; done`)...)
	p.Await("ready")
	p.Signal(syscall.SIGINT)
	p.Await("got INT")
	p.Signal(syscall.SIGTERM)
	p.WaitWithInputOpen().WantCode(7).WantText("got TERM")

	p = home.Start(t, bash(args, "echo ready; exec sleep 600")...)
	p.Await("ready")
	p.Signal(syscall.SIGTERM)
	p.WaitWithInputOpen().WantCode(128 + int(syscall.SIGTERM))
}

func terminalPassesThrough(t *testing.T, home *lab.Home, args []string) {
	p := home.StartOnTerminal(t, 31, 101, bash(args, `trap 'stty size' WINCH; trap 'exit 9' INT
			stty size; read -r word; echo "read <$word>"
			for i in $(seq 600); do sleep 0.1 & wait $!; done`)...)
	p.Await("31 101\r\n")
	p.Send("typed\r")
	p.Await("read <typed>")
	p.Resize(42, 132)
	p.Await("42 132\r\n")
	p.Send("\x03") // Ctrl-C
	p.Wait().WantCode(9)
}

func TestCommandGetsItsSettingsAndNothingElse(t *testing.T) {
	t.Parallel()
	home := lab.NewHome(t,
		lab.Env("PASSED=by name", "MODEL=small", "PRIVATE=the caller's"),
		lab.Set("sandbox.environment.FROM_FILE", "$MODEL"),
	)
	home.Run(t, "run", "-e", "GIVEN=a=b", "-e", "PASSED", "-w", "/usr", "--user", "nobody", "--",
		"bash", "-c", `echo "$GIVEN|$PASSED|$FROM_FILE|${PRIVATE-unset}|$PWD|$(id -un)|$0"`, "two words",
	).OK().WantStdout("a=b|by name|small|unset|/usr|nobody|two words\n")
}

func TestImageCommandRunsByDefault(t *testing.T) {
	t.Parallel()
	p := lab.NewHome(t).Start(t, "run")
	p.Send("echo $((6 * 7))\n")
	p.Wait().OK().WantStdout("42\n")
}

func TestOrphansAreReaped(t *testing.T) {
	t.Parallel()
	s := lab.NewHome(t).NewSandbox(t)
	// A zombie keeps its entry in /proc.
	s.Sh(t, `orphan=$(sleep 0.2 >/dev/null & echo $!)
		for i in $(seq 200); do [ -e /proc/$orphan ] || exit 0; sleep 0.1; done; ps -ef; exit 1`).WantCode(0)
}
