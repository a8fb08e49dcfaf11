package fileapi

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/iotest"

	"sallyport/api/files"
	"sallyport/internal/agentproto"
)

const oddName = "-é \n\"\\*\xff\xfe%20"

func textData(s string) files.Data { return files.DataOf([]byte(s)) }

func (r *rig) listed(l files.Listing, err error) string {
	r.t.Helper()
	must(r.t, err)
	var paths []string
	for _, e := range l.Entries {
		paths = append(paths, string(e.Path))
	}
	if l.Truncated {
		paths = append(paths, "...")
	}
	return r.relative(paths...)
}

func TestRead(t *testing.T) {
	r := newRig(t)
	r.put("a", "één\r\ntwo\nthree", oddName, "\x00\xff")
	for req, want := range map[files.ReadRequest]files.ReadResult{
		{}:                         {Data: textData("één\r\ntwo\nthree")},
		{StartLine: 2, EndLine: 2}: {Data: textData("two\n")},
		{EndLine: 1}:               {Data: textData("één\r\n")},
		{StartLine: 9}:             {},
		{MaxBytes: 3}:              {Data: textData("é"), Truncated: true},
		{MaxBytes: 16}:             {Data: textData("één\r\ntwo\nthree")},
	} {
		req.Path, want.Size = "a", 16
		equal(t, ok(r.Read(r.ctx, req)), want)
	}
	equal(t, ok(r.Read(r.ctx, files.ReadRequest{Path: oddName})).Data, files.Data{Content: "AP8=", Encoding: files.Base64})
	r.refuses(errOf(r.Read(r.ctx, files.ReadRequest{Path: "a", StartLine: 3, EndLine: 2})), files.InvalidRequest)
	r.refuses(errOf(r.Read(r.ctx, files.ReadRequest{Path: "a/b"})), files.NotDirectory)
}

// As text, these bytes take six times their size in JSON, which is over the client's bound.
func TestControlCharactersAreTextAndFitTheReply(t *testing.T) {
	r := newRig(t)
	want := files.Data{Content: strings.Repeat("\x01", 100_000)}
	r.put("controls", want.Content)
	if got := ok(r.Read(r.ctx, files.ReadRequest{Path: "controls", MaxBytes: len(want.Content)})); got.Data != want {
		t.Errorf("got %d bytes with encoding %q", len(got.Content), got.Encoding)
	}
}

func TestStatAndList(t *testing.T) {
	r := newRig(t)
	r.put("a/1/deep", "", "a/2", "", "b", "123", oddName, "")
	r.link("link", "b")
	must(t, syscall.Mkfifo(r.path("fifo"), 0o644))
	info := ok(r.Stat(r.ctx, files.StatRequest{Path: "link", Follow: true}))
	equal(t, info, files.Info{Path: files.Path(r.path("link")), Type: "file", Size: 3, Mode: "0644", Modified: r.stat("b").ModTime().UTC()})
	equal(t, ok(r.Stat(r.ctx, files.StatRequest{Path: "link"})).Target, "b")
	for name, want := range map[files.Path]bool{oddName: true, ".": true, "gone": false, "gone/x": false, "b/x": false} {
		equal(t, ok(r.Exists(r.ctx, files.StatRequest{Path: name})), want)
	}
	var types []string
	for _, e := range ok(r.List(r.ctx, files.ListRequest{Depth: 1})).Entries {
		types = append(types, e.Type)
	}
	equal(t, types, []string{"file", "directory", "file", "other", "symlink"})
	equal(t, r.listed(r.List(r.ctx, files.ListRequest{})), oddName+" a a/1 a/2 b fifo link")
	equal(t, r.listed(r.List(r.ctx, files.ListRequest{MaxResults: 6})), oddName+" a a/1 b fifo link ...")
	equal(t, r.listed(r.List(r.ctx, files.ListRequest{Path: "a", Depth: 1 << 30, MaxResults: 3})), "a/1 a/1/deep a/2")
}

