package docker

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/docker/docker/api/types/system"

	"sallyport/internal/runtime"
)

func runtimes(paths map[string]string) map[string]system.RuntimeWithStatus {
	all := map[string]system.RuntimeWithStatus{}
	for name, path := range paths {
		all[name] = system.RuntimeWithStatus{Runtime: system.Runtime{Path: path}}
	}
	return all
}

func TestRunscName(t *testing.T) {
	shim := map[string]system.RuntimeWithStatus{"safe": {Runtime: system.Runtime{Type: "io.containerd.runsc.v1"}}}
	several := runtimes(map[string]string{"runc": "runc", "a-runsc": "", "runsc": "", "runsc-kvm": ""})
	for want, info := range map[string]system.Info{
		"":          {DefaultRuntime: "runc", Runtimes: runtimes(map[string]string{"runc": "/opt/gvisor/runc"})},
		"secure":    {Runtimes: runtimes(map[string]string{"runc": "runc", "secure": "/usr/local/bin/runsc"})},
		"gVisor":    {Runtimes: runtimes(map[string]string{"gVisor": "/opt/wrapper"})},
		"safe":      {Runtimes: shim},
		"runsc":     {DefaultRuntime: "runc", Runtimes: several},
		"runsc-kvm": {DefaultRuntime: "runsc-kvm", Runtimes: several},
	} {
		equal(t, "name", runscName(info), want)
	}
}

func TestGVisorIsRefusedUntilTheEngineHasIt(t *testing.T) {
	r := newRig(t)
	r.plan.GVisor = true
	r.wantCreateError("no gVisor runtime", "runsc install")
	r.wantContainers()

	r.with(func() { r.info.Runtimes = runtimes(map[string]string{"runsc": "runsc"}) })
	r.plan.Resources.Pids, r.plan.Mounts = 100, []runtime.Mount{{Volume: "cache", ContainerPath: "/cache"}, {Volume: "data", ContainerPath: "/data", ReadOnly: true}}
	r.mustCreate()
	made := r.created[sandboxName]
	equal(t, "runtime", made.HostConfig.Runtime, "runsc")
	equal(t, "arguments", strings.Join(made.Cmd, " "), "serve --require-gvisor --max-processes 100 --restrict-calls --volume cache:/cache")
	equal(t, "the engine's limit", *made.HostConfig.PidsLimit, int64(912))
	equal(t, "capabilities", len(made.HostConfig.CapAdd), 6)
}

func TestGVisorIsRefusedOnPodman(t *testing.T) {
	r := newRig(t)
	r.bePodman("5.4.2")
	r.plan.GVisor, r.info.Runtimes = true, runtimes(map[string]string{"runsc": "runsc"})
	r.wantCreateError("Podman cannot run under gVisor", "use Docker")
}

func TestOnlyTheSandboxGetsADefaultOfGVisor(t *testing.T) {
	r := newRig(t)
	r.info.DefaultRuntime, r.info.Runtimes = "runsc", runtimes(map[string]string{"runsc": "runsc", "runc": "runc"})
	r.mustCreate()
	for name, made := range r.created {
		want := "runc"
		if name == sandboxName {
			want = "runsc"
		}
		equal(t, name+"'s runtime", made.HostConfig.Runtime, want)
	}
}

func TestInnerEngineWarnsOfSetIDFiles(t *testing.T) {
	r := newRig(t)
	r.info.Runtimes = runtimes(map[string]string{"runsc": "runsc"})
	r.plan.GVisor, r.plan.Docker, r.plan.Mounts = true, true, []runtime.Mount{{HostPath: t.TempDir(), ContainerPath: "/work"}}
	r.mustCreate()
	if !slices.ContainsFunc(r.progress, func(p runtime.Progress) bool { return strings.Contains(p.Note, "can leave a set-uid file") }) {
		t.Errorf("the notes were %v", r.progress)
	}
	equal(t, "filtered", slices.Contains(r.created[sandboxName].Cmd, "--guard-modes"), false)
}

func TestGVisorNeverIgnoresASeccompProfile(t *testing.T) {
	r := newRig(t) // its API is too old for annotations
	r.info.Runtimes = runtimes(map[string]string{"runsc": "runsc"})
	r.plan.GVisor, r.plan.Seccomp = true, filepath.Join(t.TempDir(), "profile.json")
	write(t, r.plan.Seccomp, `{"defaultAction": "SCMP_ACT_ALLOW"}`)
	r.wantCreateError("would ignore the seccomp profile", "Docker 24")
}
