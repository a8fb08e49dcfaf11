package seed

import (
	"os"
	"path/filepath"
	"testing"

	"sallyport/internal/agentproto"
	"sallyport/internal/guest/account"
)

func TestApply(t *testing.T) {
	root := t.TempDir()
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	put := func(name, content string) {
		check(os.MkdirAll(filepath.Dir(root+name), 0o755))
		check(os.WriteFile(root+name, []byte(content), 0o644))
	}
	put("/home/.renamed", "newer")
	put("/login/.renamed", "older")
	put("/home/.full/file", "the image's")
	put("/home/.mounted/auth", "the host's")
	put("/state/.a/once", "changed")
	put("/victim", "untouched")
	check(os.Symlink(root+"/victim", root+"/state/.a/always"))
	check(os.Symlink(root+"/victim", root+"/login/.led"))

	place := Place{
		System: account.System{Root: root}, User: account.User{UID: os.Geteuid(), GID: os.Getegid()}, Home: "/home",
		Mounts: []agentproto.Mount{{Path: "/home/.mounted"}},
	}
	seed := agentproto.Seed{
		Links: []agentproto.SeedLink{
			{Path: "~/.a", Target: "/state/.a", Dir: true}, {Path: "~/.full", Target: "/state/.full", Dir: true},
			{Path: "~/.renamed", Target: "/login/.renamed"}, {Path: "~/.led", Target: "/login/.led"}, {Path: "~/.mounted/auth", Target: "/login/auth"},
		},
		Files: []agentproto.SeedFile{
			{Path: "~/.a/once", Data: []byte("seeded"), Once: true}, {Path: "~/.a/always", Data: []byte("seeded")},
			{Path: "~/.mounted/auth", Data: []byte("seeded")}, {Path: "/etc/a/file", Data: []byte("seeded")},
		},
	}
	for range 2 {
		notes, err := place.Apply(seed)
		if check(err); len(notes) != 1 {
			t.Errorf("want a note on the full folder, got %q", notes)
		}
		for name, want := range map[string]string{
			"/home/.renamed": "newer", "/login/.renamed": "newer", "/home/.full/file": "the image's", "/home/.mounted/auth": "the host's", "/login/auth": "",
			"/home/.a/once": "changed", "/state/.a/always": "seeded", "/victim": "untouched", "/home/.led": "", "/etc/a/file": "seeded",
		} {
			if got, _ := os.ReadFile(root + name); string(got) != want {
				t.Errorf("%s has %q, want %q", name, got, want)
			}
		}
	}
}
