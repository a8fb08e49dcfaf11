package mount

import (
	"os"
	"strings"
	"testing"

	"sallyport/internal/runtime"
)

func TestMountsAreResolvedAndOrdered(t *testing.T) {
	tr := newTree(t, "a/", "b/", "link -> b")
	req := tr.request("link:/w/deep/er:ro", "a:/w/")
	req.Mounts = append(req.Mounts, runtime.Mount{Volume: "cache", ContainerPath: "/w/cache"})
	tr.wantMounts(req, "a:/w", "cache:/w/cache", "b:/w/deep/er:ro")
}

func TestBadMountsAreRefused(t *testing.T) {
	tr := newTree(t, "a/", "b/", "a/link -> .", "dangling -> nowhere")
	for want, mounts := range map[string][]string{
		"missing does not exist":    {"missing:/w"},
		"dangling does not exist":   {"dangling:/w"},
		"the whole image":           {"a:/w/.."},
		"must start with /":         {"a:w"},
		"reserved":                  {"a:/.sallyport"},
		"is reserved for":           {"a:/x/../.sallyport/current"},
		"the same path":             {"a:/w", "b:/w/"},
		`/link" is a symbolic link`: {"a:/w", "b:/w/link/b"},
	} {
		tr.wantRefusal(tr.request(mounts...), want)
	}
	if exists(tr.path("missing")) {
		t.Error("a missing host path was created")
	}
	tr.wantRefusal(Request{Mounts: []runtime.Mount{{Volume: AgentVolumePrefix + "1", ContainerPath: "/w"}}}, "choose another name")
	tr.wantRefusal(Request{Mounts: []runtime.Mount{{ContainerPath: "/w"}}}, "either a host path or a volume")
	tr.wantMounts(tr.request("a:/.sallyport2"), "a:/.sallyport2")
}

func TestHiddenPathsAreRefused(t *testing.T) {
	tr := newTree(t, "state/home/sub/", "state/homework/", "run/engine.sock", "alias -> state", "app/way -> ../state", "late/")
	request := func(mounts ...string) Request {
		req := tr.request(mounts...)
		req.Hidden = []Protected{
			{tr.path("app/way/home"), "the home"},
			{tr.path("run/engine.sock"), "the socket"},
			{tr.path("late/not/yet"), "a later socket"},
			{"", "nothing"},
		}
		return req
	}
	for mount, want := range map[string]string{
		"state/home:/w":         "it is the home",
		"state/home/sub:/w:ro":  "it lies in the home",
		"state:/w:ro":           "it contains the home",
		"alias:/w":              "it contains the home",
		"run/engine.sock:/s:ro": "it is the socket",
		"run:/w:ro":             "it contains the socket",
		"late:/w":               "it contains a later socket",
		"app:/w":                "the sandbox could replace",
	} {
		tr.wantRefusal(request(mount), want)
	}
	tr.wantMounts(request("state/homework:/a", "app:/b:ro"), "state/homework:/a", "app:/b:ro")

	volume := request()
	volume.Mounts = []runtime.Mount{{Volume: "v", ContainerPath: "/w"}}
	volume.VolumePaths = map[string]string{"v": tr.path("run")}
	tr.wantRefusal(volume, "the volume v: it contains the socket")
}

func TestASecondNameForAHiddenFileIsRefused(t *testing.T) {
	tr := newTree(t, "engine.sock")
	tr.must(os.Link(tr.path("engine.sock"), tr.path("other")))
	req := tr.request("other:/s")
	req.Hidden = []Protected{{tr.path("engine.sock"), "the socket"}}
	tr.wantRefusal(req, "it is the socket")
}

func TestSystemPathsAreImplied(t *testing.T) {
	tr := newTree(t, "user/.docker/run/", "xdg/podman/", "plain/")
	t.Setenv("HOME", tr.path("user"))
	t.Setenv("XDG_RUNTIME_DIR", tr.path("xdg"))
	tr.wantRefusal(tr.request("user:/w:ro"), "a container engine's socket")
	tr.wantRefusal(tr.request("xdg:/w:ro"), "a container engine's socket")
	for _, path := range []string{"/", "/proc", "/proc/sys", "/sys", "/run", "/var/run", "/var/lib"} {
		if exists(path) {
			tr.wantRefusal(Request{Mounts: []runtime.Mount{{HostPath: path, ContainerPath: "/w", ReadOnly: true}}}, "even read-only")
		}
	}
	t.Setenv("HOME", tr.path("plain"))
	tr.wantMounts(tr.request("plain:/w"), "plain:/w")
}

