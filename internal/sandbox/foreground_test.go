package sandbox_test

import (
	"context"
	"fmt"
	"testing"
)

// An owner's stream ends as soon as the fleet's context does, which is before that
// context has cancelled its children. Many more children make that moment long.
func TestClosingKeepsForegroundSandboxes(t *testing.T) {
	s := newScene(t)
	const sandboxes, siblings = 8, 200_000
	spec := s.Spec()
	spec.Foreground = true
	for i := range sandboxes {
		id := fmt.Sprint("box", i)
		box := s.Create(id, spec)
		watcher, err := s.Fleet.Watch(id, false)
		s.ok(err)
		stream, end := context.WithCancel(t.Context())
		s.ok(s.Fleet.Own(stream, id, box.Name))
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
	if left := s.ids(); len(left) != sandboxes || len(s.Runtime.Instances()) != sandboxes {
		t.Errorf("of %d sandboxes, only %q are left", sandboxes, left)
	}
}
