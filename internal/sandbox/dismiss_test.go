package sandbox_test

import (
	"errors"
	"testing"

	"sallyport/internal/allowlist"
	et "sallyport/internal/egress/egresstest"
	"sallyport/internal/record"
	"sallyport/internal/runtime"
	"sallyport/internal/sandbox"
	"sallyport/internal/sandbox/sandboxtest"
	"sallyport/internal/spec"
)

func foreground(s sandboxtest.Scene, mounts ...runtime.Mount) spec.Spec {
	wanted := s.Spec()
	wanted.Foreground, wanted.Config.Mounts = true, mounts
	return wanted
}

func TestARunDoesNotWaitForItsContainersToGo(t *testing.T) {
	s := sandboxtest.NewScene(t)
	box := s.Create("box", foreground(s, runtime.Mount{HostPath: t.TempDir(), ContainerPath: "/w"}))
	entered, open := s.Gate(sandboxtest.Remove)
	defer open()
	s.OK(s.Get("box").Remove(sandbox.OwnerLeft))
	<-entered

	if box.Running() {
		t.Error("it can still write to its mount")
	}
	s.WantIDs()
	awaitOrphans(s)
	if n := len(records(s, "box", record.Removal)); n != 1 {
		t.Errorf("%d removals are recorded", n)
	}
	s.Create("box", foreground(s)) // the name is free
}

func TestWhatARunLeftGoesQuietlyWithTheNextLauncher(t *testing.T) {
	s := sandboxtest.NewScene(t)
	s.Create("box", foreground(s))
	s.Runtime.Fail(sandboxtest.Remove, errors.New("busy"))
	s.OK(s.Get("box").Remove(sandbox.OwnerLeft))
	s.Close()
	s.Open()
	awaitOrphans(s)

	s.Runtime.Before(sandboxtest.Remove, nil)
	et.Eventually(s, "it is removed", func() bool { return len(s.Runtime.Instances()) == 0 })
	if removals, gaps := records(s, "box", record.Removal), records(s, "box", record.Gap); len(removals) != 1 || len(gaps) != 0 {
		t.Errorf("got the removals %+v and the gaps %+v", removals, gaps)
	}
}

func TestARunWaitsForARemovalThatSomeoneCouldNotice(t *testing.T) {
	for name, edit := range map[string]func(*spec.Spec){
		"a named volume":     func(w *spec.Spec) { w.Config.Mounts = []runtime.Mount{{Volume: "cache", ContainerPath: "/c"}} },
		"the user's network": func(w *spec.Spec) { w.Config.Network.Uplink = "mine" },
		"forwarded packets":  func(w *spec.Spec) { w.Config.Network.Mode = allowlist.Open },
		"no foreground":      func(w *spec.Spec) { w.Foreground = false },
	} {
		t.Run(name, func(t *testing.T) {
			s := sandboxtest.NewScene(t)
			wanted := foreground(s)
			edit(&wanted)
			s.Create("box", wanted)
			busy := errors.New("busy")
			s.Runtime.Fail(sandboxtest.Remove, busy)
			s.WantError(s.Get("box").Remove(sandbox.OwnerLeft), busy)
		})
	}
}

func TestAPairWithoutASandboxIsLeftAloneOnlyWhileItIsReady(t *testing.T) {
	s := sandboxtest.NewScene(t)
	pair := s.Create("pair", s.Spec())
	pair.Edit(func(i *runtime.Instance) {
		*i = runtime.Instance{ID: "never", Missing: true, Unused: true, Ready: true}
	})
	loseState(s)
	lists := s.Runtime.Calls(sandboxtest.List)
	et.Eventually(s, "a sweep has ended", func() bool { return s.Runtime.Calls(sandboxtest.List) >= lists+2 })
	if len(s.Runtime.Instances()) != 1 {
		t.Fatal("it was removed")
	}

	pair.Edit(func(i *runtime.Instance) { i.Ready = false })
	s.Close()
	s.Open()
	et.Eventually(s, "it is removed", func() bool { return len(s.Runtime.Instances()) == 0 })
	if logged := append(records(s, "never", record.Gap), records(s, "never", record.Removal)...); len(logged) > 0 {
		t.Errorf("the log has %+v of a sandbox that never was", logged)
	}
}
