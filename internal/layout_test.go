// Package internal_test holds the module to its layout: which package may import which.
package internal_test

import (
	"encoding/json"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

const module = "sallyport/"

// layers lists the packages from the top down. A package may import only its
// own sub-packages and those on a later line; a sub-package counts as its parent.
var layers = [][]string{
	{"e2e", "bench"},
	{"cmd/launcher", "cmd/egress-proxy", "cmd/sandbox-agent"},
	{"internal/cli"},
	{"internal/doctor"},
	{"internal/daemon"},
	{"internal/api"},
	{"internal/advice"},
	{"internal/ui"},
	{"internal/runtime/docker", "internal/runtime/process"},
	{"internal/sandbox"},
	{"internal/store", "internal/lease"},
	{"internal/sidecar", "internal/agent"},
	{"internal/control", "internal/link"},
	{"internal/egress"},
	{"internal/mount"},
	{"internal/config", "internal/aio"},
	{"internal/approval"},
	{"internal/record"},
	{"internal/allowlist"},
	{"internal/home", "internal/text", "internal/version"},
}

var dockerModules = []string{"github.com/docker/docker", "github.com/docker/cli", "github.com/moby/moby"}

// pkg is what `go list` says of a package, its tests left out.
type pkg struct {
	ImportPath string
	Imports    []string // direct
	Deps       []string // direct and indirect
}

func TestImportsPointDownward(t *testing.T) {
	for _, p := range packages(t) {
		from, fromDepth := place(p.ImportPath)
		if from == "" {
			t.Errorf("%s has no place in the layout; add it to layers", p.ImportPath)
			continue
		}
		for _, imported := range p.Imports {
			if to, toDepth := place(imported); to != "" && to != from && toDepth <= fromDepth {
				t.Errorf("%s imports %s, which is not below it", p.ImportPath, imported)
			}
		}
	}
}

func TestProgramsNearTheSandboxLinkNoEngineOrDatabase(t *testing.T) {
	banned := append([]string{"modernc.org/sqlite", "database/sql", "github.com/redis"}, dockerModules...)
	all := packages(t)
	for _, program := range []string{"cmd/egress-proxy", "cmd/sandbox-agent"} {
		forbid(t, program, find(t, all, program).Deps, banned, "it faces hostile input and must stay small")
	}
}

func TestOnlyTheDockerRuntimeKnowsDocker(t *testing.T) {
	for _, p := range packages(t) {
		if parent, _ := place(p.ImportPath); parent != "internal/runtime/docker" {
			forbid(t, p.ImportPath, p.Imports, dockerModules, "other runtimes must work without it")
		}
	}
}

func TestAllowlistDoesNoIO(t *testing.T) {
	p := find(t, packages(t), "internal/allowlist")
	forbid(t, p.ImportPath, p.Imports, []string{"net/http", "os"}, "decisions must be testable without a server")
}

func forbid(t *testing.T, who string, used, banned []string, why string) {
	t.Helper()
	for _, root := range banned {
		if i := slices.IndexFunc(used, func(path string) bool { return within(path, root) }); i >= 0 {
			t.Errorf("%s uses %s, but %s", who, used[i], why)
		}
	}
}

func within(path, root string) bool { return path == root || strings.HasPrefix(path, root+"/") }

// place returns the entry of layers that covers an import path and its line, or "" if none does.
func place(path string) (entry string, depth int) {
	for depth, layer := range layers {
		for _, entry := range layer {
			if within(path, module+entry) {
				return entry, depth
			}
		}
	}
	return "", 0
}

func find(t *testing.T, all []pkg, dir string) pkg {
	t.Helper()
	i := slices.IndexFunc(all, func(p pkg) bool { return p.ImportPath == module+dir })
	if i < 0 {
		t.Fatalf("there is no package %s", dir)
	}
	return all[i]
}

// packages lists the module as it is built for Linux, but for packages that hold only tests.
func packages(t *testing.T) []pkg {
	t.Helper()
	// go test caches a result until a file that the test itself looked at changes.
	err := filepath.WalkDir("..", func(_ string, d fs.DirEntry, err error) error {
		if err == nil && d.Name() == ".git" && d.IsDir() {
			return fs.SkipDir
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}

	cmd := exec.CommandContext(t.Context(), "go", "list", "-json=ImportPath,Imports,Deps,GoFiles", module+"...")
	cmd.Env = append(os.Environ(), "GOOS=linux", "CGO_ENABLED=0")
	cmd.Stderr = t.Output()
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("go list: %v", err)
	}
	var all []pkg
	for dec := json.NewDecoder(strings.NewReader(string(out))); dec.More(); {
		var p struct {
			pkg
			GoFiles []string
		}
		if err := dec.Decode(&p); err != nil {
			t.Fatal(err)
		}
		if len(p.GoFiles) > 0 {
			all = append(all, p.pkg)
		}
	}
	return all
}
