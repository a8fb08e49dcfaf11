package pool_test

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"sallyport/api"
	"sallyport/internal/backend"
	"sallyport/internal/config"
	et "sallyport/internal/egress/egresstest"
	"sallyport/internal/errkind"
	"sallyport/internal/runtime"
	"sallyport/internal/runtime/catalog"
	"sallyport/internal/sandbox/sandboxtest"
	"sallyport/internal/spec"
	"sallyport/internal/template"
)

// farm is a scene for clients, with a config file that the test can edit and agents
// that answer as it says.
type farm struct {
	sandboxtest.Scene
	file       *atomic.Pointer[spec.Spec]
	sick, busy *sync.Map // by instance
	checks     *atomic.Int64
}

func newFarm(t *testing.T, c config.Capacity, options ...func(*backend.Options)) farm {
	f := farm{file: new(atomic.Pointer[spec.Spec]), sick: new(sync.Map), busy: new(sync.Map), checks: new(atomic.Int64)}
	f.Scene = sandboxtest.NewScene(t, append(options, func(o *backend.Options) {
		usual := o.Pool.Template
		o.Pool.Capacity, o.Pool.Template = c, func(choice template.Choice) (spec.Spec, error) {
			if wanted := f.file.Load(); wanted != nil {
				return *wanted, nil
			}
			return usual(choice)
		}
	})...)
	f.Runtime.Serve(func(i *sandboxtest.Instance, _ uint16) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if _, busy := f.busy.Load(i.Name); strings.HasSuffix(r.URL.Path, "/activity") {
				if _, sick := f.sick.Load(i.Name); sick {
					w.WriteHeader(http.StatusInternalServerError)
				}
				fmt.Fprintf(w, `{"busy": %v}`, busy)
				return
			}
			f.checks.Add(1)
			if _, sick := f.sick.Load(i.Name); sick {
				w.WriteHeader(http.StatusInternalServerError)
			}
			fmt.Fprint(w, `{"success": true, "home_dir": "/root"}`)
		})
	})
	return f
}

// editFile makes the file allow these rules.
func (f farm) editFile(allow ...string) {
	wanted := f.Spec(allow...)
	wanted.Idle = true
	f.file.Store(&wanted)
}

func (f farm) claimAs(ctx context.Context, client, id string) (info api.Sandbox, created bool, err error) {
	wanted, err := f.Pool.SpecFor(client)
	if err != nil {
		return api.Sandbox{}, false, err
	}
	s, created, err := f.Pool.Claim(ctx, id, wanted)
	if err == nil {
		info = s.Info()
	}
	return info, created, err
}

func (f farm) tryClaim(id string) error {
	_, _, err := f.claimAs(f.Context(), "ci", id)
	return err
}

func (f farm) claim(id string) *sandboxtest.Instance {
	f.Helper()
	info, _, err := f.claimAs(f.Context(), "ci", id)
	if f.OK(err); info.State != api.StateRunning {
		f.Fatalf("the claimed sandbox is %s", info.State)
	}
	return f.Runtime.Instance(info.Instance)
}

func (f farm) release(id string) {
	f.Helper()
	f.OK(f.Pool.Release(f.Get(id)))
}

func TestConcurrentClaimsOfOneIDMakeOneSandbox(t *testing.T) {
	f := newFarm(t, config.Capacity{Replicas: 1, Overflow: config.OverflowReject})
	var created atomic.Int64
	var instances sync.Map
	var group sync.WaitGroup
	for range 16 {
		group.Go(func() {
			info, made, err := f.claimAs(t.Context(), "ci", "a")
			if instances.Store(info.Instance, true); err != nil || info.State != api.StateRunning {
				t.Errorf("got %s, %v", info.State, err)
			} else if made {
				created.Add(1)
			}
		})
	}
	group.Wait()
	box := f.claim("a")
	instances.Delete(box.Name)
	for other := range instances.Range {
		t.Errorf("a claim got the instance %v", other)
	}
	if created.Load() != 1 || f.Runtime.Calls(sandboxtest.Create) != 1 {
		t.Errorf("%d claims made it, in %d calls", created.Load(), f.Runtime.Calls(sandboxtest.Create))
	}
}

