package process

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"sallyport/e2e/lab"
)

// scatter starts three processes with mark in their command lines, which have left
// their parent, their session, or both, and ignore the polite signals.
func scatter(mark string) string {
	return fmt.Sprintf(`stay() { trap '' TERM HUP INT; exec -a %s"-stays" sleep 600; }; export -f stay
		exec 3>&1 >/dev/null 2>&1
		(stay 3>&- &); setsid bash -c stay 3>&- & setsid bash -c '(setsid bash -c stay &)' 3>&-
		until [ "$(grep -la '%[1]s-[s]tays' /proc/[0-9]*/cmdline | wc -l)" = 3 ]; do sleep 0.02; done
		echo scattered >&3; read -r _`, mark)
}

func TestNoProcessOutlivesItsSandbox(t *testing.T) {
	t.Parallel()
	for name, end := range map[string]func(*testing.T, *lab.Home, *lab.Process){
		"the command ends":     func(_ *testing.T, _ *lab.Home, run *lab.Process) { run.Send("\n") },
		"rm":                   func(t *testing.T, h *lab.Home, _ *lab.Process) { h.Run(t, "rm", "box").OK() },
		"run is killed":        func(_ *testing.T, _ *lab.Home, run *lab.Process) { run.Signal(syscall.SIGKILL) },
		"the keeper is killed": func(t *testing.T, h *lab.Home, _ *lab.Process) { kill(t, helper(h, "keeper")) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			h, mark := lab.NewHome(t), lab.Unique("mark")
			run := h.Start(t, "run", "--name", "box", "--", "bash", "-c", scatter(mark))
			run.Await("scattered")
			pids := append(processes("cmdline", mark+"-stays"), helper(h, "keeper"), helper(h, "sidecar"))
			if len(pids) != 5 || slices.ContainsFunc(pids, func(pid int) bool { return !alive(pid) }) {
				t.Fatalf("want three processes and two helpers, got %v", pids)
			}
			end(t, h, run)
			run.WaitWithInputOpen()
			lab.Eventually(t, "the sandbox to go", func() bool { return len(h.List(t)) == 0 })
			if slices.ContainsFunc(pids, alive) {
				t.Errorf("one of %v is left", pids)
			}
			h.WantNothingLeft(t)
		})
	}
}

func kill(t *testing.T, pid int) {
	t.Helper()
	if pid <= 1 {
		t.Fatal("there is no such helper")
	}
	lab.Check(t, syscall.Kill(pid, syscall.SIGKILL))
}

func TestSandboxOutlivesItsDaemonAndItsSidecar(t *testing.T) {
	t.Parallel()
	h, host := lab.NewHome(t), lab.NewHost(t, "origin")
	s := h.NewSandbox(t, "--allow", host.Name)
	keeper, sidecar := helper(h, "keeper"), helper(h, "sidecar")

	h.Run(t, "stop").OK()
	s.Sh(t, "%s http://%s/", curl, host).WantText("hello from")
	if helper(h, "sidecar") != sidecar {
		t.Error("the new daemon did not adopt the sidecar")
	}
	kill(t, sidecar)
	lab.Eventually(t, "a new sidecar", func() bool { return helper(h, "sidecar") != sidecar })
	s.Sh(t, "%s http://%s/ && echo kept >kept", curl, host).OK().WantText("hello from")
	if helper(h, "keeper") != keeper {
		t.Error("the sandbox was restarted")
	}

	// As after a reboot, and with no engine to ask.
	h.Run(t, "stop").OK()
	kill(t, keeper)
	kill(t, helper(h, "sidecar"))
	lab.Eventually(t, "the keeper's end", func() bool { return !alive(keeper) })
	h.Run(t, "start", s.ID).OK()
	s.Sh(t, "cat /workspace/kept").WantStdout("kept\n")
	h.Run(t, "ls").WantText(" process ")
}

func TestRemovalTakesOnlyWhatIsTheSandboxs(t *testing.T) {
	t.Parallel()
	h := lab.NewHome(t)
	mine := h.Mkdir(t, "mine")
	h.Run(t, "run", "-v", mine+":/workspace/mine", "--", "bash", "-c",
		"echo mine >mine/file; ln -s "+mine+" link; mkdir -p a/b/c; touch a/b/c/d; chmod 0 a/b/c a/b a /tmp").OK()
	h.WantNothingLeft(t)
	if text, err := os.ReadFile(filepath.Join(mine, "file")); string(text) != "mine\n" {
		t.Errorf("the user's file holds %q, %v", text, err)
	}
}

func TestRestartRefusesALinkOnTheWayToAMount(t *testing.T) {
	t.Parallel()
	h := lab.NewHome(t)
	s := h.NewSandbox(t, "-v", h.Mkdir(t, "mine")+":/workspace/a/mine")
	s.Sh(t, "mv a b && ln -s /tmp a").OK()
	keeper := helper(h, "keeper")
	kill(t, keeper)
	lab.Eventually(t, "the stop", func() bool { return h.Run(t, "ls", "-q", "--state", "stopped").Stdout != "" })
	h.Run(t, "start", s.ID).WantFailure().WantText("a symbolic link")
}

func TestWhatItCannotDoIsSaid(t *testing.T) {
	t.Parallel()
	h := lab.NewHome(t, lab.Set("sandbox.image", "debian:12"))
	for want, flags := range map[string][]string{
		"no image": {"--image", "debian"}, "only one user": {"--user", "0"}, "no named volumes": {"-v", "cache:/cache"},
		"no Docker engine": {"--runtime", "docker"},
	} {
		h.Run(t, slices.Concat([]string{"run"}, flags, []string{"--", "true"})...).WantCode(ownFailure).WantText(want)
	}
	h.Run(t, "run", "--mode", "open", "--", "true").OK().WantText("in place of the image debian:12", "neither memory nor CPU", "no other UDP")
	h.WantNothingLeft(t)
	h.Run(t, "exec", "--user", "root", h.NewSandbox(t).ID, "--", "true").WantCode(ownFailure).WantText("only one user")
	h.Run(t, "doctor").OK().WantText("ok       process runtime")
}

func TestMissingPartsSayHowToGetThem(t *testing.T) {
	t.Parallel()
	h := lab.NewHome(t, lab.Env("PATH=/nowhere"))
	h.Run(t, "run", "--", "echo", "ran").WantCode(ownFailure).WantStdout("").WantText("apt install bubblewrap")
	h.Run(t, "doctor").WantCode(1).WantText("failed   process runtime")
	h.WantNothingLeft(t)

	h = lab.NewHome(t)
	lab.Start(t, lab.Need(t, "bwrap"), "--unshare-user", "--disable-userns", "--dev-bind", "/", "/", "--setenv", "SALLYPORT_HOME", h.Dir,
		"--setenv", "PATH", os.Getenv("PATH"), "--setenv", "DOCKER_HOST", "unix://"+h.Dir+"/none",
		lab.Program(t, "launcher"), "run", "--", "echo", "ran",
	).Wait().WantCode(ownFailure).WantStdout("").WantText("user.max_user_namespaces")
	h.WantNothingLeft(t)
}
