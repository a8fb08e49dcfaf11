package pool_test

import (
	"testing"

	"sallyport/api"
	"sallyport/internal/backend"
	"sallyport/internal/config"
	"sallyport/internal/errkind"
	"sallyport/internal/runtime"
	"sallyport/internal/runtime/catalog"
	"sallyport/internal/sandbox/sandboxtest"
)

// newPodFarm is a farm whose clients get pods without a claim.
func newPodFarm(t *testing.T) farm {
	f := newFarm(t, config.Capacity{}, func(o *backend.Options) {
		o.Runtimes = map[string]runtime.Runtime{catalog.Kubernetes: o.Runtimes[catalog.Docker]}
	})
	f.editFile()
	f.file.Load().Config.Runtime = catalog.Kubernetes
	return f
}

func TestOnlyAPodWhoseFilesAreGoneIsReplaced(t *testing.T) {
	f := newPodFarm(t)
	evicted, stranded := f.claim("evicted"), f.claim("stranded")
	evicted.Stop(runtime.Exit{Code: 137, Cause: runtime.CauseEvicted, Detail: "no memory"}, "")
	stranded.Stop(runtime.Exit{Code: 137, Cause: runtime.CauseKeeperDied}, "")
	if info := f.AwaitState("evicted", api.StateStopped); info.ExitCause != runtime.CauseEvicted || info.ExitDetail != "no memory" {
		t.Errorf("it ended with %q, %q", info.ExitCause, info.ExitDetail)
	}
	f.AwaitState("stranded", api.StateStopped)

	if info, created, err := f.claimAs(f.Context(), "ci", "evicted"); err != nil || !created || info.Instance == evicted.Name {
		t.Errorf("it got %s, created: %v, error: %v", info.Instance, created, err)
	}
	f.Runtime.Fail(sandboxtest.Start, sandboxtest.ErrInjected) // as a cluster refuses it
	if err := f.tryClaim("stranded"); err == nil || f.Get("stranded").Instance() != stranded.Name {
		t.Errorf("the pod that still has its files was given up: %v", err)
	}
}

func TestASickPodWithoutAClaimIsNotEnded(t *testing.T) {
	f := newPodFarm(t)
	box := f.claim("a")
	f.release("a")
	f.sick.Store(box.Name, true)
	f.WantError(f.tryClaim("a"), errkind.Unavailable)
	f.WantError(f.Get("a").Stop(f.Context()), errkind.Invalid)
	if f.Runtime.Calls(sandboxtest.Stop) > 0 {
		t.Error("it was stopped")
	}
}
