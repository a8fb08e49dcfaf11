package conformance

import (
	"os"
	"path/filepath"
	"testing"

	"sallyport/e2e/lab"
	"sallyport/internal/runtime"
	"sallyport/internal/runtime/docker"
)

// Engine is Runtime for the lab's engine.
func Engine(t *testing.T) {
	h := lab.NewHome(t)
	endpoint, err := docker.ResolveEndpoint()
	lab.Check(t, err)
	options := docker.Options{Endpoint: endpoint, HomeID: lab.Unique("home"), Home: h.Dir, BinDir: filepath.Dir(lab.Program(t, "launcher"))}
	Runtime(t, h, func() runtime.Runtime {
		r, err := docker.New(options)
		if err != nil {
			panic(err) // it is called from subtests
		}
		t.Cleanup(func() { _ = r.Close() })
		return r
	})
}

// writableDir makes a directory for a writable mount. Under userns-remap no id in a sandbox is the user's.
func writableDir(t *testing.T, h *lab.Home, name string) string {
	t.Helper()
	dir := h.Mkdir(t, name)
	if lab.On(t).Remapped {
		lab.Check(t, os.Chmod(dir, 0o777))
	}
	return dir
}
