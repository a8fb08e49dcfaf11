package sandbox_test

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"

	"sallyport/internal/approval"
	"sallyport/internal/config"
	et "sallyport/internal/egress/egresstest"
	"sallyport/internal/errkind"
	"sallyport/internal/runtime"
	"sallyport/internal/sandbox"
	"sallyport/internal/sandbox/sandboxtest"
)

func (s scene) start(id string) error {
	_, err := s.Fleet.Start(s.Context(), id, func(runtime.Progress) {})
	return err
}

// createStopped makes the sandbox "a", whose one-off command has ended with code 3.
func (s scene) createStopped() *sandboxtest.Instance {
	spec := s.Spec(listed)
	spec.Command = []string{"migrate"}
	box := s.Create("a", spec)
	box.Stop(runtime.Exit{Code: 3}, "")
	s.wantStopped(box)
	return box
}

func (s scene) wantStopped(box *sandboxtest.Instance) {
	s.Helper()
	info := s.AwaitState("a", sandbox.Stopped)
	et.Eventually(s, "its sidecar is gone", func() bool { return box.Sidecar() == nil })
	if box.Running() || s.Runtime.Instance(box.Name) == nil || info.ExitCode == nil || *info.ExitCode != 3 {
		s.Fatalf("want it stopped as it was, with its files; got %+v", info)
	}
}

func TestStartKeepsGrantsAndRerunsNoCommand(t *testing.T) {
	s := newScene(t)
	box := s.createStopped()
	s.ok(s.allow("a", unlisted, approval.Sandbox))
	s.ok(s.revoke("a", listed))
	s.restart()
	s.ok(s.start("a"))
	s.ok(s.start("a"))
	if _, commands := box.Started(); len(commands) > 0 || s.Runtime.Calls(sandboxtest.Start) != 1 {
		t.Errorf("%d starts ran %+v", s.Runtime.Calls(sandboxtest.Start), commands)
	}
	s.wantReach(unlisted, true, box)
	s.wantReach(listed, false, box)

	box.KillSidecar()
	et.Eventually(t, "it is supervised again", func() bool { return box.Reaches(unlisted) })
}

func TestStartJustAfterARebootRunsTheImagesCommand(t *testing.T) {
	s := newScene(t)
	box := s.Create("a", s.Spec(listed))
	s.reboot()
	s.ok(s.start("a"))
	if _, commands := box.Started(); !box.Running() || len(commands) != 1 || !slices.Equal(commands[0].Args, []string{"sleep"}) {
		t.Errorf("running: %v, with %+v", box.Running(), commands)
	}
	s.wantReach(listed, true, box)
}

func TestFailedStartLeavesItStopped(t *testing.T) {
	for _, step := range []sandboxtest.Step{sandboxtest.Start, sandboxtest.Control, sandboxtest.AgentConfigure} {
		t.Run(string(step), func(t *testing.T) {
			s := newScene(t)
			box := s.createStopped()
			s.Runtime.Fail(step, fmt.Errorf("%w, or so it seems", errkind.Gone))
			if s.start("a") == nil {
				t.Fatal("it started")
			}
			s.wantStopped(box)
			s.Runtime.Fail(step, nil)
			s.restart()
			s.wantStopped(box)
			s.ok(s.start("a"))
			s.wantReach(listed, true, box)
		})
	}
}

func TestStartCutShortByAnOutageIsUndoneLater(t *testing.T) {
	for name, restart := range map[string]bool{"by the same launcher": false, "by the next": true} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			box := s.createStopped()
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			s.Runtime.Before(sandboxtest.AgentConfigure, func(context.Context, string) error {
				s.Runtime.SetReachable(false)
				cancel()
				return errInjected
			})
			if _, err := s.Fleet.Start(ctx, "a", func(runtime.Progress) {}); err == nil {
				t.Fatal("it started")
			}
			if restart {
				s.Open()
			}
			s.wantReach(listed, true, box)
			s.wantError(s.revoke("a", listed), sandboxtest.ErrUnreachable)
			s.Runtime.SetReachable(true)
			s.wantStopped(box)
		})
	}
}

