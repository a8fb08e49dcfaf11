package fileapi

import (
	"context"
	"errors"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"reflect"
	"testing"

	"sallyport/api/files"
	"sallyport/internal/agentclient"
	"sallyport/internal/guest/account"
	"sallyport/internal/guest/fileops"
	"sallyport/internal/guest/safepath"
)

// rig serves the routes for an ordinary user, over a temporary directory that holds
// the workspace and things outside it.
type rig struct {
	*agentclient.Files
	ctx     context.Context
	t       *testing.T
	top, ws string
	url     string
	box     Sandbox
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %#v, want %#v", got, want)
	}
}

func needRoot(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("acting as another user needs root")
	}
}

func newRig(t *testing.T) *rig {
	top, err := filepath.EvalSymlinks(t.TempDir())
	must(t, err)
	must(t, os.Chmod(filepath.Dir(top), 0o711))
	r := &rig{t: t, ctx: t.Context(), top: top, ws: top + "/ws"}
	r.box = Sandbox{User: account.User{UID: os.Geteuid(), GID: os.Getegid()}, Dir: r.ws}
	if os.Geteuid() == 0 {
		r.box.User = account.User{UID: 4001, GID: 4002, Groups: []int{4002, 4003}}
	}
	r.mkdir(".")
	r.box.State, r.box.View = new(fileops.State), safepath.View{Base: r.ws, Roots: []safepath.Root{{Path: r.ws}}}
	r.box.Lookup = account.System{Root: top}.Lookup
	mux := http.NewServeMux()
	Register(mux, func() (Sandbox, error) { return r.box, nil })
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	r.url, r.Files = server.URL, agentclient.NewClient(server.Client().Transport, server.URL, "").Files()
	return r
}

func (r *rig) path(name string) string { return filepath.Join(r.ws, name) }

func (r *rig) give(name string) { must(r.t, os.Lchown(r.path(name), r.box.User.UID, r.box.User.GID)) }

func (r *rig) mkdir(name string) {
	if _, err := os.Stat(r.path(name)); err != nil {
		r.mkdir(filepath.Join(name, ".."))
		must(r.t, os.Mkdir(r.path(name), 0o755))
		r.give(name)
	}
}

// put makes files of the user's from pairs of name and content.
func (r *rig) put(pairs ...string) {
	for ; len(pairs) > 0; pairs = pairs[2:] {
		r.mkdir(filepath.Dir(pairs[0]))
		must(r.t, os.WriteFile(r.path(pairs[0]), []byte(pairs[1]), 0o644))
		r.give(pairs[0])
	}
}

func (r *rig) link(name, target string) {
	must(r.t, os.Symlink(target, r.path(name)))
	r.give(name)
}

func (r *rig) has(name, content string) {
	r.t.Helper()
	if got, err := os.ReadFile(r.path(name)); string(got) != content || err != nil {
		r.t.Errorf("%s holds %q (%v), want %q", name, got, err, content)
	}
}

func (r *rig) lacks(name string) {
	r.t.Helper()
	if _, err := os.Lstat(r.path(name)); err == nil {
		r.t.Errorf("%s exists", name)
	}
}

func (r *rig) stat(name string) fs.FileInfo {
	r.t.Helper()
	info, err := os.Lstat(r.path(name))
	must(r.t, err)
	return info
}

// mount declares a directory a mount. Nothing but the routes enforces readOnly.
func (r *rig) mount(name string, readOnly bool) {
	r.mkdir(name)
	r.box.Mounts = append(r.box.Mounts, r.path(name))
	r.box.View.Roots = append(r.box.View.Roots, safepath.Root{Path: r.path(name), ReadOnly: readOnly})
}

// ok returns the result of a call that must succeed.
func ok[T any](result T, err error) T {
	if err != nil {
		panic(err)
	}
	return result
}

func errOf[T any](_ T, err error) error { return err }

func (r *rig) refuses(err error, want files.Code) {
	r.t.Helper()
	if !errors.Is(err, want) {
		r.t.Errorf("got %#v, want %s", err, want)
	}
}

// state describes everything below dir, to compare it with an earlier time or another place.
func (r *rig) state(dir string) map[string]string {
	state := map[string]string{}
	must(r.t, filepath.Walk(r.path(dir), func(path string, info fs.FileInfo, err error) error {
		if err != nil || path == r.path(dir) {
			return err
		}
		content, _ := os.Readlink(path)
		if info.Mode().IsRegular() {
			content = string(ok(os.ReadFile(path)))
		}
		state[path[len(r.path(dir))+1:]] = info.Mode().String() + " " + content
		return nil
	}))
	return state
}
