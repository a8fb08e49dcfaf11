package home

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestFind(t *testing.T) {
	here, err := os.Getwd()
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct{ home, state, user, want string }{
		{"/own", "/state", "/user", "/own"},
		{"relative", "", "", filepath.Join(here, "relative")},
		{"", "/state", "/user", "/state/sallyport"},
		{"", "relative", "/user", "/user/.local/state/sallyport"},
		{"", "", "", ""},
	} {
		t.Setenv(EnvVar, c.home)
		t.Setenv("XDG_STATE_HOME", c.state)
		t.Setenv("HOME", c.user)
		if got, err := Find(); string(got) != c.want || c.want == "" && (err == nil || !strings.Contains(err.Error(), EnvVar)) {
			t.Errorf("%+v: got %q, %v", c, got, err)
		}
	}
}

func wantMode(t *testing.T, path string, want fs.FileMode) {
	t.Helper()
	if info, err := os.Stat(path); err != nil {
		t.Error(err)
	} else if got := info.Mode().Perm(); got != want {
		t.Errorf("%s has mode %v, want %v", path, got, want)
	}
}

func TestHomeAndItsFilesArePrivate(t *testing.T) {
	dir := Dir(filepath.Join(t.TempDir(), "new", "home"))
	if err := dir.Create(); err != nil {
		t.Fatal(err)
	}
	wantMode(t, string(dir), 0o700)

	if err := os.WriteFile(dir.Token(), []byte("a longer old one"), 0o644); err != nil {
		t.Fatal(err)
	}
	if err := WriteFile(dir.Token(), []byte("new")); err != nil {
		t.Fatal(err)
	}
	wantMode(t, dir.Token(), 0o600)
	if got, _ := os.ReadFile(dir.Token()); string(got) != "new" {
		t.Errorf("the file holds %q", got)
	}
}

func TestFailedWriteLeavesNothing(t *testing.T) {
	dir := Dir(t.TempDir())
	if err := os.Mkdir(dir.Token(), 0o700); err != nil {
		t.Fatal(err)
	}
	if WriteFile(dir.Token(), []byte("secret")) == nil {
		t.Error("a directory was replaced")
	}
	if entries, _ := os.ReadDir(string(dir)); len(entries) != 1 {
		t.Errorf("the home holds %v", entries)
	}
}
