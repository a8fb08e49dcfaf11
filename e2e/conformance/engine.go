package conformance

import (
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