func TestDeleteAndMkdir(t *testing.T) {
	r := newRig(t)
	must(t, r.Mkdir(r.ctx, files.MkdirRequest{Path: "d/e", Mode: "0777"}))
	must(t, r.Mkdir(r.ctx, files.MkdirRequest{Path: "d/e"}))
	equal(t, r.stat("d/e").Mode().Perm(), 0o777)
	r.put("kept/a", "a", "holds/mount/a", "a")
	r.mount("holds/mount", false)
	r.link("link", "kept")
	r.link("d/link", "../kept")
	r.refuses(r.Mkdir(r.ctx, files.MkdirRequest{Path: "kept/a"}), files.Exists)
	r.refuses(r.Mkdir(r.ctx, files.MkdirRequest{Path: "x", Mode: "2755"}), files.InvalidRequest)
	r.refuses(r.Delete(r.ctx, files.DeleteRequest{Path: "d"}), files.NotEmpty)
	r.refuses(r.Delete(r.ctx, files.DeleteRequest{Path: "gone"}), files.NotFound)
	for _, name := range []files.Path{"", ".", "d/..", "holds", "holds/mount"} {
		r.refuses(r.Delete(r.ctx, files.DeleteRequest{Path: name, Recursive: true}), files.InvalidPath)
	}
	for _, name := range []string{"d", "link"} {
		must(t, r.Delete(r.ctx, files.DeleteRequest{Path: files.Path(name), Recursive: true}))
		r.lacks(name)
	}
	r.has("kept/a", "a")
	r.has("holds/mount/a", "a")
}

func TestWriteAndOpen(t *testing.T) {
	r := newRig(t)
	const name = "d/" + oddName
	ok(r.Write(r.ctx, files.WriteRequest{Path: name, Mode: "0750"}, strings.NewReader("old")))
	ok(r.Write(r.ctx, files.WriteRequest{Path: name}, strings.NewReader("a\x00")))
	equal(t, ok(r.Write(r.ctx, files.WriteRequest{Path: name, Append: true}, strings.NewReader("\xff"))).Bytes, 1)
	equal(t, r.stat(name).Mode(), 0o750)

	broken := errors.New("the source broke")
	content := io.MultiReader(io.LimitReader(zeros{}, 1<<20), iotest.ErrReader(broken))
	if _, err := r.Write(r.ctx, files.WriteRequest{Path: name}, content); !errors.Is(err, broken) {
		t.Errorf("got %v, want the source's error", err)
	}
	stream := ok(r.Open(r.ctx, files.Request{Path: name}))
	defer stream.Close()
	equal(t, []any{stream.Size, string(ok(io.ReadAll(stream)))}, []any{int64(3), "a\x00\xff"})
	r.refuses(errOf(r.Open(r.ctx, files.Request{Path: "d"})), files.IsDirectory)
	r.refuses(errOf(r.Write(r.ctx, files.WriteRequest{Path: "d"}, io.LimitReader(zeros{}, 64<<20))), files.IsDirectory)
}

func TestUnknownOptionsAreRefused(t *testing.T) {
	r := newRig(t)
	r.put("a", "kept")
	for route, method := range map[string]string{"content?path=a&apend=true": "PUT", "content?path=a&append=1": "PUT", "manifest": "POST"} {
		status, _ := r.reply(http.DefaultClient.Do(ok(http.NewRequest(method, r.url+agentproto.FilesPrefix+route, strings.NewReader(`{"mounts":[]}`)))))
		equal(t, status, http.StatusBadRequest)
	}
	r.has("a", "kept")
}

func TestBatchesHaveAnErrorForEachFile(t *testing.T) {
	r := newRig(t)
	r.put("locked", "kept", "dir/a", "", "huge", "")
	must(t, os.Chmod(r.path("locked"), 0))
	must(t, os.Truncate(r.path("huge"), files.MaxBatchBytes))
	paths := []files.Path{"locked", "dir", "../out", "new/" + oddName}
	want := []files.Code{files.PermissionDenied, files.IsDirectory, files.InvalidPath}
	var upload files.UploadRequest
	for _, path := range paths {
		upload.Files = append(upload.Files, files.File{Path: path, Data: textData("\x00\xff")})
	}
	up := ok(r.Upload(r.ctx, upload)).Files
	down := ok(r.Download(r.ctx, files.DownloadRequest{Paths: append(paths, "gone", "huge")})).Files
	for i, code := range want {
		equal(t, []files.Code{up[i].Error.Code, down[i].Error.Code}, []files.Code{code, code})
	}
	equal(t, up[3].Error, nil)
	equal(t, string(ok(down[3].Bytes())), "\x00\xff")
	equal(t, []files.Code{down[4].Error.Code, down[5].Error.Code}, []files.Code{files.NotFound, files.TooLarge})
}