func withConfig(tr tree, path string, mounts ...string) Request {
	req := tr.request(mounts...)
	req.ReadOnly = []Protected{{tr.root + "/" + path, "the config file"}}
	return req
}

func TestConfigFileIsReadOnlyAndPinned(t *testing.T) {
	tr := newTree(t, "app/a/b/c.yaml", "app/side/", "other/", "outside.yaml", "link.yaml -> app/a/b/c.yaml")
	guarded := []string{"app:/w", "app/a:/w/a", "app/a/b:/w/a/b", "app/a/b/c.yaml:/w/a/b/c.yaml:ro"}
	for name, c := range map[string]struct {
		path         string
		mounts, want []string
		notes        int
	}{
		"inside":              {"app/a/b/c.yaml", []string{"app:/w"}, guarded, 1},
		"with writable git":   {"app/a/b/c.yaml", []string{"app:/w:git"}, guarded, 1},
		"by a link outside":   {"link.yaml", []string{"app:/w"}, guarded, 1},
		"outside":             {"outside.yaml", []string{"app:/w"}, []string{"app:/w"}, 0},
		"missing and outside": {"none.yaml", []string{"app:/w"}, []string{"app:/w"}, 0},
		"read-only mount":     {"app/a/b/c.yaml", []string{"app:/w:ro"}, []string{"app:/w:ro"}, 0},
		"mounted itself":      {"app/a/b/c.yaml", []string{"app/a/b/c.yaml:/c"}, []string{"app/a/b/c.yaml:/c:ro"}, 1},
		"passing through":     {"app/side/../../outside.yaml", []string{"app:/w"}, []string{"app:/w", "app/side:/w/side"}, 0},
		"covered": {"app/a/b/c.yaml", []string{"app:/w", "other:/w/a/b"},
			[]string{"app:/w", "app/a:/w/a", "other:/w/a/b"}, 0},
		"in two mounts": {"app/a/b/c.yaml", []string{"app/a/b:/x", "app/a/b:/y"},
			[]string{"app/a/b:/x", "app/a/b:/y", "app/a/b/c.yaml:/x/c.yaml:ro", "app/a/b/c.yaml:/y/c.yaml:ro"}, 2},
	} {
		t.Run(name, func(t *testing.T) {
			plan := tree{t, tr.root}.wantMounts(withConfig(tr, c.path, c.mounts...), c.want...)
			if len(plan.Notes) != c.notes || strings.Count(strings.Join(plan.Notes, "\n"), "the config file") != c.notes {
				t.Errorf("got notes %q, want %d about the config file", plan.Notes, c.notes)
			}
		})
	}
}

func TestReplaceableConfigFileIsRefused(t *testing.T) {
	tr := newTree(t, "etc/c.yaml", "app/c.yaml -> ../etc/c.yaml", "app/etc -> $/etc", "hop.yaml -> app/c.yaml")
	for _, path := range []string{"app/c.yaml", "app/etc/c.yaml", "hop.yaml"} {
		tr.wantRefusal(withConfig(tr, path, "app:/w"), "symbolic link")
		tr.wantMounts(withConfig(tr, path, "app:/w:ro"), "app:/w:ro")
	}
	tr.wantRefusal(withConfig(tr, "app/none.yaml", "app:/w"), "could create it")
}

func TestAVolumeThatBindsGetsGuards(t *testing.T) {
	tr := newTree(t, "app/c.yaml")
	req := withConfig(tr, "app/c.yaml")
	req.Mounts = []runtime.Mount{{Volume: "v@", ContainerPath: "/w"}}
	req.VolumePaths = map[string]string{"v@": tr.path("app")}
	tr.wantMounts(req, "v@app:/w", "app/c.yaml:/w/c.yaml:ro")
}