func TestIDs(t *testing.T) {
	f := newFarm(t, config.Capacity{})
	if first := f.claim(""); f.claim("") == first {
		t.Error("two claims without an id share a sandbox")
	}
	f.WantError(f.tryClaim("../a"), errkind.Invalid)
	_, err := f.Fleet.Get("unknown", "")
	f.WantError(err, errkind.NotFound)

	f.claim("a")
	f.release("a")
	_, _, err = f.claimAs(t.Context(), "another", "a")
	f.WantError(err, errkind.Conflict)
	f.AwaitState("a", api.StateReleased)

	wanted := f.Spec()
	wanted.Idle = true
	f.Create("own", wanted)
	f.WantError(f.tryClaim("own"), errkind.Conflict)
	f.WantError(f.Pool.Release(f.Get("own")), errkind.Conflict)
}

func TestReclaimChecksHealth(t *testing.T) {
	f := newFarm(t, config.Capacity{Replicas: 2, Overflow: config.OverflowReject})
	box := f.claim("a")
	if f.claim("a"); f.checks.Load() != 0 {
		t.Error("a sandbox in use was checked")
	}
	f.release("a")
	f.release("a")
	f.Open()
	f.AwaitState("a", api.StateReleased)
	if f.claim("b") == box {
		t.Fatal("a used sandbox passed to another id")
	}
	if f.claim("a") != box || f.checks.Load() != 1 {
		t.Fatalf("want the same sandbox after one check, not %d", f.checks.Load())
	}

	f.release("a")
	f.sick.Store(box.Name, true)
	if f.claim("a") != box || f.Runtime.Calls(sandboxtest.Stop) != 1 || f.Runtime.Calls(sandboxtest.Start) != 1 {
		t.Error("the sick sandbox was not started again, with its files")
	}

	f.release("a")
	box.Edit(func(i *runtime.Instance) { i.Paused = true })
	if err := f.tryClaim("a"); err == nil || !strings.Contains(err.Error(), "is paused") || f.Runtime.Calls(sandboxtest.Stop) != 1 {
		t.Errorf("claiming a paused sandbox gave %v", err)
	}
}

func TestRecentReleaseSkipsTheHealthCheck(t *testing.T) {
	f := newFarm(t, config.Capacity{HealthCheckSkip: time.Hour})
	box := f.claim("a")
	f.release("a")
	f.sick.Store(box.Name, true)
	if f.claim("a") != box || f.checks.Load() != 0 {
		t.Error("it was checked")
	}
}

func TestReleasedSandboxKeepsItsFilesThrough(t *testing.T) {
	for name, trouble := range map[string]func(farm, *sandboxtest.Instance){
		"a reboot": func(f farm, _ *sandboxtest.Instance) { f.Reboot() },
		"an outage of the engine": func(f farm, _ *sandboxtest.Instance) {
			f.Runtime.SetReachable(false)
			f.WantError(f.tryClaim("a"), errkind.Unavailable)
			f.Runtime.SetReachable(true)
		},
		"the loss of its sidecar": func(f farm, box *sandboxtest.Instance) {
			f.Runtime.Fail(sandboxtest.Relink, sandboxtest.ErrInjected)
			box.KillSidecar()
			f.WantError(f.tryClaim("a"), errkind.Unavailable)
			f.Runtime.Fail(sandboxtest.Relink, nil)
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFarm(t, config.Capacity{})
			box := f.claim("a")
			f.release("a")
			trouble(f, box)
			if f.claim("a") != box || !box.Running() {
				t.Error("it was replaced")
			}
		})
	}
}

func TestClaimReplacesAStoppedSandboxThatWasRemovedByHand(t *testing.T) {
	f := newFarm(t, config.Capacity{})
	box := f.claim("a")
	box.Stop(runtime.Exit{}, "")
	f.AwaitState("a", api.StateStopped)
	box.Delete()
	if f.claim("a") == nil {
		t.Error("the claim names a sandbox that is not there")
	}
}

