package docker

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"sallyport/internal/runtime"
)

func bindVolume(path, options string) *fakeVolume {
	return &fakeVolume{options: map[string]string{"type": "none", "o": options, "device": path}}
}

func TestMountsReachTheEngineWithTheirGuards(t *testing.T) {
	r := newRig(t)
	dir := t.TempDir()
	r.plan.ConfigPath, r.plan.Seccomp = filepath.Join(dir, "c.yaml"), filepath.Join(dir, "p.json")
	write(t, r.plan.ConfigPath, "")
	write(t, r.plan.Seccomp, `{"defaultAction":"SCMP_ACT_ERRNO"}`)
	r.volumes["bound"] = bindVolume(dir, "ro,bind")
	r.plan.Mounts = []runtime.Mount{
		{HostPath: dir, ContainerPath: "/a"},
		{Volume: "bound", ContainerPath: "/b"},
		{Volume: "new", ContainerPath: "/c"},
		{HostPath: r.rt.opts.BinDir, ContainerPath: "/d"},
	}
	r.mustCreate()

	var got []string
	for _, m := range r.created[sandboxName].HostConfig.Mounts {
		text := fmt.Sprint(m.Type, " ", m.Target)
		if m.ReadOnly {
			text += " ro"
		}
		if m.VolumeOptions != nil && m.VolumeOptions.NoCopy {
			text += " nocopy"
		}
		if m.BindOptions != nil && m.BindOptions.NonRecursive {
			text += " flat"
		}
		got = append(got, text)
	}
	equal(t, "mounts", got, []string{
		"bind /a", "volume /b ro nocopy", "volume /c", "bind /d",
		"bind /a/c.yaml ro flat", "bind /a/p.json ro flat", "bind /d/egress-proxy ro flat", "bind /d/sandbox-agent ro flat",
		"volume " + r.agentPlace() + " ro nocopy",
	})
	equal(t, "notes", len(r.progress), 4)
}

func TestBadMountsAreRefusedBeforeAnythingIsMade(t *testing.T) {
	r := newRig(t)
	r.info.DockerRootDir = t.TempDir()
	r.volumes["bound"] = bindVolume(r.rt.opts.Home, "rbind")
	r.volumes["proc"] = &fakeVolume{options: map[string]string{"type": "proc", "device": "proc"}}
	for want, m := range map[string]runtime.Mount{
		"contains the Docker socket":      {HostPath: filepath.Dir(r.endpoint.socket()), ReadOnly: true},
		"is Docker's data":                {HostPath: r.info.DockerRootDir},
		"is the Sallyport home":           {HostPath: r.rt.opts.Home},
		"bound: it is the Sallyport home": {Volume: "bound"},
		"can expose the host":             {Volume: "proc"},
	} {
		m.ContainerPath = "/w"
		r.plan.Mounts = []runtime.Mount{m}
		r.wantCreateError(want)
	}
	equal(t, "creates", r.count("POST /containers/create"), 0)
}

func TestHostPathsAreRefusedOnARemoteEngine(t *testing.T) {
	r := newRig(t)
	r.rt.opts.Endpoint.Host = "ssh://engine.test" // the client still leads to the fake
	r.plan.Mounts = []runtime.Mount{{HostPath: t.TempDir(), ContainerPath: "/w"}}
	r.wantCreateError("use a named volume")
	r.plan.Mounts = []runtime.Mount{{Volume: "data", ContainerPath: "/w"}}
	r.mustCreate()
}

func TestAGuardSwappedDuringTheStartFailsIt(t *testing.T) {
	r := newRig(t)
	dir := t.TempDir()
	write(t, filepath.Join(dir, ".git/config"), "")
	r.plan.Mounts = []runtime.Mount{{HostPath: dir, ContainerPath: "/w"}}
	r.on("POST /containers/"+sandboxName+"/start", func(http.ResponseWriter, *http.Request) {
		r.check(os.Rename(filepath.Join(dir, ".git"), filepath.Join(dir, "away")))
		r.check(os.Symlink("away", filepath.Join(dir, ".git")))
	})
	r.wantCreateError("changed while the sandbox was starting")
}
