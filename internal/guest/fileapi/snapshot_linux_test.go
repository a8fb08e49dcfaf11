package fileapi

import (
	"bytes"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"sallyport/api/files"
	"sallyport/internal/archive"
)

// fill makes what an archive could lose.
func (r *rig) fill(dir string) {
	r.put(dir+"/run", "exit", dir+"/"+oddName, "\x00", dir+"/sealed/a", "some content", dir+"/"+strings.Repeat("long/", 60)+"a", "")
	r.mkdir(dir + "/empty")
	r.link(dir+"/absolute", "/usr/bin/python3")
	r.link(dir+"/relative", "sealed/a")
	must(r.t, os.Link(r.path(dir+"/run"), r.path(dir+"/same")))
	must(r.t, os.Chmod(r.path(dir+"/run"), 0o771))
	must(r.t, os.Chmod(r.path(dir+"/sealed"), 0o555))
	r.t.Cleanup(func() {
		_ = filepath.WalkDir(r.top, func(path string, d fs.DirEntry, _ error) error {
			if d.IsDir() {
				_ = os.Chmod(path, 0o755)
			}
			return nil
		})
	})
}

func (r *rig) snapshot(gzip bool) []byte {
	return ok(r.drain(r.Snapshot(r.ctx, files.SnapshotRequest{Gzip: gzip})))
}

func (r *rig) restore(snapshot []byte) error {
	return errOf(r.Restore(r.ctx, files.RestoreRequest{}, bytes.NewReader(snapshot)))
}

func TestManifest(t *testing.T) {
	r := newRig(t)
	r.mount("mount", false)
	good := files.Manifest{
		Directories: []files.Directory{{Path: "empty/dir"}, {Path: "bin", Mode: "0750"}},
		Files:       []files.File{{Path: "bin/run", Data: textData("exit"), Mode: "0700"}},
		Environment: map[string]string{"A": "1"},
	}
	for _, bad := range []files.Manifest{
		{Directories: []files.Directory{{Path: "mount", Mode: "0777"}}},
		{Directories: []files.Directory{{Path: "../out"}}},
		{Environment: map[string]string{"A=B": ""}},
		{Environment: map[string]string{"A": strings.Repeat("x", 128<<10)}},
		{Ephemeral: []files.Path{"."}},
	} {
		if bad.Files = good.Files; r.Apply(r.ctx, bad) == nil {
			t.Errorf("%.100v was accepted", bad)
		}
		r.lacks("bin")
	}
	must(t, r.Apply(r.ctx, good))
	must(t, r.Apply(r.ctx, good))
	must(t, r.Apply(r.ctx, files.Manifest{Environment: map[string]string{"B": "2"}}))
	equal(t, r.state("."), map[string]string{
		"mount": "drwxr-xr-x ", "empty": "drwxr-xr-x ", "empty/dir": "drwxr-xr-x ", "bin": "drwxr-x--- ", "bin/run": "-rwx------ exit",
	})
	equal(t, r.box.State.Environment(), map[string]string{"A": "1", "B": "2"})
}

func TestRestoreIntoANewAndARunningSandbox(t *testing.T) {
	r, fresh := newRig(t), newRig(t)
	r.fill(".")
	fresh.fill("old")
	want := r.state(".")
	must(t, fresh.restore(r.snapshot(true)))
	equal(t, fresh.state("."), want)
	equal(t, os.SameFile(fresh.stat("run"), fresh.stat("same")), true)
	equal(t, fresh.stat("run").ModTime().Unix(), r.stat("run").ModTime().Unix())

	snapshot := r.snapshot(false)
	r.put("run", "changed", "empty/later", "")
	must(t, r.restore(snapshot))
	equal(t, r.state("."), want)
}

func TestMountsAndEphemeralPathsStayApart(t *testing.T) {
	r := newRig(t)
	r.put("a/mount/file", "from the host", "a/saved", "saved", "cache/x", "cached")
	r.mount("a/mount", false)
	must(t, r.Apply(r.ctx, files.Manifest{
		Files:       []files.File{{Path: "b/key", Data: textData("a secret")}},
		Environment: map[string]string{"KEY": "a secret"},
		Ephemeral:   []files.Path{"b/key", "cache"},
	}))
	want, snapshot := r.state("."), r.snapshot(false)
	for _, word := range []string{"from the host", "a secret", "cache"} {
		if bytes.Contains(snapshot, []byte(word)) {
			t.Errorf("the snapshot holds %q", word)
		}
	}
	r.put("a/saved", "changed", "a/later", "", "b/later", "")
	must(t, r.restore(snapshot))
	equal(t, r.state("."), want)

	other := newRig(t)
	other.put("a/mount/file", "planted", "b/key", "planted")
	must(t, r.restore(other.snapshot(false)))
	r.has("a/mount/file", "from the host")
	r.has("b/key", "a secret")
}

