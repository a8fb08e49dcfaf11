package sandbox_test

import (
	"context"
	"fmt"
	"testing"

	"sallyport/internal/sandbox/sandboxtest"
)

// An owner's stream ends as soon as the fleet's context does, which is before that
// context has cancelled its children. Many more children make that moment long.
func TestClosingKeepsForegroundSandboxes(t *testing.T) {
	s := sandboxtest.NewScene(t)
	const sandboxes, siblings = 8, 200_000
	spec := s.Spec()
	spec.Foreground = true
	for i := range sandboxes {
		id := fmt.Sprint("box", i)
		s.Create(id, spec)
		watcher, err := s.Watch(s.Get(id))
		s.OK(err)
		stream, end := context.WithCancel(t.Context())
		s.Get(id).Own(stream)
		go func() {
			defer end()
			for err := error(nil); err == nil; {
				_, err = watcher.Next(stream)
			}
		}()
	}
	for range siblings {
		_, cancel := context.WithCancel(s.Fleet.Context())
		defer cancel()
	}

	s.Close()
	s.Open()
	if left := s.IDs(); len(left) != sandboxes || len(s.Runtime.Instances()) != sandboxes {
		t.Errorf("of %d sandboxes, only %q are left", sandboxes, left)
	}
}
