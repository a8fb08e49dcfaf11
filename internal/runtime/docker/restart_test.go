package docker

import (
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/docker/docker/api/types/container"

	"sallyport/internal/runtime"
	"sallyport/internal/runtime/mount"
)

// createStopped makes the rig's sandbox, with dir mounted, and stops it.
func (r *rig) createStopped(dir string) {
	r.plan.Mounts = []runtime.Mount{{HostPath: dir, ContainerPath: "/w"}}
	r.mustCreate()
	must(r.t, r.rt.Stop(r.t.Context(), r.plan.Instance))
	r.wantRunning(false)
}

func (r *rig) start() error {
	r.progress = nil
	return r.rt.Start(r.t.Context(), r.plan, func(p runtime.Progress) { r.progress = append(r.progress, p) })
}

func (r *rig) wantRunning(want bool) {
	r.t.Helper()
	instances, err := r.rt.List(r.t.Context())
	must(r.t, err)
	equal(r.t, "instances", len(instances), 1)
	equal(r.t, "running", instances[r.plan.Instance].Running, want)
}

func TestStartKeepsTheSandboxAndReplacesItsSidecar(t *testing.T) {
	r, dir := newRig(t), t.TempDir()
	r.createStopped(dir)
	write(t, filepath.Join(dir, ".git/config"), "")
	must(t, r.start())
	r.wantRunning(true)
	r.wantContainers(sandboxName, keeperName, sidecarName)
	equal(t, "removals of the sandbox", r.count("DELETE /containers/"+sandboxName), 0)
	equal(t, "removals of the sidecar", r.count("DELETE /containers/"+sidecarName), 1)
	if !slices.ContainsFunc(r.progress, func(p runtime.Progress) bool { return strings.Contains(p.Note, "newer than the sandbox") }) {
		t.Errorf("want a note on the unguarded repository, got %+v", r.progress)
	}
}

func TestStartRefusesAMountThatBecameALink(t *testing.T) {
	for _, swapped := range []string{"work", "work/.git", "work/.git/hooks"} {
		t.Run(swapped, func(t *testing.T) {
			r, top, elsewhere := newRig(t), t.TempDir(), t.TempDir()
			write(t, filepath.Join(top, "work/.git/config"), "")
			r.createStopped(filepath.Join(top, "work"))
			path := filepath.Join(top, swapped)
			must(t, os.Rename(path, path+".away"))
			must(t, os.Symlink(elsewhere, path))
			starts := r.count("POST /containers/" + sandboxName + "/start")
			if r.start() == nil {
				t.Error("it started")
			}
			equal(t, "starts", r.count("POST /containers/"+sandboxName+"/start"), starts)

			must(t, os.Remove(path))
			must(t, os.Rename(path+".away", path))
			must(t, r.start())
		})
	}
}

func (r *rig) answer(call string, reply any) {
	r.on(call, func(w http.ResponseWriter, _ *http.Request) { r.check(json.NewEncoder(w).Encode(reply)) })
}

func TestOutdated(t *testing.T) {
	r := newRig(t)
	r.mustCreate()
	for image, want := range map[string]bool{r.created[sidecarName].Image: false, proxyRepository + ":0123456789ab": true} {
		r.answer("GET /containers/json", []container.Summary{{ImageID: "id of " + image + "/json", Labels: r.created[sidecarName].Labels}})
		got, err := r.rt.Outdated(t.Context(), r.plan)
		must(t, err)
		equal(t, image, got, want)
	}
}

func TestPruneTakesOnlyOldVersionsOfOurOwn(t *testing.T) {
	r := newRig(t)
	r.mustCreate()
	mounts := r.created[sandboxName].HostConfig.Mounts
	const oldHash, newHash, taggedHash = "0123456789ab", "ba9876543210", "aaaaaaaaaaaa"
	now := time.Now()
	made := func(name string) time.Time {
		if strings.HasSuffix(name, newHash) {
			return now
		}
		return now.Add(-time.Hour)
	}
	var images, volumes []map[string]any
	for i, tags := range [][]string{
		{r.created[sidecarName].Image}, {proxyRepository + ":" + oldHash}, {proxyRepository + ":" + newHash},
		{proxyRepository + ":mine"}, {proxyRepository + ":" + taggedHash, "kept:1"},
	} {
		id := strings.Repeat("i", i+1)
		images = append(images, map[string]any{"Id": id, "RepoTags": tags})
		r.answer("GET /images/"+id+"/json", map[string]any{"Metadata": map[string]any{"LastTagTime": made(tags[0])}})
	}
	const prefix = mount.AgentVolumePrefix
	for _, name := range []string{mounts[len(mounts)-1].Source, prefix + oldHash, prefix + newHash, prefix + "mine", "my-" + prefix + oldHash} {
		volumes = append(volumes, map[string]any{"Name": name, "CreatedAt": made(name)})
	}
	r.answer("GET /images/json", images)
	r.answer("GET /volumes", map[string]any{"Volumes": volumes})
	var removed []string
	for _, pattern := range []string{"DELETE /images/{name}", "DELETE /volumes/{name}"} {
		r.route(pattern, func(req *http.Request, _ []byte) any {
			removed = append(removed, req.PathValue("name")+req.FormValue("force"))
			return refusal{http.StatusConflict, "in use"}
		})
	}
	must(t, r.rt.Prune(t.Context(), now.Add(-time.Minute)))
	r.with(func() { equal(t, "removals", removed, []string{proxyRepository + ":" + oldHash, prefix + oldHash}) })
}

func TestImagePrunedDuringACreationIsLoadedAgain(t *testing.T) {
	for _, name := range []string{sidecarName, linkerName} {
		r := newRig(t)
		r.mustCreate()
		r.with(func() { r.containers[keeperName].state = container.StateExited })
		r.on("POST /containers/create", func(w http.ResponseWriter, req *http.Request) {
			if req.URL.Query().Get("name") == name {
				r.on("POST /containers/create", nil)
				r.with(func() { delete(r.images, r.created[sidecarName].Image) })
			}
			r.mux.ServeHTTP(w, req)
		})
		must(t, r.rt.Relink(t.Context(), r.plan))
		equal(t, "loads", r.count("POST /images/load"), 2)
	}
}

func TestPeersAreTheOtherHomesWithOurPrefix(t *testing.T) {
	r := newRig(t)
	for _, c := range [][2]string{{"peer", "farm"}, {"stranger", "another"}, {"loner", ""}, {"own", "farm"}} {
		r.rt.opts.HomeID, r.rt.opts.Peers, r.plan.Instance = c[0], c[1], c[0]
		r.mustCreate()
	}
	want := func(instances ...string) {
		t.Helper()
		got, err := r.rt.PeerInstances(t.Context())
		must(t, err)
		equal(t, "peers", got, instances)
	}
	want("peer")
	for _, instance := range []string{"peer", "stranger", "loner", "own"} {
		_, err := r.rt.RemovePeerInstance(t.Context(), instance)
		must(t, err)
	}
	r.wantContainers("sp-box-loner", "sp-box-loner-keep", "sp-box-loner-proxy", "sp-box-own", "sp-box-own-keep", "sp-box-own-proxy",
		"sp-box-strang", "sp-box-strang-keep", "sp-box-strang-proxy")

	r.rt.opts.Peers = "" // homes without leases are not each other's peers
	want()
}
