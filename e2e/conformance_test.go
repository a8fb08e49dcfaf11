package e2e

import (
	"path/filepath"
	"testing"

	"sallyport/e2e/conformance"
	"sallyport/e2e/lab"
	"sallyport/internal/runtime"
	"sallyport/internal/runtime/docker"
)

func TestRuntimeConforms(t *testing.T) {
	t.Parallel()
	h := lab.NewHome(t)
	endpoint, err := docker.ResolveEndpoint()
	lab.Check(t, err)
	options := docker.Options{Endpoint: endpoint, HomeID: lab.Unique("home"), Home: h.Dir, BinDir: filepath.Dir(lab.Program(t, "launcher"))}
	conformance.Runtime(t, h, func() runtime.Runtime {
		r, err := docker.New(options)
		if err != nil {
			panic(err) // it is called from subtests
		}
		t.Cleanup(func() { _ = r.Close() })
		return r
	})
}

func TestModesConform(t *testing.T) {
	t.Parallel()
	conformance.Modes(t)
}
