package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"sallyport/e2e/lab"
)

func wantList(t *testing.T, home *lab.Home, want ...string) {
	t.Helper()
	slices.Sort(want)
	if got := home.List(t); !slices.Equal(got, want) {
		t.Errorf("ls shows %q, want %q", got, want)
	}
}

func TestDetachedSandboxes(t *testing.T) {
	t.Parallel()
	home := lab.NewHome(t)
	wantList(t, home)

	named, unnamed := home.NewSandbox(t, "--name", "work"), home.NewSandbox(t)
	wantList(t, home, "work", unnamed.ID)
	home.Run(t, "ls").OK().WantText("work", unnamed.ID)
	if n := len(home.Containers(t)); n != 6 {
		t.Errorf("two sandboxes have %d containers, want three each", n)
	}

	named.Sh(t, "echo kept >/tmp/note").OK()
	wantOneMessage(t, home.Run(t, "run", "-d", "--name", "work", "--", "sleep", "600"), "work")
	named.Sh(t, "cat /tmp/note").WantStdout("kept\n")
	unnamed.Sh(t, "test -e /tmp/note").WantCode(1)

	home.Run(t, "rm", "work", unnamed.ID).OK()
	home.WantNothingLeft(t)
	wantOneMessage(t, named.Sh(t, "true"), "work")

	home.NewSandbox(t, "--name", "work").Sh(t, "test -e /tmp/note").WantCode(1)
}

func TestStopSparesSandboxes(t *testing.T) {
	t.Parallel()
	allowed, unlisted := lab.NewHost(t, "allowed"), lab.NewHost(t, "unlisted")
	home := lab.NewHome(t)
	s := home.NewSandbox(t, "--allow", allowed.Name)
	container := s.Container(t, "sandbox")
	s.Sh(t, "echo kept >/tmp/note").OK()

	home.Run(t, "stop").OK()
	wantStopped(t, container, unlisted, httpProbe, tlsProbe, txtProbe)
	wantThrough(t, container, allowed, allowed, httpProbe)

	wantList(t, home, s.ID)
	s.Sh(t, "cat /tmp/note").WantStdout("kept\n")
	wantThrough(t, s, allowed, allowed, tlsProbe)
	unlisted.WantSilence(t)
}

func TestServeRunsUntilStopped(t *testing.T) {
	t.Parallel()
	home := lab.NewHome(t)
	daemon := home.Start(t, "serve")
	socket := filepath.Join(home.Dir, "launcher.sock")
	lab.Eventually(t, "the daemon's socket", func() bool {
		_, err := os.Stat(socket)
		return err == nil
	})

	home.Run(t, "run", "--", "echo", "served").OK().WantStdout("served\n")
	info, err := os.Stat(socket)
	lab.Check(t, err)
	if info.Mode().Perm() != 0o600 {
		t.Errorf("the admin socket has mode %v, want 0600", info.Mode())
	}
	home.Run(t, "serve").WantFailure().WantText("already")
	home.Run(t, "stop").OK()
	daemon.WaitWithInputOpen().WantCode(0)
}

func TestVersion(t *testing.T) {
	t.Parallel()
	if r := lab.NewHome(t).Run(t, "version").OK(); !strings.Contains(r.Stdout, "dev") {
		t.Errorf("want the version of an unstamped build from %s", r)
	}
}

func TestKilledRunLeavesNothing(t *testing.T) {
	t.Parallel()
	home := lab.NewHome(t)
	p := home.Start(t, "run", "--", "bash", "-c", "echo ready; sleep 600")
	p.Await("ready")
	if len(home.Containers(t)) == 0 {
		t.Fatal("a running sandbox has no containers")
	}

	p.Signal(syscall.SIGKILL)
	lab.Eventually(t, "the sandbox to go", func() bool { return len(home.Containers(t)) == 0 && len(home.List(t)) == 0 })
}

func TestForegroundCommandOutlivesDaemonAndSidecar(t *testing.T) {
	t.Parallel()
	allowed, unlisted := lab.NewHost(t, "allowed"), lab.NewHost(t, "unlisted")
	home := lab.NewHome(t)
	s := lab.Sandbox{Home: home, ID: "front"}
	p := home.Start(t, "run", "--name", s.ID, "--allow", allowed.Name, "--",
		"bash", "-c", `while read -r line; do echo "got $line"; done; exit 3`)
	converse := func(line string) {
		t.Helper()
		p.Send(line + "\n")
		p.Await("got " + line)
	}
	converse("one")

	home.Run(t, "stop").OK()
	wantList(t, home, s.ID)
	converse("two")

	old := s.Container(t, "sidecar")
	lab.Docker(t, "kill", string(old))
	converse("three")
	lab.Eventually(t, "a new sidecar", func() bool { return s.Container(t, "sidecar") != old })
	lab.Eventually(t, "the way out to return", func() bool { return s.Sh(t, httpProbe.script, allowed).Code == 0 })
	wantStopped(t, s, unlisted, httpProbe, tlsProbe, txtProbe)
	unlisted.WantSilence(t)

	p.Wait().WantCode(3).WantStdout("got one\ngot two\ngot three\n")
	home.WantNothingLeft(t)
}

func TestTwoHomesLeaveEachOtherAlone(t *testing.T) {
	t.Parallel()
	h := lab.NewHost(t, "allowed")
	first, second := lab.NewHome(t), lab.NewHome(t)
	kept := first.NewSandbox(t, "--name", "twin", "--allow", h.Name)
	container := kept.Container(t, "sandbox")

	wantList(t, second)
	wantOneMessage(t, lab.Sandbox{Home: second, ID: "twin"}.Sh(t, "true"), "twin")
	wantStopped(t, second.NewSandbox(t, "--name", "twin"), h, httpProbe)
	h.WantSilence(t)

	second.Run(t, "rm", "twin").OK()
	second.Run(t, "stop").OK()
	second.WantNothingLeft(t) // starts a daemon, which tidies up after its home

	wantList(t, first, "twin")
	wantThrough(t, kept, h, h, httpProbe)
	if kept.Container(t, "sandbox") != container {
		t.Error("the first home's sandbox was replaced")
	}
}

func TestConfigComesOnlyFromWhereItIsNamed(t *testing.T) {
	t.Parallel()
	h := lab.NewHost(t, "allowed")
	home := lab.NewHome(t)
	// This file lies in the launcher's working directory.
	file := home.WriteConfig(t, "config.yaml", lab.Set("sandbox.network.allow_domains", []string{h.Name}))

	wantStopped(t, home.NewSandbox(t), h, httpProbe)
	h.WantSilence(t)
	wantThrough(t, home.NewSandbox(t, "-c", file), h, h, httpProbe)
}
