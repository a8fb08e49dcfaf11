package sandbox_test

import (
	"context"
	"net"
	"os"
	"strconv"
	"strings"
	"testing"

	"sallyport/internal/allowlist"
	"sallyport/internal/approval"
	"sallyport/internal/config"
	et "sallyport/internal/egress/egresstest"
	"sallyport/internal/errkind"
	"sallyport/internal/record"
	"sallyport/internal/runtime"
	"sallyport/internal/sandbox"
	"sallyport/internal/sandbox/sandboxtest"
)

func TestSidecarIsReplacedWithTheCurrentPolicy(t *testing.T) {
	for name, fault := range map[string]func(*sandboxtest.Instance){
		"it dies":        (*sandboxtest.Instance).KillSidecar,
		"its link broke": func(box *sandboxtest.Instance) { box.Sidecar().BreakLink() },
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			box := s.Create("a", s.Spec(listed))
			s.ok(s.revoke("a", listed))
			s.ok(s.allow("a", unlisted, approval.Sandbox))
			old := box.Sidecar()
			fault(box)
			et.Eventually(t, "there is a new sidecar", func() bool { return box.Sidecar() != old && box.Reaches(unlisted) })
			s.wantReach(listed, false, box)
		})
	}
}

func TestRestartKeepsSandboxAndSidecar(t *testing.T) {
	s := newScene(t)
	conn := s.open(s.Create("a", s.Spec(listed)), listed)
	s.restart("a")
	if !conn.Works() {
		t.Error("a restart of the launcher cut a connection")
	}
}

func TestUnacknowledgedTighteningKillsTheSidecar(t *testing.T) {
	s := newScene(t)
	box := s.Create("a", s.Spec(listed, unlisted))
	conn := s.open(box, listed)
	box.Sidecar().Deafen()
	s.ok(s.revoke("a", listed))
	if conn.Works() {
		t.Error("the revocation succeeded with the old sidecar still relaying")
	}
	s.wantReach(listed, false, box)
	s.wantReach(unlisted, true, box)
}

func TestSandboxHasNoNetworkWhileItsSidecarCannotBeReplaced(t *testing.T) {
	s := newScene(t)
	box := s.Create("a", s.Spec(listed))
	s.ok(s.Fleet.SetMode("a", allowlist.Open, tester))
	conn := s.open(box, unlisted)

	s.Runtime.Fail(sandboxtest.Relink, errInjected)
	s.wantError(s.Fleet.SetMode("a", allowlist.Allowlist, tester), errkind.Unavailable)
	if conn.Works() || box.Sidecar() != nil {
		t.Error("the open sidecar is still there")
	}
	s.Runtime.Fail(sandboxtest.Relink, nil)
	s.AwaitState("a", sandbox.Running)
	s.wantReach(listed, true, box)
	s.wantReach(unlisted, false, box)
	if box.Plan().Forward {
		t.Error("the new sidecar forwards packets")
	}
}

func TestTighteningThatCannotBeDeliveredFailsAndIsDeliveredLater(t *testing.T) {
	for name, restart := range map[string]bool{"by the same launcher": false, "by the next": true} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			box := s.Create("a", s.Spec(listed))
			conn := s.open(box, listed)
			s.Runtime.SetReachable(false)
			if err := s.revoke("a", listed); err == nil || !strings.Contains(err.Error(), "may still be in force") {
				t.Fatalf("got %v", err)
			}
			if restart {
				s.Close()
			}
			s.Runtime.SetReachable(true)
			if restart {
				s.Open()
			}
			s.AwaitState("a", sandbox.Running)
			s.wantReach(listed, false, box)
			s.awaitCut(conn)
		})
	}
}

func TestSurvivorIsNotUsedBeforeItHasTheCurrentPolicy(t *testing.T) {
	s := newScene(t)
	box := s.Create("a", s.Spec(listed))
	s.Close()
	release := make(chan struct{})
	s.Runtime.Before(sandboxtest.Control, func(ctx context.Context, _ string) error {
		select {
		case <-release:
		case <-ctx.Done():
		}
		return nil
	})
	s.Open()
	s.AwaitState("a", sandbox.Reconnecting)
	revoked := make(chan error, 1)
	go func() { revoked <- s.revoke("a", listed) }()
	if s.wantReach(listed, true, box); len(revoked) > 0 {
		t.Error("a change was answered before the sidecar was reached")
	}
	close(release)
	s.ok(<-revoked)
	s.wantReach(listed, false, box)
}

func TestFailedCreationLeavesNothing(t *testing.T) {
	faults := map[string]func(scene, context.CancelFunc) (mend func()){
		"the database": func(s scene, _ context.CancelFunc) func() { return s.failWrites(s.Home.State(), "sandboxes") },
		"the caller leaves": func(s scene, cancel context.CancelFunc) func() {
			s.Runtime.Before(sandboxtest.Control, func(context.Context, string) error { cancel(); return nil })
			return func() { s.Runtime.Fail(sandboxtest.Control, nil) }
		},
		"the command fails at once": func(s scene, _ context.CancelFunc) func() {
			s.Runtime.Before(sandboxtest.AgentCheck, func(_ context.Context, instance string) error {
				s.Runtime.Instance(instance).Stop(runtime.Exit{Code: 3}, "\x1b[2J")
				return errInjected
			})
			return func() { s.Runtime.Fail(sandboxtest.AgentCheck, nil) }
		},
	}
	for _, step := range []sandboxtest.Step{sandboxtest.Create, sandboxtest.Control, sandboxtest.AgentConfigure, sandboxtest.AgentStart} {
		faults[string(step)] = func(s scene, _ context.CancelFunc) func() {
			s.Runtime.Fail(step, errInjected)
			return func() { s.Runtime.Fail(step, nil) }
		}
	}
	for name, fault := range faults {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			spec, port := s.Spec(), et.ReservePort(t).Port()
			spec.Ports = []sandbox.Port{{Host: port, Sandbox: 80}}
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			mend := fault(s, cancel)

			if _, err := s.Fleet.Create(ctx, "a", spec, func(runtime.Progress) {}); err == nil || strings.Contains(err.Error(), "\x1b") {
				t.Fatalf("got the error %q", err)
			}
			stored, _, err := s.Fleet.State.Load()
			if s.ok(err); len(stored)+len(s.Fleet.List())+len(s.Runtime.Instances()) > 0 {
				t.Errorf("%d are stored, %d listed and %d in the runtime", len(stored), len(s.Fleet.List()), len(s.Runtime.Instances()))
			}
			l, err := net.Listen("tcp", "127.0.0.1:"+strconv.Itoa(int(port)))
			s.ok(err)
			s.ok(l.Close())
			mend()
			s.Create("a", s.Spec())
		})
	}
}

