package mount

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"sallyport/internal/runtime"
)

// tree is a temporary directory, named without links.
type tree struct {
	*testing.T
	root string
}

// newTree makes entries of the forms "dir/", "file", "file=text" and
// "link -> target". In them, $ stands for the root.
func newTree(t *testing.T, entries ...string) tree {
	t.Helper()
	root, err := filepath.EvalSymlinks(t.TempDir())
	tr := tree{t, root}
	tr.must(err)
	tr.add(entries...)
	return tr
}

func (t tree) add(entries ...string) {
	t.Helper()
	for _, entry := range entries {
		entry = strings.ReplaceAll(entry, "$", t.root)
		name, target, link := strings.Cut(entry, " -> ")
		name, text, _ := strings.Cut(name, "=")
		t.must(os.MkdirAll(filepath.Dir(t.path(name)), 0o755))
		switch {
		case link:
			t.must(os.Symlink(target, t.path(name)))
		case strings.HasSuffix(name, "/"):
			t.must(os.MkdirAll(t.path(name), 0o755))
		default:
			t.must(os.WriteFile(t.path(name), []byte(text), 0o644))
		}
	}
}

func (t tree) must(err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (t tree) path(name string) string { return filepath.Join(t.root, name) }

// request takes mounts as "SOURCE:TARGET", with an optional ":ro" or ":git".
func (t tree) request(mounts ...string) Request {
	var req Request
	for _, text := range mounts {
		parts := append(strings.Split(text, ":"), "")
		req.Mounts = append(req.Mounts, runtime.Mount{
			HostPath: t.path(parts[0]), ContainerPath: parts[1], ReadOnly: parts[2] == "ro", WritableGit: parts[2] == "git",
		})
	}
	return req
}

// wantMounts checks a plan's mounts, in order, written as for request.
func (t tree) wantMounts(req Request, want ...string) *Plan {
	t.Helper()
	plan, err := Resolve(req)
	t.must(err)
	var got []string
	for _, m := range plan.Mounts {
		text := m.Volume + strings.TrimPrefix(m.Source, t.root+"/") + ":" + m.Target
		if m.ReadOnly {
			text += ":ro"
		}
		got = append(got, text)
	}
	if !slices.Equal(got, want) {
		t.Fatalf("got mounts\n  %s\nwant\n  %s", strings.Join(got, "\n  "), strings.Join(want, "\n  "))
	}
	return plan
}

func (t tree) wantRefusal(req Request, want string) {
	t.Helper()
	_, err := Resolve(req)
	if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "\n") {
		t.Errorf("mounts %+v: got %v, want one line with %q", req.Mounts, err, want)
	}
}

// wantGuards mounts app at /app and checks the other binds, in any order. A name
// that ends in "/" is a pin, and any other is read-only.
func (t tree) wantGuards(want ...string) *Plan {
	t.Helper()
	plan, err := Resolve(t.request("app:/app"))
	t.must(err)
	var got []string
	for _, m := range plan.Mounts[1:] {
		if m.Source != t.path(m.Target) {
			t.Errorf("%s is bound at %s, not onto itself", m.Source, m.Target)
		}
		name := strings.TrimPrefix(m.Target, "/app/")
		if !m.ReadOnly {
			name += "/"
		}
		got = append(got, name)
	}
	slices.Sort(got)
	want = slices.Sorted(slices.Values(want))
	if !slices.Equal(got, want) {
		t.Fatalf("got guards\n  %q\nwant\n  %q", got, want)
	}
	return plan
}
