package docker

import (
	"net/http"
	"slices"
	"testing"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/pkg/stdcopy"
)

func (r *rig) wantState(name, want string) {
	r.t.Helper()
	r.with(func() { equal(r.t, "state of "+name, r.containers[name].state, want) })
}

func TestKeeperOutputIsInTheError(t *testing.T) {
	r := newRig(t)
	r.on("POST /containers/"+keeperName+"/attach", r.attached(frame(stdcopy.Stderr, "no tun\nusage")))
	r.wantCreateError("cannot make the sandbox's link: no tun")
	equal(t, "starts of the sandbox", r.count("POST /containers/"+sandboxName+"/start"), 0)
}

func TestRelinkReplacesOnlyTheSidecar(t *testing.T) {
	r := newRig(t)
	r.mustCreate()
	r.plan.Forward = true
	must(t, r.rt.Relink(t.Context(), r.plan))
	r.wantContainers(sandboxName, keeperName, sidecarName)
	equal(t, "ip_forward", r.created[sidecarName].HostConfig.Sysctls["net.ipv4.ip_forward"], "1")

	must(t, r.rt.Unlink(t.Context(), r.plan.Instance))
	must(t, r.rt.Relink(t.Context(), r.plan))
	equal(t, "starts of a sidecar", r.count("POST /containers/"+sidecarName+"/start"), 3)
	equal(t, "starts of the keeper", r.count("POST /containers/"+keeperName+"/start"), 1)
}

func TestALinkerStandsInForAKeeperThatIsOfNoUse(t *testing.T) {
	for name, harm := range map[string]func(*rig){
		"dead":    func(r *rig) { r.containers[keeperName].state = container.StateExited },
		"paused":  func(r *rig) { r.containers[keeperName].state = container.StatePaused },
		"removed": func(r *rig) { delete(r.containers, keeperName) },
		"started again": func(r *rig) {
			r.containers[keeperName].started = r.containers[sandboxName].started.Add(1)
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.mustCreate()
			r.with(func() { harm(r) })
			for range 2 {
				must(t, r.rt.Relink(t.Context(), r.plan))
				equal(t, "the linker's network", r.created[linkerName].HostConfig.NetworkMode, "container:"+sandboxName)
				equal(t, "the sidecar's keeper", r.created[sidecarName].HostConfig.IpcMode, "container:"+linkerName)
				r.wantState(sidecarName, container.StateRunning)
			}
		})
	}
}

func TestAKeeperStopsAndStartsWithItsSandbox(t *testing.T) {
	r := newRig(t)
	r.createStopped(t.TempDir())
	must(t, r.rt.Unlink(t.Context(), r.plan.Instance))
	r.wantState(keeperName, container.StateExited)
	must(t, r.start())
	r.wantState(keeperName, container.StateRunning)

	r.with(func() { delete(r.containers, keeperName) })
	must(t, r.start())
	r.wantState(keeperName, container.StateRunning)
}

func TestASandboxOfTheFirstReleaseStartsWithALinker(t *testing.T) {
	r := newRig(t)
	r.createStopped(t.TempDir())
	r.with(func() {
		r.containers[sandboxName].HostConfig.NetworkMode = "none"
		delete(r.containers, keeperName)
	})
	must(t, r.start())
	r.wantContainers(sandboxName, linkerName, sidecarName)
	r.wantState(sidecarName, container.StateRunning)
}

func TestRelinkNeedsARunningSandbox(t *testing.T) {
	r := newRig(t)
	wantGone(t, r.rt.Relink(t.Context(), r.plan))
	r.mustCreate()
	r.on("POST /containers/"+sidecarName+"/start", func(w http.ResponseWriter, _ *http.Request) {
		r.with(func() { r.containers[sandboxName].state = container.StateExited })
		refuse(w, http.StatusConflict, "cannot join a stopped container")
	})
	wantGone(t, r.rt.Relink(t.Context(), r.plan)) // it stops halfway
	wantGone(t, r.rt.Relink(t.Context(), r.plan))
}

func TestUnlinkKillsFirstAndIsRepeatable(t *testing.T) {
	r := newRig(t)
	r.mustCreate()
	for range 2 {
		must(t, r.rt.Unlink(t.Context(), r.plan.Instance))
		r.wantContainers(sandboxName, keeperName)
		r.wantState(keeperName, container.StateRunning)
	}
	kill, remove := slices.Index(r.calls, "POST /containers/"+sidecarName+"/kill"), slices.Index(r.calls, "DELETE /containers/"+sidecarName)
	if kill < 0 || kill > remove {
		t.Errorf("the kill is call %d and the removal %d", kill, remove)
	}
}

func TestRemoveTakesAKeeperAfterThoseThatJoinedIt(t *testing.T) {
	r := newRig(t)
	r.mustCreate()
	refused := make(chan struct{})
	r.on("DELETE /containers/"+keeperName, func(w http.ResponseWriter, _ *http.Request) {
		r.on("DELETE /containers/"+keeperName, nil)
		refuse(w, http.StatusInternalServerError, "it has dependent containers")
		close(refused)
	})
	r.on("DELETE /containers/"+sandboxName, func(w http.ResponseWriter, req *http.Request) {
		<-refused
		r.mux.ServeHTTP(w, req)
	})
	must(t, r.rt.Remove(t.Context(), r.plan.Instance))
	r.wantContainers()
}
