package blocked_test

import (
	"testing"

	"sallyport/internal/allowlist"
	"sallyport/internal/blocked"
	"sallyport/internal/sandbox/sandboxtest"
)

func TestListIsIncompleteWhileRecordsAreLost(t *testing.T) {
	s := sandboxtest.NewScene(t)
	wanted := s.Spec()
	wanted.Config.Network.Prompt = false
	box := s.Create("a", wanted)
	start, err := blocked.Now(s.Fleet.Log, s.Get("a"))
	s.OK(err)
	want := func(since blocked.Mark, listed int, incomplete bool) blocked.Mark {
		t.Helper()
		s.WantReach(sandboxtest.Unlisted, false, box)
		list, next := blocked.Since(s.Fleet.Log, s.Get("a"), since)
		if len(list.Blocked) != listed || list.Incomplete != incomplete {
			t.Errorf("got %+v, want %d and incomplete: %v", list, listed, incomplete)
		}
		return next
	}
	before := want(start, 1, false)
	mend := s.FailWrites(s.Home.Log(), "records")
	want(before, 0, true)
	mend()
	after := want(before, 1, true)
	want(after, 1, false)
}

func TestAQuietRefusalIsNotListed(t *testing.T) {
	s := sandboxtest.NewScene(t)
	wanted := s.Spec()
	quiet, err := allowlist.ParseRule(sandboxtest.Unlisted)
	s.OK(err)
	wanted.Config.Network.Quiet = []allowlist.Rule{{Host: quiet.Host}}
	box := s.Create("a", wanted)
	start, err := blocked.Now(s.Fleet.Log, s.Get("a"))
	s.OK(err)
	s.WantReach(sandboxtest.Unlisted, false, box)
	if list, _ := blocked.Since(s.Fleet.Log, s.Get("a"), start); len(list.Blocked) > 0 || list.Incomplete {
		t.Errorf("got %+v", list)
	}
}