func TestClientsSurvivorGetsTheFilesPolicyFirst(t *testing.T) {
	f := newFarm(t, config.Capacity{})
	f.editFile(listed)
	running, stopped := f.claim("running"), f.claim("stopped")
	own := f.Create("own", *f.file.Load())
	stopped.Stop(runtime.Exit{}, "")
	f.AwaitState("stopped", api.StateStopped)
	conn := f.Dial(running, listed)

	f.Close()
	f.editFile(unlisted)
	f.Open()
	f.claim("running")
	f.claim("stopped")
	f.WantReach(listed, false, running, stopped)
	f.WantReach(unlisted, true, running, stopped)
	f.AwaitCut(conn)
	f.AwaitState("own", api.StateRunning)
	f.WantReach(listed, true, own) // the user's file is read only by 'reload'
}

func TestIdleTimeout(t *testing.T) {
	f := newFarm(t, config.Capacity{IdleTimeout: 200 * time.Millisecond})
	const grace = 2500 * time.Millisecond // traffic is reported once a second
	f.editFile(listed)
	f.Create("own", *f.file.Load())
	var settingUp []func() // each is in use until all are ready, however long that takes
	claim := func(id string, grace time.Duration) *sandboxtest.Instance {
		wanted := *f.file.Load()
		wanted.Client, wanted.IdleGrace = "ci", grace
		box := f.Create(id, wanted)
		settingUp = append(settingUp, f.Get(id).Use())
		return box
	}
	f.busy.Store(claim("command", grace).Name, true)
	f.sick.Store(claim("silent", grace).Name, true)
	claim("call", grace)
	done := f.Get("call").Use()
	claim("stopped", grace).Stop(runtime.Exit{}, "")
	f.Runtime.Fail(sandboxtest.Relink, sandboxtest.ErrInjected)
	claim("unreachable", grace).KillSidecar()
	conn := f.Dial(claim("traffic", grace), listed)
	refused := claim("refused", grace+300*time.Millisecond) // so it is the last to be due
	f.AwaitState("stopped", api.StateStopped)
	f.AwaitState("unreachable", api.StateReconnecting)
	for _, ready := range settingUp {
		ready()
	}

	et.Eventually(t, "the unused sandbox goes", func() bool {
		time.Sleep(50 * time.Millisecond) // paces the traffic, since each refusal is a record
		return conn.Works() && !refused.Reaches(unlisted) && !slices.Contains(f.IDs(), "refused")
	})
	f.WantIDs("call", "command", "own", "silent", "stopped", "traffic", "unreachable")

	done()
	f.busy.Clear()
	f.sick.Clear()
	conn.Close()
	et.Eventually(t, "the others follow", func() bool { return slices.Equal(f.IDs(), []string{"own", "stopped", "unreachable"}) })
}

func TestSandboxOnAnotherEngineIsNeitherStartedNorReplaced(t *testing.T) {
	var away bool
	f := newFarm(t, config.Capacity{}, func(o *backend.Options) {
		if away {
			o.Runtimes[catalog.Docker] = sandboxtest.AnotherEngine{Runtime: sandboxtest.NewRuntime(t)}
		}
	})
	box := f.claim("a")
	f.release("a")
	away = true
	f.Open()
	f.AwaitState("a", api.StateStopped)
	f.WantError(f.tryClaim("a"), errkind.Conflict)
	f.WantError(f.Start("a"), errkind.Conflict)
	away = false
	f.Open()
	if f.claim("a") != box {
		t.Error("it was replaced")
	}
}

func TestTighteningWaitsForNoHealthCheck(t *testing.T) {
	f := newFarm(t, config.Capacity{})
	f.editFile(listed)
	box := f.claim("a")
	f.release("a")
	asked, answer := make(chan struct{}), make(chan struct{})
	var first sync.Once
	f.Runtime.Serve(func(*sandboxtest.Instance, uint16) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			first.Do(func() { close(asked) })
			select {
			case <-answer:
			case <-r.Context().Done():
			}
			fmt.Fprint(w, `{"success": true, "home_dir": "/root"}`)
		})
	})
	claimed := make(chan error, 1)
	go func() { claimed <- f.tryClaim("a") }()
	<-asked
	f.OK(f.Revoke("a", listed))
	f.WantReach(listed, false, box)
	if len(claimed) > 0 {
		t.Error("the health check ended first")
	}
	close(answer)
	f.OK(<-claimed)
}