func TestAChosenUser(t *testing.T) {
	needRoot(t)
	r := newRig(t)
	r.put("private", "x")
	must(t, os.Chmod(r.path("private"), 0o600))
	r.refuses(errOf(r.Read(r.ctx, files.ReadRequest{Path: "private", User: "4005:4002"})), files.PermissionDenied)
	r.refuses(errOf(r.Open(r.ctx, files.Request{Path: "private", User: "4005"})), files.PermissionDenied)
	r.refuses(errOf(r.Read(r.ctx, files.ReadRequest{Path: "private", User: "nobody-here"})), files.InvalidRequest)

	// An edit keeps the owner, whether or not the editor could give a file away.
	must(t, os.Chmod(r.ws, 0o777))
	must(t, os.Chmod(r.path("private"), 0o666))
	for _, user := range []string{"0", "4005"} {
		ok(r.Edit(r.ctx, files.EditRequest{Path: "private", OldString: "x", NewString: "x" + user, User: user}))
		equal(t, r.stat("private").Sys().(*syscall.Stat_t).Uid, 4001)
	}
	r.has("private", "x40050")
	ok(r.Write(r.ctx, files.WriteRequest{Path: "theirs", User: "4005"}, strings.NewReader("")))
	equal(t, r.stat("theirs").Sys().(*syscall.Stat_t).Uid, 4005)
	equal(t, len(r.state(".")), 2)
}

func TestCreateHasOneWinner(t *testing.T) {
	r := newRig(t)
	var all sync.WaitGroup
	var winners atomic.Int32
	for i := range 16 {
		all.Go(func() {
			_, err := r.Create(r.ctx, files.CreateRequest{Path: "a/b/c", Data: textData(fmt.Sprint(i))})
			if err != nil {
				r.refuses(err, files.Exists)
				return
			}
			winners.Add(1)
			r.has("a/b/c", fmt.Sprint(i))
		})
	}
	all.Wait()
	equal(t, winners.Load(), 1)
	r.link("dangling", "nothing")
	r.refuses(errOf(r.Create(r.ctx, files.CreateRequest{Path: "dangling"})), files.Exists)
}

func TestEdit(t *testing.T) {
	r := newRig(t)
	for _, c := range []struct{ before, old, new, after string }{
		{"a\r\nb\r\nc\r\n", "a\nb", "x\ny\nz", "x\r\ny\r\nz\r\nc\r\n"},
		{"a\r\nb\r\n", "b", "x\ny", "a\r\nx\r\ny\r\n"},
		{"a\nb\n", "a\r\nb", "x\r\ny", "x\ny\n"},
		{"a\nb\r\nc\n\xff", "c", "", "a\nb\r\n\n\xff"},
	} {
		r.put("a", c.before)
		must(t, os.Chmod(r.path("a"), 0o751))
		equal(t, ok(r.Edit(r.ctx, files.EditRequest{Path: "a", OldString: c.old, NewString: c.new})).Replacements, 1)
		r.has("a", c.after)
		equal(t, r.stat("a").Mode(), 0o751)
	}
	r.put("a", strings.Repeat("x ", 1000))
	r.refuses(errOf(r.Edit(r.ctx, files.EditRequest{Path: "a", OldString: "x"})), files.ManyMatches)
	r.refuses(errOf(r.Edit(r.ctx, files.EditRequest{Path: "a", OldString: "y"})), files.NoMatch)
	r.refuses(errOf(r.Edit(r.ctx, files.EditRequest{Path: "b", OldString: "x"})), files.NotFound)
	r.refuses(errOf(r.Edit(r.ctx, files.EditRequest{Path: "a", OldString: "x", NewString: strings.Repeat("y", 1<<20), ReplaceAll: true})), files.TooLarge)
	equal(t, ok(r.Edit(r.ctx, files.EditRequest{Path: "a", OldString: "x ", ReplaceAll: true})).Replacements, 1000)
}

func envelope(body string) files.PatchRequest {
	return files.PatchRequest{Patch: "*** Begin Patch\n" + body + "*** End Patch\n"}
}

func TestPatch(t *testing.T) {
	r := newRig(t)
	r.put("a", "one\ntwo\n", "run", "old\n", "target", "kept")
	r.link("link", "target")
	must(t, os.Chmod(r.path("run"), 0o755))
	reader := ok(os.Open(r.path("a")))
	defer reader.Close()
	got := ok(r.Patch(r.ctx, envelope("*** Add File: d/new\n+x\n*** Update File: d/new\n-x\n+y\n*** Update File: a\n@@\n one\n-two\n+2\n"+
		"*** Update File: run\n*** Move to: bin/run\n-old\n+new\n*** Delete File: link\n")))
	equal(t, got.Applied[3], files.PatchOperation{Type: files.UpdateFile, Path: "run", MoveTo: "bin/run"})
	equal(t, r.state("."), map[string]string{
		"a": "-rw-r--r-- one\n2\n", "target": "-rw-r--r-- kept",
		"d": "drwxr-xr-x ", "d/new": "-rw-r--r-- y\n", "bin": "drwxr-xr-x ", "bin/run": "-rwxr-xr-x new\n",
	})
	equal(t, string(ok(io.ReadAll(reader))), "one\ntwo\n") // it was replaced, not rewritten

	ok(r.Patch(r.ctx, files.PatchRequest{Operations: []files.PatchOperation{{Type: files.UpdateFile, Path: "a", Diff: "-one\n+1"}}}))
	r.has("a", "1\n2\n")
}

