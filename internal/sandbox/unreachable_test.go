package sandbox_test

import (
	"strings"
	"testing"
	"time"

	et "sallyport/internal/egress/egresstest"
	"sallyport/internal/sandbox/sandboxtest"
)

func TestACallToAPodOutOfReachSaysWhy(t *testing.T) {
	s := sandboxtest.NewScene(t, withLease(new(time.Hour)))
	s.Create("a", s.Spec(listed))
	s.Runtime.SetReachable(false)
	et.Eventually(s, "the error has the runtime's reason", func() bool {
		err := s.Get("a").Agent().Health(t.Context())
		return err != nil && strings.Contains(err.Error(), sandboxtest.ErrUnreachable.Error())
	})
}
