package cgroup

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"sallyport/internal/runtime"
)

// tree stands in for a cgroup file system of version 2, with the given controllers in each directory.
func tree(t *testing.T, controllers map[string]string) string {
	t.Helper()
	top := t.TempDir()
	for dir, names := range controllers {
		for _, file := range []string{procsFile, "cgroup.subtree_control", "memory.max", "memory.swap.max", "cpu.max"} {
			put(t, filepath.Join(top, dir, file), "")
		}
		put(t, filepath.Join(top, dir, "cgroup.controllers"), names)
	}
	return top
}

func put(t *testing.T, path, content string) {
	t.Helper()
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(content), 0o644)); err != nil {
		t.Fatal(err)
	}
}

func TestPlaceInVersion2(t *testing.T) {
	top := tree(t, map[string]string{".": "cpu memory", "a.scope": "cpu memory pids", "old.scope": "cpuset memory", "app.slice": "cpu memory"})
	wantPlace := func(path, memory, cpu string) {
		t.Helper()
		p := near(top, map[Controller]string{"": path}, "new")
		for c, want := range map[Controller]string{Memory: memory, CPU: cpu} {
			if err := p.Missing[c]; err != nil && !strings.Contains(err.Error(), want) || err == nil && p.Groups[c] != (Group{c, top + want, false}) {
				t.Errorf("from %q, %s: got %v, %v, want %q", path, c, p.Groups[c], err, want)
			}
		}
	}
	wantPlace("/a.scope/supervisor", "/a.scope/new", "/a.scope/new")
	wantPlace("/old.scope/supervisor", "/old.scope/new", "Delegate=cpu")
	wantPlace("/app.slice/terminal.scope", "not delegated to this user", "not delegated to this user")
	wantPlace("/elsewhere/launcher", "not delegated to this user", "not delegated to this user")
	wantPlace("", "at the top", "at the top")
	wantPlace("/", "/new", "/new")
	put(t, filepath.Join(top, "cgroup.type"), "domain") // as in a container
	wantPlace("/", "at the top", "at the top")
	wantPlace("/init", "/new", "/new")
}

func TestLimitsInVersion2(t *testing.T) {
	dir := tree(t, map[string]string{".": ""})
	for _, c := range []Controller{Memory, CPU} {
		if err := (Group{Controller: c, Dir: dir}).Limit(runtime.Resources{Memory: 6 << 20, CPUs: 0.29}); err != nil {
			t.Fatal(err)
		}
		if err := (Group{Controller: c, Dir: filepath.Join(dir, "bare")}).Limit(runtime.Resources{}); err == nil {
			t.Errorf("a cgroup without the %s controller took a limit", c)
		}
	}
	for file, want := range map[string]string{"memory.max": "6291456", "memory.swap.max": "0", "cpu.max": "29000 100000"} {
		if got, _ := os.ReadFile(filepath.Join(dir, file)); string(got) != want {
			t.Errorf("%s holds %q, want %q", file, got, want)
		}
	}
}
