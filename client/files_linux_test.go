package client_test

import (
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"sallyport/api"
	"sallyport/api/files"
)

func TestFilesBeyondTheWorkspace(t *testing.T) {
	r, ctx := newRig(t), t.Context()
	narrow := r.keyed.Instance(must(r.keyed.CreateSandbox(ctx, api.CreateRequest{}))).Files()
	wide, dir := narrow.WithReach(files.ReachSandbox), files.Path(t.TempDir())
	_, err := narrow.Write(ctx, files.WriteRequest{Path: dir + "/a"}, strings.NewReader("one"))
	want(t, "the default is confined", errors.Is(err, files.InvalidPath), true)
	want(t, "an unknown reach", status(narrow.WithReach("host").Stat(ctx, files.StatRequest{Path: "."})), http.StatusBadRequest)

	for _, name := range []files.Path{"/a", "/b & c", "/d"} {
		must(wide.Write(ctx, files.WriteRequest{Path: dir + name}, strings.NewReader("one")))
	}
	must(0, wide.Rename(ctx, files.RenameRequest{Path: dir + "/a", To: dir + "/moved"}))
	want(t, "the moved file", string(must(os.ReadFile(filepath.Join(string(dir), "moved")))), "one")
	tar := readAll(wide.Pack(ctx, files.PackRequest{Path: dir, Contents: true, Exclude: &[]string{"b & *", "d"}}))
	want(t, "the entries", must(narrow.Unpack(ctx, files.UnpackRequest{Path: "copy", Owners: true}, strings.NewReader(tar))).Entries, 1)
	want(t, "the copy", must(narrow.Read(ctx, files.ReadRequest{Path: "copy/moved"})).Content, "one")
}
