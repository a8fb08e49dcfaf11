package e2e

import (
	"bytes"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"sallyport/e2e/lab"
)

func TestRebootKeepsFilesAndGrants(t *testing.T) {
	t.Parallel()
	granted, revoked := lab.NewHost(t, "granted"), lab.NewHost(t, "revoked")
	home := lab.NewHome(t)
	s := lab.Sandbox{Home: home, ID: "box"}
	home.Run(t, "run", "-d", "--name", s.ID, "--allow", revoked.Name, "--", "bash", "-c", "echo ran >>/tmp/runs; sleep 600").OK()
	home.Run(t, "allow", s.ID, granted.Name).OK()
	home.Run(t, "revoke", s.ID, revoked.Name).OK()
	reboot := func() {
		home.KillDaemon(t)
		if home.Kill(t, "sidecar")+home.Kill(t, "sandbox")+home.Kill(t, "keeper") != 3 {
			t.Fatal("the sandbox and its sidecar were not both running")
		}
	}

	reboot()
	awaitState(t, s, "stopped")
	wantOneMessage(t, s.Sh(t, "true"), "launcher start box")
	home.Run(t, "start", s.ID).OK()
	reboot()
	home.Run(t, "start", s.ID).OK() // to a daemon that has only just started

	s.Sh(t, "cat /tmp/runs").WantStdout("ran\n")
	wantThrough(t, s, granted, granted, tlsProbe)
	wantStopped(t, s, revoked, httpProbe, tlsProbe)
	revoked.WantSilence(t)
}

func TestEngineGoesAwayAndComesBack(t *testing.T) {
	t.Parallel()
	kept, revoked := lab.NewHost(t, "kept"), lab.NewHost(t, "revoked")
	engine := lab.NewEngine(t)
	interrupt := engine.Interruptible(t)
	home := lab.NewHome(t, engine.Option())
	s := home.NewSandbox(t, "--allow", kept.Name, "--allow", revoked.Name)
	container, pid := s.Container(t, "sandbox"), home.DaemonPID(t)

	restore := interrupt()
	awaitState(t, s, "reconnecting")
	wantThrough(t, container, kept, kept, httpProbe)
	home.Run(t, "revoke", s.ID, revoked.Name).WantFailure().WantText("may still be in force", engine.Socket)
	restore()
	awaitState(t, s, "running")
	wantStopped(t, s, revoked, httpProbe)

	// An engine that restarts usually takes its containers with it.
	restore = interrupt()
	home.Kill(t, "sandbox")
	home.Kill(t, "sidecar")
	home.Run(t, "start", s.ID).WantFailure().WantText(engine.Socket)
	restore()
	home.Run(t, "start", s.ID).OK()
	wantThrough(t, s, kept, kept, tlsProbe)
	wantStopped(t, s, revoked, httpProbe)
	revoked.WantSilence(t)
	if s.Container(t, "sandbox") != container || home.DaemonPID(t) != pid {
		t.Error("the sandbox or the daemon was replaced")
	}
}

func TestContainersRemovedByHand(t *testing.T) {
	t.Parallel()
	allowed := lab.NewHost(t, "allowed")
	home := lab.NewHome(t)
	s := home.NewSandbox(t, "--allow", allowed.Name)
	container := s.Container(t, "sandbox")

	lab.Docker(t, "rm", "--force", string(s.Container(t, "sidecar")))
	awaitNetwork(t, s, allowed)
	lab.Docker(t, "rm", "--force", string(container))
	lab.Eventually(t, "the rest to go", func() bool { return len(home.Containers(t))+len(home.List(t)) == 0 })
	home.Run(t, "rm", s.ID).OK()
}

func TestRunKilledWithItsDaemonLeavesNothing(t *testing.T) {
	t.Parallel()
	home := lab.NewHome(t)
	p := home.Start(t, "run", "--", "bash", "-c", "echo ready; sleep 600")
	p.Await("ready")
	home.KillDaemon(t)
	p.Signal(syscall.SIGKILL)
	lab.Eventually(t, "the sandbox to go", func() bool { return len(home.List(t))+len(home.Containers(t)) == 0 })
}

