package mount

import (
	"errors"
	"os"
	"testing"
)

func (t tree) confined(source string) Request {
	req := t.request(source + ":/w")
	req.Mounts[0].Within = t.path("root")
	return req
}

func TestAConfinedMountStaysInItsRoot(t *testing.T) {
	tr := newTree(t, "root/a/", "root2/", "root/in -> a", "root/out -> ../root2")
	tr.wantRefusal(tr.confined("root/out"), "leads out of")
	tr.wantRefusal(tr.confined("root2"), "leads out of")
	plan, err := Resolve(tr.confined("root/in"))
	tr.must(err)
	if plan.Mounts[0].Source != tr.path("root/a") {
		t.Errorf("got %+v", plan.Mounts)
	}
}

func TestAConfinedMountNoticesALaterSwap(t *testing.T) {
	for _, dir := range []string{"root/a", "root/a/b"} {
		tr := newTree(t, "root/a/b/", "outside/b/")
		plan, err := Resolve(tr.confined("root/a/b"))
		tr.must(err)
		tr.must(plan.Prepare())
		awaitTick(tr)
		tr.add("root/a/b/work.txt")
		tr.must(plan.Verify())

		tr.must(os.Rename(tr.path(dir), tr.path("root/away")))
		tr.add(dir + " -> $/outside")
		if err := plan.Verify(); !errors.Is(err, ErrChanged) {
			t.Errorf("%s is a link, but: %v", dir, err)
		}
		if early := *plan; !errors.Is(early.Prepare(), ErrChanged) {
			t.Errorf("%s became a link before Prepare, unnoticed", dir)
		}
		tr.must(os.Remove(tr.path(dir)))
		tr.must(os.Rename(tr.path("root/away"), tr.path(dir)))
		if err := plan.Verify(); !errors.Is(err, ErrChanged) {
			t.Errorf("%s was a link for a moment, but: %v", dir, err)
		}
	}
}
