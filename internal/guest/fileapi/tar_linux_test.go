package fileapi

import (
	"archive/tar"
	"bytes"
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"sallyport/api/files"
	"sallyport/internal/archive"
)

// namesIn lists a tar's entries as NAME, or with owners as NAME=UID:GID.
func namesIn(packed []byte, owners bool) (names []string) {
	in := tar.NewReader(bytes.NewReader(packed))
	for h, err := in.Next(); err == nil; h, err = in.Next() {
		if owners {
			h.Name += fmt.Sprintf("=%d:%d", h.Uid, h.Gid)
		}
		names = append(names, h.Name)
	}
	return names
}

func TestATarsTopAndExclusions(t *testing.T) {
	r := newRig(t)
	r.put("d/a.log", "", "d/d/b.log", "", "d/d/keep", "", "d/keep", "")
	r.link("link", "d")
	for want, req := range map[string]files.PackRequest{
		"a.log d/ d/b.log d/keep keep": {Path: "link", Contents: true},
		"d/ d/d/ d/d/keep d/keep":      {Path: "d", Exclude: &[]string{"*.log"}},
		"d/ d/a.log d/keep":            {Path: "d", Exclude: &[]string{"d/"}},
		"a.log d/ d/keep":              {Path: "d", Contents: true, Exclude: &[]string{"./keep", "d/*.log"}},
		"":                             {Path: "d", Contents: true, Exclude: &[]string{"*"}},
	} {
		equal(t, strings.Join(namesIn(ok(r.drain(r.Pack(r.ctx, req))), false), " "), want)
	}
	r.refuses(errOf(r.Pack(r.ctx, files.PackRequest{Path: "d/keep", Contents: true})), files.NotDirectory)
	for _, bad := range [][]string{{"["}, {""}, strings.Fields(strings.Repeat("pattern ", 1000))} {
		r.refuses(errOf(r.Pack(r.ctx, files.PackRequest{Path: "d", Exclude: &bad})), files.InvalidRequest)
	}
}

var owned = []string{"b", "b/file", "b/link"}

// newOwnedRig has the files of owned, which are another user's.
func newOwnedRig(t *testing.T) *rig {
	needRoot(t)
	r := newRig(t)
	r.put("b/file", "x", "mine", "x")
	r.link("b/link", "../mine")
	for _, name := range owned {
		must(t, os.Lchown(r.path(name), 5001, 5002))
	}
	return r
}

func (r *rig) wantOwner(want string, names ...string) {
	r.t.Helper()
	for _, name := range names {
		if st := r.stat(name).Sys().(*syscall.Stat_t); fmt.Sprint(st.Uid, ":", st.Gid) != want {
			r.t.Errorf("%s belongs to %d:%d, want %s", name, st.Uid, st.Gid, want)
		}
	}
}

func TestRootRestoresOwners(t *testing.T) {
	snapshot := newOwnedRig(t).snapshot(true)
	r := newRig(t)
	ok(r.Restore(r.ctx, files.RestoreRequest{User: "0:0"}, bytes.NewReader(snapshot)))
	r.wantOwner("5001:5002", owned...)
	r.wantOwner("4001:4002", "mine")

	r = newRig(t)
	must(t, r.restore(snapshot))
	r.wantOwner("4001:4002", append(owned, "mine")...)
}

func TestASnapshotWithoutOwnersIsItsRestorers(t *testing.T) {
	r := newOwnedRig(t)
	root := ok(os.OpenRoot(r.ws))
	defer root.Close()
	var released bytes.Buffer
	ok(archive.Pack(r.ctx, &released, root, ".", archive.Options{Snapshot: true}))
	ok(r.Restore(r.ctx, files.RestoreRequest{User: "0:77"}, &released))
	r.wantOwner("0:77", owned...)
}

func TestATarsOwnersApplyOnlyIfAsked(t *testing.T) {
	r := newOwnedRig(t)
	packed := ok(r.drain(r.Pack(r.ctx, files.PackRequest{Path: "b"})))
	unpack := func(dir files.Path, user string, owners bool) error {
		return errOf(r.Unpack(r.ctx, files.UnpackRequest{Path: dir, User: user, Owners: owners}, bytes.NewReader(packed)))
	}
	must(t, unpack("kept", "0:0", true))
	r.wantOwner("5001:5002", "kept/b", "kept/b/file", "kept/b/link")
	must(t, unpack("dropped", "0:0", false))
	r.wantOwner("0:0", "dropped/b", "dropped/b/file", "dropped/b/link")
	r.refuses(unpack("refused", "", true), files.PermissionDenied)
	r.lacks("refused/b/file")

	r.mkdir("../host")
	ok(archive.UnpackTo(r.ctx, bytes.NewReader(packed), r.path("../host"), "b", archive.Options{}))
	r.wantOwner("0:0", "../host/b", "../host/b/file", "../host/b/link")
	equal(t, namesIn(ok(r.drain(r.CopyOut(r.ctx, files.PackRequest{Path: "b/file"}))), true), []string{"file=0:0"})

	for _, uid := range []int{-1, 1<<32 - 1, 1 << 32} {
		var odd bytes.Buffer
		w := tar.NewWriter(&odd)
		must(t, w.WriteHeader(&tar.Header{Name: "odd", Uid: uid, Format: tar.FormatGNU}))
		must(t, w.Close())
		r.refuses(errOf(r.Unpack(r.ctx, files.UnpackRequest{Path: ".", User: "0:0", Owners: true}, &odd)), files.InvalidArchive)
	}
}
