package engine

import (
	"encoding/json"
	"os"
	"syscall"
	"testing"

	"sallyport/e2e/lab"
)

func TestMain(m *testing.M) { os.Exit(lab.Main(m)) }

const (
	fetch    = "curl -sS --fail --max-time 5 http://%s/"
	greeting = "hello from"
)

func awaitState(t *testing.T, home *lab.Home, state string) {
	t.Helper()
	lab.Eventually(t, "the sandbox to be "+state, func() bool {
		var listed []struct{ State string }
		lab.Check(t, json.Unmarshal([]byte(home.Run(t, "ls", "--json").OK().Stdout), &listed))
		return len(listed) == 1 && listed[0].State == state
	})
}

func TestEngineRestartKeepsFilesAndPolicy(t *testing.T) {
	for _, c := range []struct {
		name        string
		signal      syscall.Signal
		liveRestore bool
	}{
		{"stopped", syscall.SIGTERM, false},
		{"killed", syscall.SIGKILL, false},
		{"killed, with live-restore", syscall.SIGKILL, true},
	} {
		t.Run(c.name, func(t *testing.T) {
			engine := lab.OwnEngine(t)
			var flags []string
			if c.liveRestore {
				flags = []string{"--live-restore"}
				engine.Restart(t, flags...)
			}
			granted, revoked := lab.NewHost(t, "granted"), lab.NewHost(t, "revoked")
			home := lab.NewHome(t)
			s := home.NewSandbox(t, "--allow", revoked.Name)
			home.Run(t, "allow", s.ID, granted.Name).OK()
			home.Run(t, "revoke", s.ID, revoked.Name).OK()
			s.Sh(t, "echo kept >/tmp/note").OK()
			daemon, started := home.DaemonPID(t), s.Container(t, "sandbox").Inspect(t, "{{.State.StartedAt}}")

			engine.Stop(t, c.signal)
			home.Run(t, "run", "--", "true").WantFailure().WantText(engine.Socket())
			engine.Restart(t, flags...)
			if !c.liveRestore {
				awaitState(t, home, "stopped")
				home.Run(t, "start", s.ID).OK()
			}
			awaitState(t, home, "running")

			s.Sh(t, "cat /tmp/note").WantStdout("kept\n")
			s.Sh(t, fetch, granted).OK().WantText(greeting)
			s.Sh(t, fetch, revoked).WantFailure().WantText("403")
			revoked.WantSilence(t)
			if home.DaemonPID(t) != daemon {
				t.Error("the daemon was replaced")
			}
			if ranOn := s.Container(t, "sandbox").Inspect(t, "{{.State.StartedAt}}") == started; ranOn != c.liveRestore {
				t.Errorf("the sandbox ran on through the restart: %v", ranOn)
			}
		})
	}
}
