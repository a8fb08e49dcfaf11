package sandbox_test

import (
	"strings"
	"testing"
	"time"

	"sallyport/api"
	"sallyport/internal/errkind"
	"sallyport/internal/runtime"
	"sallyport/internal/sandbox"
	"sallyport/internal/sandbox/sandboxtest"
)

func TestAnEndThatIsNotConfirmedSaysWhenTheNetworkEnds(t *testing.T) {
	s := sandboxtest.NewScene(t, withLease(new(time.Hour)))
	s.Create("seen", s.Spec(listed))
	cut := s.Create("cut", s.Spec(listed))
	s.Runtime.Fail(sandboxtest.Confirm, sandboxtest.ErrInjected)
	err := s.Get("seen").Stop(t.Context())
	if s.WantError(err, errkind.Unavailable); !strings.Contains(err.Error(), "they have no network") {
		s.Errorf("after its proxy's last records: %v", err)
	}

	s.Runtime.Fail(sandboxtest.Control, sandboxtest.ErrInjected)
	cut.Sidecar().CutControl()
	cut.Stop(runtime.Exit{Code: 137}, "") // as the runtime reports its own order
	s.AwaitState("cut", api.StateStopped)
	box := s.Get("cut")
	stopped, revoked := box.Stop(t.Context()), s.Revoke("cut", listed)
	s.OK(box.Remove(sandbox.Requested("a test")))
	if code := errkind.Code(box.ConfirmEnd(t.Context())); code != api.CodeEndUnconfirmed {
		s.Errorf("a client would retry the code %q, and be told of success", code)
	}
	for _, err := range []error{stopped, revoked, box.ConfirmEnd(t.Context())} {
		if time.Until(promised(s, err)) < 30*time.Minute {
			s.Errorf("too early: %v", err)
		}
	}
}
