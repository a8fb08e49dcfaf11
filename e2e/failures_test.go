package e2e

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"sallyport/e2e/lab"
)

// creates reports whether a call to the engine makes or starts something.
func creates(r *http.Request) bool {
	tearsDown := slices.Contains([]string{"kill", "stop"}, path.Base(r.URL.Path))
	return (r.Method == http.MethodPost || r.Method == http.MethodPut) && !tearsDown && !lab.IsPull(r)
}

func TestFailureAtAnyStepLeavesNothing(t *testing.T) {
	t.Parallel()
	for name, performed := range map[string]bool{"call refused": false, "reply lost": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			engine := lab.NewEngine(t)
			home := lab.NewHome(t, engine.Option())
			run := func() lab.Result { return home.Run(t, "run", "--name", "again", "--", "echo", "ran") }
			run().OK().WantStdout("ran\n")

			const minSteps, maxSteps = 6, 40 // at the least, three containers are created and started
			failures := 0
			for step := int64(1); ; step++ {
				var calls atomic.Int64
				var broken atomic.Value
				engine.SetHook(func(w http.ResponseWriter, r *http.Request) bool {
					if !creates(r) || calls.Add(1) != step {
						return false
					}
					broken.Store(r.Method + " " + r.URL.Path)
					if stream := r.Header.Get("Upgrade") != "" || path.Base(r.URL.Path) == "wait"; performed && !stream {
						engine.Perform(r)
					}
					lab.EngineError(w, http.StatusInternalServerError, "the test broke this call")
					return true
				})
				r := run()
				if r.Code == 0 { // nothing was broken, or the launcher got round it
					r.WantStdout("ran\n")
				} else {
					failures++
					wantOneMessage(t, r)
				}
				home.WantNothingLeft(t)
				if t.Failed() || step == maxSteps {
					t.Fatalf("at step %d, %v", step, broken.Load())
				}
				if broken.Load() == nil {
					r.OK()
					break
				}
			}
			if failures < minSteps {
				t.Errorf("only %d steps made the run fail", failures)
			}
		})
	}
}

func TestNoEngine(t *testing.T) {
	t.Parallel()
	socket := lab.NewEngine(t).Socket + ".absent"
	home := lab.NewHome(t, lab.Env("DOCKER_HOST=unix://"+socket))
	wantOneMessage(t, home.Run(t, "run", "--", "true"), "Docker", socket)
}

func TestNoPermissionOnTheEngine(t *testing.T) {
	t.Parallel()
	engine := lab.NewEngine(t)
	lab.Check(t, os.Chmod(engine.Socket, 0))
	home := lab.NewHome(t, engine.Option())
	wantOneMessage(t, home.Run(t, "run", "--", "true"), "permission", engine.Socket)
}

func TestMissingImage(t *testing.T) {
	t.Parallel()
	home := lab.NewHome(t, lab.NewEngine(t).Option())
	image := lab.Unique("registry.test/missing") + ":1"
	wantOneMessage(t, home.Run(t, "run", "--image", image, "--", "true"), image)
	home.WantNothingLeft(t)
}

func TestMissingImageIsPulled(t *testing.T) {
	t.Parallel()
	source, image := lab.Image(t), lab.Unique("registry.test/pulled")+":1"
	t.Cleanup(func() { lab.Docker(t, "image", "rm", "--force", image) })
	engine := lab.NewEngine(t)
	engine.SetHook(func(w http.ResponseWriter, r *http.Request) bool {
		if !lab.IsPull(r) {
			return false
		}
		for _, current := range []int{1 << 20, 2 << 20} {
			fmt.Fprintf(w, `{"status":"Downloading","id":"a1","progressDetail":{"current":%d,"total":%d}}`+"\n", current, 2<<20)
		}
		if out, err := exec.Command("docker", "tag", source, image).CombinedOutput(); err != nil {
			t.Errorf("docker tag: %v: %s", err, out)
		}
		fmt.Fprintln(w, `{"status":"Pull complete","id":"a1"}`)
		return true
	})

	r := lab.NewHome(t, engine.Option()).Run(t, "run", "--image", image, "--", "echo", "ran").OK().WantStdout("ran\n")
	if !hasNotice(r, image) {
		t.Errorf("want a notice of the pull from %s", r)
	}
}

func TestBadInputGetsOneMessage(t *testing.T) {
	t.Parallel()
	home := lab.NewHome(t)
	dir := home.Mkdir(t, "work")
	absent := filepath.Join(dir, "absent")
	typo := home.WriteFile(t, "typo.yaml", "sandbox:\n  network:\n    alow_domains: []\n")
	noUplink := home.WriteConfig(t, "uplink.yaml", lab.Set("sandbox.network.uplink", "no-such-network"))

	for _, c := range []struct{ flag, value, want string }{
		{"-v", absent + ":/work", absent},
		{"-v", dir + ":relative", "relative"},
		{"-v", dir + ":/work:rx", "rx"},
		{"--allow", "https://allowed.test/path", "URL"},
		{"--mode", "ajar", "ajar"},
		{"-c", typo, "typo.yaml:3"},
		{"-c", noUplink, "no-such-network"},
	} {
		wantOneMessage(t, home.Run(t, "run", c.flag, c.value, "--", "echo", "ran"), c.want)
	}
	if _, err := os.Stat(absent); err == nil {
		t.Errorf("the mount created %s", absent)
	}
	home.WantNothingLeft(t)
}

func TestDockerContextIsHonoured(t *testing.T) {
	t.Parallel()
	engine := lab.NewEngine(t)
	var created atomic.Bool
	engine.SetHook(func(_ http.ResponseWriter, r *http.Request) bool {
		if strings.HasSuffix(r.URL.Path, "/containers/create") {
			created.Store(true)
		}
		return false
	})
	// The launcher's own calls must also ignore a dead proxy.
	home := lab.NewHome(t, lab.Env("DOCKER_HOST=", "HTTP_PROXY=http://127.0.0.1:1"))
	meta := fmt.Sprintf(".docker/contexts/meta/%x", sha256.Sum256([]byte("other")))
	for _, dir := range []string{".docker", ".docker/contexts", ".docker/contexts/meta", meta} {
		home.Mkdir(t, dir)
	}
	home.WriteFile(t, ".docker/config.json", `{"currentContext": "other"}`)
	home.WriteFile(t, meta+"/meta.json", `{"Name": "other", "Metadata": {}, "Endpoints": {"docker": {"Host": "unix://`+engine.Socket+`"}}}`)

	home.Run(t, "run", "--", "echo", "ran").OK().WantStdout("ran\n")
	if !created.Load() {
		t.Error("the context's engine was asked to create nothing")
	}
}