func TestListMarksAChangedConfig(t *testing.T) {
	t.Parallel()
	home := lab.NewHome(t)
	s := home.NewSandbox(t, "-c", home.WriteConfig(t, "own.yaml"))
	want := func(changed bool) {
		t.Helper()
		if r := home.Run(t, "ls").OK(); strings.Contains(r.Stdout, "config changed") != changed || listedSandboxes(t, home)[0].ConfigChanged != changed {
			t.Errorf("want the mark to be %v in %s", changed, r)
		}
	}
	home.WriteConfig(t, "own.yaml") // written again, but the same
	want(false)
	home.WriteConfig(t, "own.yaml", lab.Set("sandbox.network.mode", "isolated"))
	want(true)
	home.Run(t, "reload", s.ID).OK()
	want(false)
}

func TestUpgrade(t *testing.T) {
	t.Parallel()
	allowed, unlisted := lab.NewHost(t, "allowed"), lab.NewHost(t, "unlisted")
	version := lab.Unique("old")
	old, engine := lab.BuildOther(t, version), lab.NewEngine(t)
	home := lab.NewHome(t, engine.Option())
	engine.SetHook(func(w http.ResponseWriter, r *http.Request) bool { // the old build must not prune the other tests' image
		prunes := r.Method == http.MethodDelete && !strings.Contains(r.URL.Path, "/containers/") && !strings.Contains(r.URL.Path, "-workspace-")
		if prunes {
			lab.EngineError(w, http.StatusConflict, "in use")
		}
		return prunes
	})

	served := home.StartProgram(t, old, "serve")
	served.AwaitStderr("serving")
	s := lab.Sandbox{Home: home, ID: "box"}
	home.RunProgram(t, old, "run", "-d", "--name", s.ID, "--allow", allowed.Name, "--", "sleep", "600").OK()
	home.Run(t, "ls").WantFailure().WantText(version, "restart 'launcher serve'")
	home.RunProgram(t, old, "stop").OK()
	home.RunProgram(t, old, "ls").OK() // a daemon started on demand is replaced without asking

	container, sidecar := s.Container(t, "sandbox"), s.Container(t, "sidecar")
	started, image := container.Inspect(t, "{{.State.StartedAt}}"), sidecar.Inspect(t, "{{.Config.Image}}")
	imageID, volume := sidecar.Inspect(t, "{{.Image}}"), container.Inspect(t, `{{range .Mounts}}{{if not .RW}}{{.Name}}{{end}}{{end}}`)
	wantList(t, home, s.ID)
	lab.Eventually(t, "a new sidecar", func() bool { return s.Container(t, "sidecar") != sidecar })
	awaitNetwork(t, s, allowed)
	wantStopped(t, s, unlisted, httpProbe, txtProbe)
	unlisted.WantSilence(t)
	sidecar = s.Container(t, "sidecar")
	if sidecar.Inspect(t, "{{.Config.Image}}") == image || container.Inspect(t, "{{.State.StartedAt}}") != started {
		t.Error("want a sidecar from another image, and the sandbox left running")
	}
	home.Run(t, "rm", s.ID).OK()

	// What is younger than a minute is spared, so the engine says that these two are old.
	if tagged := lab.Docker(t, "inspect", "--format", "{{.Metadata.LastTagTime.IsZero}}", imageID); tagged != "false" {
		t.Error("the engine does not know the image's age, so a new one would not be spared")
	}
	engine.SetHook(func(w http.ResponseWriter, r *http.Request) bool {
		switch {
		case strings.HasSuffix(r.URL.Path, "/images/"+imageID+"/json"):
			fmt.Fprint(w, `{"Metadata": {"LastTagTime": "2001-01-01T00:00:00Z"}}`)
		case strings.HasSuffix(r.URL.Path, "/volumes"):
			fmt.Fprintf(w, `{"Volumes": [{"Name": %q, "CreatedAt": "2001-01-01T00:00:00Z"}]}`, volume)
		default:
			return false
		}
		return true
	})
	home.Run(t, "stop").OK()
	wantList(t, home)
	lab.Eventually(t, "the old image and volume to go", func() bool {
		return lab.Docker(t, "image", "ls", "--quiet", image)+lab.Docker(t, "volume", "ls", "--quiet", "--filter", "name="+volume) == ""
	})
}

