package account

import (
	"os"
	"path/filepath"
	"testing"
)

func TestMakeWorkspace(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("changing an owner needs root")
	}
	const ann = 4001
	for name, c := range map[string]struct {
		dirs, mounts []string
		owners       map[string]int
	}{
		"missing":             {owners: map[string]int{"/workspace": ann}},
		"the image's":         {dirs: []string{"/workspace/src"}, owners: map[string]int{"/workspace": 0}},
		"a mount":             {mounts: []string{"/workspace"}, owners: map[string]int{"/workspace": 0}},
		"on the way to mount": {mounts: []string{"/workspace/a/b"}, owners: map[string]int{"/workspace": ann, "/workspace/a": ann, "/workspace/a/b": 0}},
	} {
		t.Run(name, func(t *testing.T) {
			s := System{Root: t.TempDir(), Mounts: func() ([]string, error) { return c.mounts, nil }}
			for _, dir := range append(c.dirs, c.mounts...) {
				if err := os.MkdirAll(filepath.Join(s.Root, dir), 0o755); err != nil {
					t.Fatal(err)
				}
			}
			if err := s.MakeWorkspace("/workspace", User{UID: ann, GID: ann}); err != nil {
				t.Fatal(err)
			}
			for dir, want := range c.owners {
				if got, err := (imageTree{System: s}).owner(dir); got != want || err != nil {
					t.Errorf("%s belongs to %d (%v), want %d", dir, got, err, want)
				}
			}
		})
	}
}