func TestAMountedWorkspaceIsNeverReplaced(t *testing.T) {
	r := newRig(t)
	empty := r.snapshot(false)
	r.put("a", "the user's")
	r.mount(".", false)
	r.refuses(r.restore(empty), files.InvalidPath)
	r.refuses(errOf(r.Snapshot(r.ctx, files.SnapshotRequest{})), files.InvalidPath)
	r.has("a", "the user's")
}

func TestAFailedRestoreChangesNothing(t *testing.T) {
	r, other := newRig(t), newRig(t)
	r.fill(".")
	r.mount("way/mount", false)
	other.put("a", "some content", "way", "a file where a directory must be")
	want, snapshot := r.state("."), other.snapshot(false)
	for _, c := range []struct {
		snapshot []byte
		want     files.Code
	}{
		{nil, files.InvalidArchive},
		{snapshot[:2048], files.InvalidArchive},
		{bytes.Replace(snapshot, []byte("some content"), []byte("some Content"), 1), files.InvalidArchive},
		{bytes.Replace(snapshot, []byte("snapshot 1"), []byte("snapshot 2"), 1), files.InvalidArchive},
		{ok(other.drain(other.Pack(r.ctx, files.PackRequest{Path: "a"}))), files.InvalidArchive},
		{snapshot, files.Exists}, // only after the old files have been moved away
	} {
		r.refuses(r.restore(c.snapshot), c.want)
		equal(t, r.state("."), want)
	}
}

func TestNoSnapshotIsMadeThatCannotBeRestored(t *testing.T) {
	r := newRig(t)
	r.put("huge", "")
	must(t, os.Truncate(r.path("huge"), archive.SnapshotLimits.Bytes+1))
	r.refuses(errOf(r.Snapshot(r.ctx, files.SnapshotRequest{Gzip: true})), files.TooLarge)
}

func TestAnErrorInTheMiddleOfATarArrives(t *testing.T) {
	r := newRig(t)
	r.put("huge", "")
	must(t, os.Truncate(r.path("huge"), 512<<20))
	stream := ok(r.Snapshot(r.ctx, files.SnapshotRequest{}))
	defer stream.Close()
	r.refuses(r.restore(nil), files.Busy)
	must(t, os.Truncate(r.path("huge"), 0))
	if _, err := archive.Verify(r.ctx, stream, archive.Options{Snapshot: true}); err == nil || !strings.Contains(err.Error(), "huge: it shrank") {
		t.Errorf("got %v", err)
	}
}

func TestStalledStreamsHoldNoThread(t *testing.T) {
	r := newRig(t)
	r.put("huge", "")
	must(t, os.Truncate(r.path("huge"), 512<<20))
	for range 8 {
		defer ok(r.Pack(r.ctx, files.PackRequest{Path: "huge"})).Close()
	}
	equal(t, ok(r.Exists(r.ctx, files.StatRequest{Path: "huge"})), true)
}

type zeros struct{}

func (zeros) Read(p []byte) (int, error) {
	clear(p)
	return len(p), nil
}

func TestLargeStreamsKeepMemoryFlat(t *testing.T) {
	const size = 128 << 20
	r := newRig(t)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	ok(r.Write(r.ctx, files.WriteRequest{Path: "a"}, io.LimitReader(zeros{}, size)))
	tar := ok(r.Pack(r.ctx, files.PackRequest{Path: "a"}))
	defer tar.Close()
	ok(r.Unpack(r.ctx, files.UnpackRequest{Path: "b", Name: "a"}, tar))
	content := ok(r.Open(r.ctx, files.Request{Path: "b"}))
	defer content.Close()
	equal(t, ok(io.Copy(io.Discard, content)), size)
	runtime.ReadMemStats(&after)
	if grown := after.TotalAlloc - before.TotalAlloc; grown > size/8 {
		t.Errorf("client and agent allocated %d bytes to move %d four times", grown, size)
	}
}