func TestPolicyIsInForceBeforeTheCommandStarts(t *testing.T) {
	s := newScene(t)
	s.Runtime.Before(sandboxtest.AgentStart, func(_ context.Context, instance string) error {
		if box := s.Runtime.Instance(instance); !box.Reaches(listed) || box.Reaches(unlisted) {
			return errInjected
		}
		return nil
	})
	if _, commands := s.Create("a", s.Spec(listed)).Started(); len(commands) != 1 || !commands[0].Main {
		t.Errorf("the agent was told to start %+v", commands)
	}
}

func TestWhatAFailedCleanUpLeftGoesAtTheNextStart(t *testing.T) {
	s := newScene(t)
	kept := s.Create("kept", s.Spec(listed))
	s.Runtime.Fail(sandboxtest.AgentStart, errInjected)
	s.Runtime.Fail(sandboxtest.Remove, errInjected)
	if _, err := s.Fleet.Create(t.Context(), "a", s.Spec(), func(runtime.Progress) {}); err == nil || len(s.Runtime.Instances()) != 2 {
		t.Fatalf("got %v, with %d instances", err, len(s.Runtime.Instances()))
	}
	s.Runtime.Fail(sandboxtest.Remove, nil)
	s.restart("kept")
	et.Eventually(t, "the orphan is removed", func() bool { return len(s.Runtime.Instances()) == 1 })
	s.wantReach(listed, true, kept)
}

func TestStoppedSandboxLosesItsSidecar(t *testing.T) {
	s := newScene(t)
	box := s.Create("a", s.Spec(listed))
	box.Stop(runtime.Exit{Code: 137, OutOfMemory: true}, "")
	et.Eventually(t, "the sidecar is removed", func() bool { return box.Sidecar() == nil })
	s.restart()
	if info := s.AwaitState("a", sandbox.Stopped); *info.ExitCode != 137 || !info.OutOfMemory {
		t.Errorf("got %+v", info)
	}
}

func TestFailedRemovalAcknowledgesNoTighteningAndIsFinishedLater(t *testing.T) {
	s := newScene(t)
	box := s.Create("a", s.Spec(listed))
	s.Runtime.SetReachable(false)
	s.wantError(s.Fleet.Remove("a", ""), sandboxtest.ErrUnreachable)
	s.wantReach(listed, true, box)
	s.wantError(s.revoke("a", listed), sandboxtest.ErrUnreachable)
	s.Runtime.SetReachable(true)
	et.Eventually(t, "it is removed", func() bool { return len(s.Runtime.Instances())+len(s.Fleet.List()) == 0 })
}

func TestSandboxOnAnotherEngineGetsItsRevocationWhenThatIsBack(t *testing.T) {
	var away bool
	s := newScene(t, func(o *sandbox.Options) {
		if away {
			o.Runtimes[config.RuntimeDocker] = anotherEngine{sandboxtest.NewRuntime(t)}
		}
	})
	box := s.Create("a", s.Spec(listed))
	away = true
	s.restart()
	s.AwaitState("a", sandbox.Stopped)
	s.wantError(s.revoke("a", listed), errkind.Unavailable)
	away = false
	s.restart("a")
	s.wantReach(listed, false, box)
}

func TestReplacementThatWasCutShortIsCompleted(t *testing.T) {
	s := newScene(t)
	spec := s.Spec(listed)
	box := s.Create("a", spec)
	s.Runtime.Fail(sandboxtest.Unlink, errInjected)
	spec.Config.Network.Uplink = "another"
	_, err := s.Fleet.Reload("a", config.Policy{Network: spec.Config.Network}, "", tester)
	s.wantError(err, errInjected)
	s.Runtime.Fail(sandboxtest.Unlink, nil)
	et.Eventually(t, "it is on the new uplink", func() bool { return box.Plan().Config.Network.Uplink == "another" && box.Reaches(listed) })
}

func TestSurvivorsRecordsShowInANewLog(t *testing.T) {
	s := newScene(t)
	s.Create("earlier", s.Spec())
	s.ok(s.allow("earlier", listed, approval.Sandbox))
	s.Create("a", s.Spec())
	s.Close()
	s.ok(os.Remove(s.Home.Log()))
	s.restart("a")
	s.ok(s.allow("a", listed, approval.Sandbox))
	if r := s.awaitRecord("the grant", func(r record.Record) bool { return r.SandboxID == "a" }); r.ID <= s.AwaitState("a", sandbox.Running).LogStart {
		t.Errorf("the record %d does not count as the sandbox's", r.ID)
	}
}