func TestAFailedPatchChangesNothing(t *testing.T) {
	r := newRig(t)
	r.put("a", "one\n", "b", "b\n", "locked", "x\n", "dir/x", "")
	r.link("link", "b")
	must(t, os.Chmod(r.path("locked"), 0o444))
	before := r.state(".")
	for last, want := range map[string]files.Code{
		"*** Update File: b\n-absent\n":         files.NoMatch,
		"*** Update File: gone\n+x\n":           files.NotFound,
		"*** Delete File: gone\n":               files.NotFound,
		"*** Delete File: dir\n":                files.IsDirectory,
		"*** Add File: b\n+x\n":                 files.Exists,
		"*** Update File: b\n*** Move to: a\n":  files.Exists,
		"*** Add File: ../out\n+x\n":            files.InvalidPath,
		"*** Add File: c\nno sign\n":            files.InvalidPatch,
		"*** Update File: locked\n-x\n+found\n": files.PermissionDenied,
	} {
		r.refuses(errOf(r.Patch(r.ctx, envelope("*** Update File: a\n-one\n+1\n*** Delete File: link\n*** Add File: new\n+x\n"+last))), want)
		equal(t, r.state("."), before)
	}
}

func TestGlobAndGrep(t *testing.T) {
	r := newRig(t)
	long := strings.Repeat("é", 300)
	r.put("a.go", "x\nNeedle.\n", "src/b.go", "needle"+long, "src/c.txt", "needle\n", "src/binary", "needle\x00",
		".git/d.go", "needle", "src/node_modules/e.go", "needle", "large", "needle"+strings.Repeat("\n", 1<<20))
	for want, req := range map[string]files.GlobRequest{
		"a.go src/b.go":         {Pattern: "*.go", MaxResults: 2},
		"a.go ...":              {Pattern: "**/*.go", MaxResults: 1},
		"src/b.go":              {Pattern: "src/*.go"},
		"":                      {Pattern: "s*"},
		"src":                   {Pattern: "s*", IncludeDirs: true},
		"src/node_modules/e.go": {Pattern: "*.go", Path: "src/node_modules"},
	} {
		equal(t, r.listed(r.Glob(r.ctx, req)), want)
	}
	for want, req := range map[string]files.GrepRequest{
		"src/b.go:1 src/c.txt:1 false": {Pattern: "^needle", MaxResults: 2},
		"src/b.go:1 true":              {Pattern: "needle", MaxResults: 1},
		"a.go:2 false":                 {Pattern: "needle.", Literal: true, IgnoreCase: true},
		"src/c.txt:1 false":            {Pattern: "needle", Glob: "*.txt"},
		".git/d.go:1 false":            {Pattern: "needle", Path: ".git/d.go"},
	} {
		result := ok(r.Grep(r.ctx, req))
		var got []string
		for _, m := range result.Matches {
			got = append(got, fmt.Sprint(m.Path, ":", m.Line))
		}
		equal(t, r.relative(append(got, fmt.Sprint(result.Truncated))...), want)
	}
	equal(t, ok(r.Grep(r.ctx, files.GrepRequest{Pattern: "é"})).Matches[0].Text, "needle"+long[:2*191]+"...")
	r.refuses(errOf(r.Grep(r.ctx, files.GrepRequest{Pattern: "("})), files.InvalidRequest)

	r.put("latin1", "caf\xe9 au lait\n")
	equal(t, ok(r.Grep(r.ctx, files.GrepRequest{Pattern: "au lait"})).Matches[0].Text, "caf\uFFFD au lait")
}

func TestImage(t *testing.T) {
	r := newRig(t)
	const png = "\x89PNG\r\n\x1a\n"
	r.put("a", png, "largest", png, "huge", png, "page.png", "<svg/>")
	must(t, os.Truncate(r.path("largest"), files.MaxImage))
	must(t, os.Truncate(r.path("huge"), files.MaxImage+1))
	equal(t, ok(r.Image(r.ctx, files.Request{Path: "a"})), files.Image{MIMEType: "image/png", Data: []byte(png)})
	equal(t, len(ok(r.Image(r.ctx, files.Request{Path: "largest"})).Data), files.MaxImage)
	for name, want := range map[files.Path]files.Code{"gone": files.NotFound, ".": files.NotFile, "huge": files.TooLarge, "page.png": files.NotImage} {
		r.refuses(errOf(r.Image(r.ctx, files.Request{Path: name})), want)
	}
}
