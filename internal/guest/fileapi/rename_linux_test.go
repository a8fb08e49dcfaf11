package fileapi

import (
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	"sallyport/api/files"
)

func (r *rig) rename(from, to files.Path, overwrite bool) error {
	return r.Rename(r.ctx, files.RenameRequest{Path: from, To: to, Overwrite: overwrite})
}

// elsewhere makes the link "far" to a permitted directory on another file system.
func (r *rig) elsewhere() {
	dir := ok(os.MkdirTemp("/dev/shm", "rename"))
	r.t.Cleanup(func() { os.RemoveAll(dir) })
	must(r.t, os.Chown(dir, r.box.User.UID, r.box.User.GID))
	r.link("far", dir)
	r.mount(ok(filepath.Rel(r.ws, dir)), false)
	r.put("probe", "")
	if err := unix.Rename(r.path("probe"), dir+"/probe"); err != unix.EXDEV {
		r.t.Fatalf("%s is not on another file system: %v", dir, err)
	}
	must(r.t, os.Remove(r.path("probe")))
}

func TestRenameIsTheSameAcrossFileSystems(t *testing.T) {
	for _, dir := range []files.Path{"near", "far"} {
		r := newRig(t)
		r.elsewhere()
		r.fill("tree")
		must(t, os.Chmod(r.path("tree/sealed"), 0o755))
		r.put("a", "one", "b", "two", "c/d", "three")
		r.link("link", "b")
		tree := r.state("tree")

		must(t, r.rename("tree", dir+"/new/tree", false))
		equal(t, r.state(string(dir)+"/new/tree"), tree)
		must(t, r.rename("link", dir+"/link", false))
		equal(t, ok(os.Readlink(r.path(string(dir)+"/link"))), "b")
		must(t, r.rename("a", dir+"/a", false))
		for _, gone := range []string{"tree", "link", "a"} {
			r.lacks(gone)
		}

		r.refuses(r.rename("b", dir+"/a", false), files.Exists)
		r.refuses(r.rename("b", dir+"/new", true), files.IsDirectory)
		r.refuses(r.rename("c", dir+"/a", true), files.NotDirectory)
		r.refuses(r.rename("c", dir+"/new", true), files.NotEmpty)
		r.refuses(r.rename("none", dir+"/made/none", true), files.NotFound)
		r.has("c/d", "three")
		r.has(string(dir)+"/a", "one")
		must(t, r.rename("b", dir+"/a", true))
		r.has(string(dir)+"/a", "two")
		equal(t, len(ok(os.ReadDir(r.path(string(dir))))), 3)
	}
}

func TestARefusedRenameChangesNothing(t *testing.T) {
	r := newRig(t)
	r.elsewhere()
	r.put("a", "one", "d/b", "two", "locked/c", "three", "ro/e", "four", "secret/f", "five")
	r.mount("ro", true)
	r.mount("above/mount", false)
	must(t, unix.Mkfifo(r.path("d/fifo"), 0o666))
	must(t, os.Chmod(r.path("locked"), 0o555))
	t.Cleanup(func() { _ = os.Chmod(r.path("locked"), 0o755) })
	before := r.state("..")
	must(t, os.Chmod(r.path("secret/f"), 0))
	for _, c := range []struct {
		from, to files.Path
		want     files.Code
	}{
		{"a", "../out", files.InvalidPath}, {"a", "", files.InvalidRequest}, {"d", "d/new/inner", files.InvalidPath},
		{".", "far/ws", files.InvalidPath}, {"above", "beside", files.InvalidPath}, {"d", "above/mount", files.InvalidPath},
		{"a", "ro/a", files.ReadOnly}, {"ro/e", "e", files.ReadOnly},
		{"d", "far/d", files.NotFile}, {"locked/c", "far/c", files.PermissionDenied}, {"secret", "far/secret", files.PermissionDenied},
	} {
		r.refuses(r.rename(c.from, c.to, true), c.want)
	}
	must(t, os.Chmod(r.path("secret/f"), 0o644))
	equal(t, r.state(".."), before)
	equal(t, len(ok(os.ReadDir(r.path("far")))), 0)
}
