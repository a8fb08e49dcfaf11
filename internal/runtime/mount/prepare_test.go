package mount

import (
	"os"
	"syscall"
	"testing"
)

func TestPrepareCreatesWhatIsMissing(t *testing.T) {
	tr := newTree(t, "app/.git/")
	if os.Geteuid() == 0 {
		tr.must(os.Chown(tr.path("app/.git"), 1001, 1002))
	}
	plan := tr.wantGuards(repo("")...)
	if exists(tr.path("app/.git/hooks")) {
		t.Fatal("Resolve changed the file system")
	}
	tr.must(plan.Prepare())
	tr.must(plan.Verify())

	owner := statHostFile(tr.path("app/.git")).info.Sys().(*syscall.Stat_t).Uid
	for name, dir := range map[string]bool{"hooks": true, "config": false} {
		info, err := os.Lstat(tr.path("app/.git/" + name))
		tr.must(err)
		if uid := info.Sys().(*syscall.Stat_t).Uid; info.IsDir() != dir || uid != owner {
			t.Errorf("%s is %v and owned by %d, want owner %d", name, info.Mode(), uid, owner)
		}
	}
}

func TestPrepareNeverFollowsALinkOutOfTheMount(t *testing.T) {
	tr := newTree(t, "app/.git/", "outside/")
	plan := tr.wantGuards(repo("")...)
	tr.must(os.Remove(tr.path("app/.git")))
	tr.add("app/.git -> ../outside")
	if err := plan.Prepare(); err == nil {
		t.Error("Prepare accepted a link")
	}
	if made, err := os.ReadDir(tr.path("outside")); err != nil || len(made) > 0 {
		t.Errorf("outside the mount: %v, %v", made, err)
	}
}

func TestVerifyNoticesASwap(t *testing.T) {
	swap := func(tr tree) {
		tr.must(os.Rename(tr.path("app/.git"), tr.path("app/away")))
		tr.add("app/.git -> ../outside")
	}
	for name, c := range map[string]struct {
		change func(tree)
		ok     bool
	}{
		"work in the repository": {func(tr tree) { tr.add("app/.git/index.lock") }, true},
		"work beside it":         {func(tr tree) { tr.add("app/main.go") }, true},
		"swapped":                {swap, false},
		"swapped and put back": {func(tr tree) {
			swap(tr)
			tr.must(os.Remove(tr.path("app/.git")))
			tr.must(os.Rename(tr.path("app/away"), tr.path("app/.git")))
		}, false},
	} {
		t.Run(name, func(t *testing.T) {
			tr := newTree(t, "app/.git/hooks/", "app/.git/config", "outside/")
			plan := tr.wantGuards(repo("")...)
			tr.must(plan.Prepare())
			awaitTick(tr)
			c.change(tr)
			if err := plan.Verify(); (err == nil) != c.ok {
				t.Errorf("Verify: %v", err)
			}
		})
	}
}

// awaitTick returns once the file system's clock, which is coarse, has advanced.
func awaitTick(tr tree) {
	now := func() int64 {
		tr.add("clock=x")
		s, err := versionOf(tr.path("clock"))
		tr.must(err)
		return s.ctime
	}
	for start := now(); ; {
		if now() != start {
			return
		}
	}
}
