package mount

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"sallyport/internal/runtime"
)

func TestWhatMountsReach(t *testing.T) {
	top, err := filepath.EvalSymlinks(t.TempDir())
	at := func(name string) string { return filepath.Join(top, name) }
	if err := errors.Join(err, os.MkdirAll(at("work/sub"), 0o700), os.Mkdir(at("other"), 0o700),
		os.Symlink("../other", at("work/out")), os.Symlink("work/out", at("mine")), os.Symlink("work", at("alias"))); err != nil {
		t.Fatal(err)
	}
	mounts := []runtime.Mount{{Volume: "cache"}, {HostPath: at("alias")}}
	for name, want := range map[string]bool{"work": true, "work/sub/new": true, ".": true, "other": false, "work/out": false, "workshop": false} {
		if got := Exposing(mounts, at(name)); (got != "") != want {
			t.Errorf("%s is shown by %q", name, got)
		}
	}
	for name, want := range map[string]string{"alias/sub/new": "", "other/new": "", "work/out/new": at("work/out"), "mine/new": at("work/out")} {
		if got := PlantedLink(mounts, at(name)); got != want {
			t.Errorf("the way to %s has the link %q, want %q", name, got, want)
		}
	}
	if got := PlantedLink([]runtime.Mount{{HostPath: at("work"), ReadOnly: true}}, at("work/out/new")); got != "" {
		t.Errorf("no sandbox could have planted %s", got)
	}
}
