package fileapi

import (
	"bytes"
	"io"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"golang.org/x/sys/unix"

	"sallyport/api/files"
	"sallyport/internal/agentclient"
	"sallyport/internal/agentproto"
	"sallyport/internal/guest/safepath"
)

func (r *rig) drain(stream *agentclient.Stream, err error) ([]byte, error) {
	if err != nil {
		return nil, err
	}
	defer stream.Close()
	return io.ReadAll(stream)
}

// reads and changes try every operation on the file dir/secret, or on dir.
func (r *rig) reads(dir files.Path) []error {
	name := dir + "/secret"
	return []error{
		errOf(r.Read(r.ctx, files.ReadRequest{Path: name})),
		errOf(r.Stat(r.ctx, files.StatRequest{Path: name})),
		errOf(r.List(r.ctx, files.ListRequest{Path: dir})),
		errOf(r.Glob(r.ctx, files.GlobRequest{Path: dir, Pattern: "*"})),
		errOf(r.Grep(r.ctx, files.GrepRequest{Path: dir, Pattern: "."})),
		errOf(r.drain(r.Open(r.ctx, files.Request{Path: name}))),
		errOf(r.drain(r.Pack(r.ctx, files.PackRequest{Path: name}))),
	}
}

func (r *rig) changes(dir files.Path) []error {
	return append(r.changesWithoutManifest(dir), r.Apply(r.ctx, files.Manifest{Files: []files.File{{Path: dir + "/secret"}}}))
}

func (r *rig) changesWithoutManifest(dir files.Path) []error {
	name := dir + "/secret"
	return []error{
		errOf(r.Write(r.ctx, files.WriteRequest{Path: name, Append: true}, strings.NewReader("x"))),
		errOf(r.Edit(r.ctx, files.EditRequest{Path: name, OldString: "x"})),
		errOf(r.Create(r.ctx, files.CreateRequest{Path: dir + "/d/new"})),
		errOf(r.Unpack(r.ctx, files.UnpackRequest{Path: dir}, bytes.NewReader(make([]byte, 1024)))),
		r.Mkdir(r.ctx, files.MkdirRequest{Path: dir + "/made"}),
		r.Rename(r.ctx, files.RenameRequest{Path: dir + "/made", To: dir + "/d/moved", Overwrite: true}),
		r.Delete(r.ctx, files.DeleteRequest{Path: dir + "/d/new"}),
		errOf(r.Patch(r.ctx, envelope("*** Delete File: "+string(name)+"\n"))),
	}
}

func TestPathsStayInside(t *testing.T) {
	r := newRig(t)
	r.put("../ws-not/secret", "s")
	r.link("absolute", r.path("../ws-not"))
	r.link("relative", "../ws-not")
	r.link("file", "../ws-not/secret")
	r.link("dangling", "../ws-not/new")
	before := r.state("..")
	for _, dir := range []files.Path{"../ws-not", files.Path(r.path("../ws-not")), "absolute", "relative", "gone/../relative", "../gone"} {
		for _, err := range append(r.reads(dir), r.changes(dir)...) {
			r.refuses(err, files.InvalidPath)
		}
	}
	r.refuses(errOf(r.Image(r.ctx, files.Request{Path: "file"})), files.InvalidPath)
	r.refuses(errOf(r.Write(r.ctx, files.WriteRequest{Path: "dangling"}, strings.NewReader("x"))), files.InvalidPath)
	equal(t, ok(r.Grep(r.ctx, files.GrepRequest{Pattern: "s"})).Matches, []files.Match{})
	equal(t, r.state(".."), before)
}

func TestLinksThatStayInsideWork(t *testing.T) {
	r := newRig(t)
	r.put("d/secret", "s", "../mount/secret", "s", "../extra/secret", "s")
	r.mount("../mount", false)
	r.box.View.Roots = append(r.box.View.Roots, safepath.Root{Path: r.path("../extra")})
	for name, target := range map[string]string{"inside": r.path("d"), "mount": r.path("../mount"), "extra": "../extra"} {
		r.link(name, target)
		for _, err := range append(r.reads(files.Path(name)), r.changes(files.Path(name))...) {
			must(t, err)
		}
	}
}

