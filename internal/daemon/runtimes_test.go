package daemon

import (
	"context"
	"errors"
	"maps"
	"testing"

	"sallyport/internal/config"
	"sallyport/internal/sandbox"
)

// stubRuntime answers every Wait, and its List, with err.
type stubRuntime struct {
	sandbox.Runtime
	instances map[string]bool
	err       error
}

func (s stubRuntime) List(context.Context) (map[string]bool, error) { return s.instances, s.err }
func (s stubRuntime) Wait(context.Context, string) (sandbox.Exit, error) {
	return sandbox.Exit{}, s.err
}

func TestAnAbsentEngineIsNotTakenForAnEmptyOne(t *testing.T) {
	away, ours := errors.New("no engine"), map[string]bool{"process-a": true}
	r := &runtimes{docker: stubRuntime{err: away}, process: stubRuntime{instances: ours}}
	if all, err := r.List(t.Context()); !errors.Is(err, away) || !maps.Equal(all, ours) {
		t.Errorf("List gave %v, %v", all, err)
	}
	for instance, want := range map[string]error{"process-a": nil, "process-unlisted": nil, "container": away} {
		if _, err := r.Wait(t.Context(), instance); !errors.Is(err, want) {
			t.Errorf("Wait(%s) gave %v", instance, err)
		}
	}
}

func TestASystemWithoutTheProcessRuntimeSaysSo(t *testing.T) {
	r := &runtimes{docker: stubRuntime{}, noProcess: errors.New("it needs Linux")}
	plan := sandbox.Plan{Instance: "process-a", Config: config.Sandbox{Runtime: config.RuntimeProcess}}
	if _, err := r.Create(t.Context(), plan, nil); !errors.Is(err, r.noProcess) {
		t.Errorf("Create gave %v", err)
	}
}