func TestStoppedSandboxLosesItsSidecarInTheEnd(t *testing.T) {
	for name, restart := range map[string]bool{"by the same launcher": false, "by the next": true} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			box := s.Create("a", s.Spec())
			s.Runtime.Fail(sandboxtest.Unlink, errInjected)
			box.Stop(runtime.Exit{Code: 3}, "")
			s.AwaitState("a", sandbox.Stopped)
			et.Eventually(t, "the removal has failed", func() bool { return s.Runtime.Calls(sandboxtest.Unlink) > 1 })
			if restart {
				s.Open()
			}
			s.Runtime.Fail(sandboxtest.Unlink, nil)
			s.wantStopped(box)
		})
	}
}

func TestSandboxRemovedByHandIsForgotten(t *testing.T) {
	s := newScene(t)
	s.createStopped().Delete()
	s.Create("running", s.Spec()).Delete()
	et.Eventually(t, "both are forgotten", func() bool { return len(s.ids()) == 0 })
}

func TestForegroundSandboxGoesWithItsLastOwner(t *testing.T) {
	s := newScene(t)
	spec := s.Spec()
	spec.Foreground = true
	box := s.Create("a", spec)
	own := func() context.CancelFunc {
		ctx, leave := context.WithCancel(t.Context())
		s.ok(s.Fleet.Own(ctx, "a", box.Name))
		return leave
	}
	leave := own()
	s.Close()
	leave()
	s.restart("a")
	own()()
	et.Eventually(t, "it is removed", func() bool { return len(s.Runtime.Instances())+len(s.ids()) == 0 })
}

type upgrader struct {
	runtime.Runtime
	outdated func(runtime.Plan) (bool, error)
}

func (u upgrader) Outdated(_ context.Context, p runtime.Plan) (bool, error) { return u.outdated(p) }

func TestOutdatedSidecarIsReplacedOnceItHasThePolicy(t *testing.T) {
	var old, current *sandboxtest.Instance
	var oldAsked, currentAsked atomic.Int64
	s := newScene(t, func(o *sandbox.Options) {
		o.Runtimes[config.RuntimeDocker] = upgrader{o.Runtimes[config.RuntimeDocker], func(p runtime.Plan) (bool, error) {
			if p.Instance == current.Name {
				currentAsked.Add(1)
				return false, nil
			}
			if old.Reaches(listed) {
				t.Error("the old sidecar still has the old policy")
			}
			if oldAsked.Add(1) == 1 {
				return false, errInjected
			}
			return true, nil
		}}
	})
	old, current = s.Create("old", s.Spec(listed, unlisted)), s.Create("current", s.Spec(listed))
	sidecar, conn := old.Sidecar(), s.open(current, listed)
	s.Runtime.SetReachable(false)
	s.wantError(s.revoke("old", listed), sandboxtest.ErrUnreachable)
	s.Open()
	s.Runtime.SetReachable(true)

	et.Eventually(t, "there is a new sidecar", func() bool { return currentAsked.Load() > 0 && old.Sidecar() != sidecar && old.Reaches(unlisted) })
	s.wantReach(listed, false, old)
	if !conn.Works() || s.Runtime.Calls(sandboxtest.Start) > 0 {
		t.Error("more than that sidecar was replaced")
	}
}

func TestSandboxOnAnotherEngineIsNeitherStartedNorReplaced(t *testing.T) {
	var away bool
	f := newFarm(t, config.Capacity{}, func(o *sandbox.Options) {
		if away {
			o.Runtimes[config.RuntimeDocker] = anotherEngine{sandboxtest.NewRuntime(t)}
		}
	})
	box := f.claim("a")
	f.release("a")
	away = true
	f.Open()
	f.AwaitState("a", sandbox.Stopped)
	f.wantError(f.tryClaim("a"), errkind.Conflict)
	f.wantError(f.start("a"), errkind.Conflict)
	away = false
	f.Open()
	if f.claim("a") != box {
		t.Error("it was replaced")
	}
}

func TestStoppedSandboxNeedsItsLauncherOnlyIfPeersWouldRemoveIt(t *testing.T) {
	for _, leased := range []bool{false, true} {
		t.Run(fmt.Sprint(leased), func(t *testing.T) {
			s := newScene(t, func(o *sandbox.Options) { o.Leased = leased })
			s.createStopped()
			if s.Fleet.LastUsed().IsZero() == leased {
				t.Errorf("it was last used at %v", s.Fleet.LastUsed())
			}
		})
	}
}