func TestReadOnlyMountsSaySo(t *testing.T) {
	r := newRig(t)
	r.put("ro/secret", "s", "other/ro/secret", "changed")
	r.mount("ro", true)
	r.mount("ro/rw", false)
	for _, err := range r.reads("ro") {
		must(t, err)
	}
	tar := ok(r.drain(r.Pack(r.ctx, files.PackRequest{Path: "other/ro"})))
	for _, err := range append(r.changes("ro"), errOf(r.Unpack(r.ctx, files.UnpackRequest{Path: "."}, bytes.NewReader(tar)))) {
		if r.refuses(err, files.ReadOnly); err != nil && !strings.Contains(err.Error(), "mounted read-only") {
			t.Errorf("%v does not say why", err)
		}
	}
	r.has("ro/secret", "s")
	ok(r.Create(r.ctx, files.CreateRequest{Path: "ro/rw/a"}))
}

func TestASwappedLinkLeadsNowhere(t *testing.T) {
	r := newRig(t)
	r.put("../out/secret", "outside", "d/secret", "inside")
	r.link("link", r.path("../out"))
	before := r.state("../out")
	var stop atomic.Bool
	var swapper sync.WaitGroup
	swapper.Go(func() {
		for !stop.Load() {
			if err := unix.Renameat2(unix.AT_FDCWD, r.path("d"), unix.AT_FDCWD, r.path("link"), unix.RENAME_EXCHANGE); err != nil {
				t.Error(err)
				return
			}
		}
	})
	for range 150 {
		got, _ := r.Read(r.ctx, files.ReadRequest{Path: "d/secret"})
		tar, _ := r.drain(r.Pack(r.ctx, files.PackRequest{Path: "d/secret"}))
		if got.Content == "outside" || bytes.Contains(tar, []byte("outside")) {
			t.Error("a file outside was read")
		}
		_, _ = r.Write(r.ctx, files.WriteRequest{Path: "d/new"}, strings.NewReader("x"))
	}
	stop.Store(true)
	swapper.Wait()
	equal(t, r.state("../out"), before)
}

func TestOnlyCopyLeavesTheWorkspace(t *testing.T) {
	r := newRig(t)
	r.fill("../out/src")
	tar := ok(r.drain(r.CopyOut(r.ctx, files.PackRequest{Path: "../out/src"})))
	for want, req := range map[string]files.UnpackRequest{
		"../out/renamed":   {Path: "../out/renamed", Name: "src"},
		"../out/into/name": {Path: "../out/into", Name: "name"},
		"../out/contents":  {Path: "../out/contents", Name: "."},
		"../out/all/src":   {Path: "../out/all"},
	} {
		r.mkdir("../out/into")
		r.mkdir("../out/contents")
		r.refuses(errOf(r.Unpack(r.ctx, req, bytes.NewReader(tar))), files.InvalidPath)
		ok(r.CopyIn(r.ctx, req, bytes.NewReader(tar)))
		equal(t, r.state(want), r.state("../out/src"))
	}
	if strings.HasPrefix(agentproto.CopyRoute, "/v1/") {
		t.Errorf("clients can reach %s", agentproto.CopyRoute)
	}

	r.put("file", "old")
	stream := ok(r.CopyOut(r.ctx, files.PackRequest{Path: "../out/src/run"}))
	defer stream.Close()
	equal(t, stream.Size, 4)
	ok(r.Unpack(r.ctx, files.UnpackRequest{Path: "file", Name: "run"}, stream))
	r.has("file", "exit")

	must(t, os.Chmod(r.path("../out/src/run"), 0))
	r.refuses(errOf(r.CopyOut(r.ctx, files.PackRequest{Path: "../out/src"})), files.PermissionDenied)
}
