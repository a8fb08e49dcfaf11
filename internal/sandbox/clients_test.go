package sandbox_test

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

	"sallyport/internal/config"
	et "sallyport/internal/egress/egresstest"
	"sallyport/internal/errkind"
	"sallyport/internal/runtime"
	"sallyport/internal/sandbox"
	"sallyport/internal/sandbox/sandboxtest"
)

// farm is a scene for clients, with a config file that the test can edit and agents
// that answer as it says.
type farm struct {
	scene
	file       *atomic.Pointer[sandbox.Spec]
	sick, busy *sync.Map // by instance
	checks     *atomic.Int64
}

func newFarm(t *testing.T, c config.Capacity, options ...func(*sandbox.Options)) farm {
	f := farm{file: new(atomic.Pointer[sandbox.Spec]), sick: new(sync.Map), busy: new(sync.Map), checks: new(atomic.Int64)}
	f.scene = newScene(t, append(options, func(o *sandbox.Options) {
		usual := o.Template
		o.Capacity, o.Template = c, func() (sandbox.Spec, error) {
			if spec := f.file.Load(); spec != nil {
				return *spec, nil
			}
			return usual()
		}
	})...)
	f.Runtime.Serve(func(i *sandboxtest.Instance, _ uint16) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if _, busy := f.busy.Load(i.Name); strings.HasSuffix(r.URL.Path, "/activity") {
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
	spec := f.Spec(allow...)
	spec.Idle = true
	f.file.Store(&spec)
}

func (f farm) claimAs(ctx context.Context, client, id string) (sandbox.Info, bool, error) {
	spec, err := f.Fleet.SpecFor(client)
	if err != nil {
		return sandbox.Info{}, false, err
	}
	return f.Fleet.Claim(ctx, id, spec)
}

func (f farm) tryClaim(id string) error {
	_, _, err := f.claimAs(f.Context(), "ci", id)
	return err
}

func (f farm) claim(id string) *sandboxtest.Instance {
	f.Helper()
	info, _, err := f.claimAs(f.Context(), "ci", id)
	if f.ok(err); info.State != sandbox.Running {
		f.Fatalf("the claimed sandbox is %s", info.State)
	}
	return f.Runtime.Instance(info.Instance)
}

func (f farm) release(id string) {
	f.Helper()
	info, err := f.Fleet.Get(id)
	f.ok(err)
	f.ok(f.Fleet.Release(id, info.Instance))
}

func (s scene) ids() (ids []string) {
	for _, info := range s.Fleet.List() {
		ids = append(ids, info.ID)
	}
	slices.Sort(ids)
	return ids
}

func (s scene) wantIDs(want ...string) {
	s.Helper()
	if got := s.ids(); !slices.Equal(got, want) {
		s.Fatalf("the fleet has %q, want %q", got, want)
	}
}

// gate holds calls of a step until open is called. entered gets each call's instance.
func (s scene) gate(step sandboxtest.Step) (entered <-chan string, open func()) {
	calls, opened := make(chan string, 100), make(chan struct{})
	s.Runtime.Before(step, func(ctx context.Context, instance string) error {
		select {
		case calls <- instance:
		default:
		}
		select {
		case <-opened:
		case <-ctx.Done():
		}
		return nil
	})
	open = sync.OnceFunc(func() { close(opened) })
	s.Cleanup(open)
	return calls, open
}

// reboot stops everything, and opens a launcher whose supervisor does not notice.
func (s scene) reboot() {
	s.Close()
	for _, box := range s.Runtime.Instances() {
		box.Stop(runtime.Exit{Code: 255}, "")
		box.KillSidecar()
	}
	var first atomic.Bool
	waiting := make(chan struct{})
	s.Runtime.Before(sandboxtest.Wait, func(ctx context.Context, _ string) error {
		if !first.Swap(true) {
			close(waiting)
			<-ctx.Done()
		}
		return nil
	})
	s.Open()
	<-waiting
}

func TestConcurrentClaimsOfOneIDMakeOneSandbox(t *testing.T) {
	f := newFarm(t, config.Capacity{Replicas: 1, Overflow: config.OverflowReject})
	var created atomic.Int64
	var instances sync.Map
	var group sync.WaitGroup
	for range 16 {
		group.Go(func() {
			info, made, err := f.claimAs(t.Context(), "ci", "a")
			if instances.Store(info.Instance, true); err != nil || info.State != sandbox.Running {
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
	f.wantError(f.tryClaim("../a"), errkind.Invalid)
	_, err := f.Fleet.Get("unknown")
	f.wantError(err, errkind.NotFound)

	f.claim("a")
	f.release("a")
	_, _, err = f.claimAs(t.Context(), "another", "a")
	f.wantError(err, errkind.Conflict)
	f.AwaitState("a", sandbox.Released)

	spec := f.Spec()
	spec.Idle = true
	own := f.Create("own", spec)
	f.wantError(f.tryClaim("own"), errkind.Conflict)
	f.wantError(f.Fleet.Release("own", own.Name), errkind.Conflict)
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
	f.AwaitState("a", sandbox.Released)
	if f.claim("b") == box {
		t.Fatal("a used sandbox passed to another id")
	}
	if f.claim("a") != box || f.checks.Load() != 1 {
		t.Fatalf("want the same sandbox after one check, not %d", f.checks.Load())
	}

	f.release("a")
	f.sick.Store(box.Name, true)
	if f.claim("a") == box || box.Running() {
		t.Error("the sick sandbox was kept")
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
		"a reboot": func(f farm, _ *sandboxtest.Instance) { f.reboot() },
		"an outage of the engine": func(f farm, _ *sandboxtest.Instance) {
			f.Runtime.SetReachable(false)
			f.wantError(f.tryClaim("a"), errkind.Unavailable)
			f.Runtime.SetReachable(true)
		},
		"the loss of its sidecar": func(f farm, box *sandboxtest.Instance) {
			f.Runtime.Fail(sandboxtest.Relink, errInjected)
			box.KillSidecar()
			f.wantError(f.tryClaim("a"), errkind.Unavailable)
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
	f.AwaitState("a", sandbox.Stopped)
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
	f.AwaitState("stopped", sandbox.Stopped)
	conn := f.open(running, listed)

	f.Close()
	f.editFile(unlisted)
	f.Open()
	f.claim("running")
	f.claim("stopped")
	f.wantReach(listed, false, running, stopped)
	f.wantReach(unlisted, true, running, stopped)
	f.awaitCut(conn)
	f.AwaitState("own", sandbox.Running)
	f.wantReach(listed, true, own) // the user's file is read only by 'reload'
}

func TestIdleTimeout(t *testing.T) {
	f := newFarm(t, config.Capacity{IdleTimeout: 200 * time.Millisecond})
	const grace = 2500 * time.Millisecond // traffic is reported once a second
	f.editFile(listed)
	f.Create("own", *f.file.Load())
	var settingUp []func() // each is in use until all are ready, however long that takes
	claim := func(id string, grace time.Duration) *sandboxtest.Instance {
		spec := *f.file.Load()
		spec.Client, spec.IdleGrace = "ci", grace
		box := f.Create(id, spec)
		settingUp = append(settingUp, f.Fleet.Use(id, box.Name))
		return box
	}
	f.busy.Store(claim("command", grace).Name, true)
	done := f.Fleet.Use("call", claim("call", grace).Name)
	claim("stopped", grace).Stop(runtime.Exit{}, "")
	f.Runtime.Fail(sandboxtest.Relink, errInjected)
	claim("unreachable", grace).KillSidecar()
	conn := f.open(claim("traffic", grace), listed)
	refused := claim("refused", grace+300*time.Millisecond) // so it is the last to be due
	f.AwaitState("stopped", sandbox.Stopped)
	f.AwaitState("unreachable", sandbox.Reconnecting)
	for _, ready := range settingUp {
		ready()
	}

	et.Eventually(t, "the unused sandbox goes", func() bool {
		time.Sleep(50 * time.Millisecond) // paces the traffic, since each refusal is a record
		return conn.Works() && !refused.Reaches(unlisted) && !slices.Contains(f.ids(), "refused")
	})
	f.wantIDs("call", "command", "own", "stopped", "traffic", "unreachable")

	done()
	f.busy.Clear()
	conn.Close()
	et.Eventually(t, "the others follow", func() bool { return slices.Equal(f.ids(), []string{"own", "stopped", "unreachable"}) })
}