func TestFullDisk(t *testing.T) {
	t.Parallel()
	granted, revoked, refused := lab.NewHost(t, "granted"), lab.NewHost(t, "revoked"), lab.NewHost(t, "refused")
	home := lab.NewHome(t)
	lab.NeedRoot(t)
	lab.Start(t, "mount", "-t", "tmpfs", "-o", "size=2m,mode=0700", "tmpfs", home.Dir).Wait().OK()
	lab.Give(t, home.Dir)
	t.Cleanup(func() {
		home.Run(t, "stop").WantCode(0)
		lab.Check(t, exec.Command("umount", "--lazy", home.Dir).Run())
	})
	home.WriteConfig(t, "home/config.yaml")
	s, other := home.NewSandbox(t, "--allow", revoked.Name), home.NewSandbox(t)
	home.Run(t, "allow", s.ID, granted.Name).OK()
	home.Run(t, "revoke", s.ID, revoked.Name).OK()
	container := s.Container(t, "sandbox")
	filler := filepath.Join(home.Dir, "filler")
	if os.WriteFile(filler, make([]byte, 2<<20), 0o600) == nil {
		t.Fatal("the disk is not full")
	}
	wantPolicy := func(in shell) {
		t.Helper()
		wantThrough(t, in, granted, granted, httpProbe)
		wantStopped(t, in, revoked, httpProbe)
		wantStopped(t, in, refused, httpProbe)
	}

	const advice = "free space"
	home.Run(t, "allow", s.ID, refused.Name).WantFailure().WantText(advice)
	home.Run(t, "mode", s.ID, "open").WantFailure().WantText(advice, "nothing was changed")
	home.Run(t, "revoke", s.ID, granted.Name).WantFailure().WantText(advice, "nothing was changed")
	wantOneMessage(t, home.Run(t, "run", "--", "true"), advice)
	wantPolicy(s)
	home.Run(t, "rm", other.ID).OK()

	home.KillDaemon(t)
	if r := home.Run(t, "ls"); r.Code != 0 {
		r.WantText(advice)
	}
	wantPolicy(container)
	lab.Check(t, os.Remove(filler))
	lab.Eventually(t, "only one sandbox to be listed", func() bool { return len(home.List(t)) == 1 })
	wantPolicy(s)
	revoked.WantSilence(t)
	refused.WantSilence(t)
}

func TestDamagedDatabases(t *testing.T) {
	t.Parallel()
	granted, unlisted := lab.NewHost(t, "granted"), lab.NewHost(t, "unlisted")
	home := lab.NewHome(t)
	s := home.NewSandbox(t)
	home.Run(t, "allow", s.ID, granted.Name).OK()
	container := s.Container(t, "sandbox")
	home.Run(t, "stop").OK()
	state := filepath.Join(home.Dir, "state.db")
	backup, err := os.ReadFile(state)
	lab.Check(t, err)

	const page = 4096
	noise := bytes.Repeat([]byte("noise"), page)
	for _, damaged := range [][]byte{noise, append(bytes.Clone(backup[:page]), noise...), backup[:page]} {
		lab.Check(t, os.WriteFile(state, damaged, 0o600))
		home.Run(t, "ls").WantFailure().WantText(state, "damaged", "backup")
	}
	wantThrough(t, container, granted, granted, httpProbe)
	wantStopped(t, container, unlisted, httpProbe, txtProbe)

	// No policy depends on the log.
	lab.Check(t, os.WriteFile(state, backup, 0o600))
	lab.Check(t, os.WriteFile(filepath.Join(home.Dir, "log.db"), noise, 0o600))
	wantThrough(t, s, granted, granted, tlsProbe)
	wantStopped(t, s, unlisted, httpProbe)
	unlisted.WantSilence(t)

	home.Run(t, "stop").OK()
	lab.Check(t, os.Remove(state))
	awaitState(t, s, "orphaned")
	lab.Eventually(t, "the orphan to lose its sidecar", func() bool { return len(home.Containers(t, "label=sallyport.role=sidecar")) == 0 })
	container.Sh(t, "! "+httpProbe.script, granted).OK()
}
