package fileapi

import (
	"bytes"
	"encoding/json"
	"io"
	"mime/multipart"
	"net/http"
	"net/url"
	"os"
	"strings"
	"sync"
	"syscall"
	"testing"

	"sallyport/api/aiotypes"
	"sallyport/internal/aio"
)

type object = map[string]any

func (r *rig) post(route string, request any) (int, []byte) {
	r.t.Helper()
	body, err := json.Marshal(request)
	must(r.t, err)
	return r.reply(http.Post(r.url+"/v1/file/"+route, "application/json", bytes.NewReader(body)))
}

func (r *rig) reply(resp *http.Response, err error) (int, []byte) {
	r.t.Helper()
	must(r.t, err)
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	must(r.t, err)
	return resp.StatusCode, body
}

func call[T any](r *rig, route string, request object) T {
	r.t.Helper()
	var reply aio.Envelope[T]
	status, body := r.post(route, request)
	if json.Unmarshal(body, &reply) != nil || status != http.StatusOK || !reply.Success {
		r.t.Fatalf("%s %v: %d %s", route, request, status, body)
	}
	return reply.Data
}

func (r *rig) fails(route string, request object, want aiotypes.FileErrorType) aiotypes.FileError {
	r.t.Helper()
	var reply aio.Envelope[aiotypes.FileError]
	status, body := r.post(route, request)
	if json.Unmarshal(body, &reply) != nil || status != http.StatusOK || reply.Success || reply.Data.ErrorType != want {
		r.t.Errorf("%s %v: got %d %.300s, want %s", route, request, status, body, want)
	}
	return reply.Data
}

func (r *rig) relative(paths ...string) string {
	return strings.ReplaceAll(strings.Join(paths, " "), r.ws+"/", "")
}

func (r *rig) names(infos []aiotypes.FileInfo) string {
	var paths []string
	for _, f := range infos {
		paths = append(paths, f.Path)
	}
	return r.relative(paths...)
}

func TestAIORead(t *testing.T) {
	r := newRig(t)
	r.put("a", "one\r\ntwo\rthree\nfour\n", "binary", "\xff")
	for want, request := range map[string]object{
		"one\ntwo\nthree\nfour\n": {"file": r.path("a")},
		"two\nthree":              {"file": "a", "start_line": 1, "end_line": 3},
		"four":                    {"file": "a", "start_line": 3, "end_line": nil},
		"":                        {"file": "a", "end_line": 0},
	} {
		equal(t, call[aio.FileReadResult](r, "read", request).Content, want)
	}
	e := r.fails("read", object{"file": "gone"}, aiotypes.FileNotFound)
	equal(t, []any{e.Path, e.Operation, e.Errno, e.ErrnoName}, []any{"gone", "read", 2, "ENOENT"})
	r.fails("read", object{"file": "."}, aiotypes.FileInvalidTarget)
	r.fails("read", object{"file": "binary"}, aiotypes.FileDecodeError)
	r.fails("read", object{"file": "a\x00"}, aiotypes.FileInvalidPath)
}

func TestAIOWrite(t *testing.T) {
	r := newRig(t)
	got := call[aio.FileWriteResult](r, "write", object{"file": "d/e/a", "content": "é", "trailing_newline": true})
	equal(t, got.BytesWritten, 3)
	call[any](r, "write", object{"file": "d/e/a", "content": "x", "append": true, "leading_newline": true})
	call[any](r, "write", object{"file": "d/e/a", "content": "AP8=", "append": true, "encoding": "base64"})
	call[any](r, "write", object{"file": "d/e/a", "content": "é", "append": true, "encoding": "raw"})
	r.fails("write", object{"file": "d/e/a", "content": "AAAA!", "encoding": "base64"}, aiotypes.FileDecodeError)
	r.has("d/e/a", "é\n\nx\x00\xff\xe9")

	r.link("link", r.path("d/e/a"))
	call[any](r, "write", object{"file": "link", "content": ""})
	r.has("d/e/a", "")
}

func TestAIOActsAsTheDefaultUser(t *testing.T) {
	needRoot(t)
	r := newRig(t)
	for name, gid := range map[string]int{"roots": 0, "staffs": 4003} {
		must(t, os.WriteFile(r.path(name), []byte(name), 0o640))
		must(t, os.Chown(r.path(name), 0, gid))
	}
	var all sync.WaitGroup
	for range 20 {
		all.Go(func() { r.fails("read", object{"file": "roots", "sudo": true}, aiotypes.FilePermissionDenied) })
	}
	all.Wait()
	r.fails("write", object{"file": "roots", "content": "x", "sudo": true}, aiotypes.FilePermissionDenied)
	r.fails("write", object{"file": "../new", "content": "x", "sudo": true}, aiotypes.FilePermissionDenied)
	r.fails("read", object{"file": "/proc/self/environ"}, aiotypes.FilePermissionDenied)
	r.has("roots", "roots")
	equal(t, call[aio.FileReadResult](r, "read", object{"file": "staffs"}).Content, "staffs")
	equal(t, call[aio.FileGrepResult](r, "grep", object{"path": ".", "pattern": "s"}).MatchCount, 1)

	call[any](r, "write", object{"file": "d/mine", "content": "x"})
	for _, name := range []string{"d", "d/mine"} {
		owner := r.stat(name).Sys().(*syscall.Stat_t)
		equal(t, []uint32{owner.Uid, owner.Gid}, []uint32{4001, 4002})
	}
	status := call[aio.FileReadResult](r, "read", object{"file": "/proc/thread-self/status"}).Content
	if !strings.Contains(status, "CapEff:\t0000000000000000") {
		t.Errorf("the thread kept capabilities:\n%s", status)
	}
}

func TestAIONeverHangs(t *testing.T) {
	r := newRig(t)
	must(t, syscall.Mkfifo(r.path("fifo"), 0o666))
	r.link("loop", "loop")
	r.link("up", ".")
	r.put("huge", "first\n")
	must(t, os.Truncate(r.path("huge"), 1<<36))
	for _, name := range []string{"fifo", "/dev/zero"} {
		r.fails("read", object{"file": name}, aiotypes.FileInvalidTarget)
		r.fails("grep", object{"path": name, "pattern": "x"}, aiotypes.FileInvalidTarget)
	}
	r.fails("write", object{"file": "fifo", "content": "x"}, aiotypes.FileInvalidTarget)
	r.fails("list", object{"path": "fifo"}, aiotypes.FileInvalidTarget)
	r.fails("read", object{"file": "loop"}, aiotypes.FileInvalidPath)
	r.fails("read", object{"file": "huge"}, aiotypes.FileIOError)
	r.fails("search", object{"file": "huge", "regex": "x"}, aiotypes.FileIOError)
	equal(t, call[aio.FileReadResult](r, "read", object{"file": "huge", "end_line": 1}).Content, "first")
	equal(t, call[aio.FileGrepResult](r, "grep", object{"path": ".", "pattern": "first"}).MatchCount, 0)
	equal(t, r.names(call[aio.FileListResult](r, "list", object{"path": r.ws, "recursive": true}).Files), "fifo huge loop up")
	equal(t, call[aio.FileGlobResult](r, "glob", object{"path": "/", "pattern": "proc/*"}).TotalCount, 0)
}

func TestAIOValidation(t *testing.T) {
	r := newRig(t)
	r.put("a", "kept")
	for route, requests := range map[string][]any{
		"write": {object{"file": "a"}, object{"file": "a", "content": nil}, object{"file": "a", "content": "", "encoding": "hex"}, "text"},
		"read":  {object{"file": 3}, object{"file": "a", "start_line": -1}},
		"grep":  {object{"path": ".", "pattern": "("}, object{"path": ".", "pattern": "a", "max_results": 0}, object{"path": ".", "pattern": "a", "type": "?"}},
		"glob":  {object{"path": ".", "pattern": "["}, object{"path": ".", "pattern": strings.Repeat("{a,b}", 40)}},
	} {
		for _, request := range requests {
			var reply aio.ValidationError
			if status, body := r.post(route, request); status != 422 || json.Unmarshal(body, &reply) != nil || len(reply.Detail) != 1 {
				t.Errorf("%s %v: got %d %s", route, request, status, body)
			}
		}
	}
	r.has("a", "kept")
}

func TestAIOListings(t *testing.T) {
	r := newRig(t)
	r.put("b.py", "12345", "a.txt", "1", ".hid/h.py", "", "src/c.py", "123", "src/deep/d.py", "")
	find := call[aio.FileFindResult](r, "find", object{"path": r.ws, "glob": "*.py"})
	equal(t, r.relative(find.Files...), ".hid/h.py b.py src/c.py src/deep/d.py")

	for want, request := range map[string]object{
		".hid a.txt b.py src":              {},
		"a.txt b.py src/c.py src/deep src": {"recursive": true, "max_depth": 2, "show_hidden": false},
		"b.py src .hid":                    {"file_types": []string{".py"}, "sort_by": "size", "sort_desc": true},
	} {
		request["path"] = r.ws + "/"
		equal(t, r.names(call[aio.FileListResult](r, "list", request).Files), want)
	}
	list := call[aio.FileListResult](r, "list", object{"path": "src", "include_permissions": true})
	equal(t, []any{list.FileCount, list.DirectoryCount, *list.Files[0].Size, list.Files[0].Permissions}, []any{1, 1, int64(3), "644"})

	for want, request := range map[string]object{
		"b.py":                   {"pattern": "*.py"},
		"b.py src/c.py":          {"pattern": "**/*.py", "exclude": []string{"deep"}},
		".hid/h.py src/c.py":     {"pattern": "*/*.py", "include_hidden": true},
		"src/c.py src/deep":      {"pattern": "src/*", "files_only": false},
		"src/deep/d.py src/c.py": {"pattern": "**/*.py", "sort_desc": true, "max_results": 2},
	} {
		request["path"] = r.ws
		got := call[aio.FileGlobResult](r, "glob", request)
		equal(t, r.names(got.Files), want)
		equal(t, got.Truncated, request["max_results"] != nil)
	}
	r.fails("list", object{"path": "gone"}, aiotypes.FileNotFound)
}

func TestAIOGrepAndSearch(t *testing.T) {
	r := newRig(t)
	r.put("a.py", "one\nTwo.\r\nthree\ntwo\n", "sub/b.go", "two\n", "binary", "two\x00")
	grep := func(request object) aio.FileGrepResult {
		request["path"] = r.ws
		return call[aio.FileGrepResult](r, "grep", request)
	}
	equal(t, grep(object{"pattern": "two.", "fixed_strings": true, "case_insensitive": true, "context_before": 2, "context_after": 1}).Matches,
		[]aiotypes.GrepMatch{{File: r.path("a.py"), LineNumber: 2, LineContent: "Two.", ContextBefore: []string{"one"}, ContextAfter: []string{"three"}}})
	equal(t, grep(object{"pattern": "ee.tw", "multiline": true}).Matches, []aiotypes.GrepMatch{{File: r.path("a.py"), LineNumber: 3, LineContent: "three\ntwo"}})
	for _, request := range []object{{"type": "go"}, {"include": []string{"*.go"}}, {"exclude": []string{"*.py"}}, {"offset": 1}, {"max_file_size": "5"}} {
		request["pattern"] = "two"
		equal(t, grep(request).Matches, []aiotypes.GrepMatch{{File: r.path("sub/b.go"), LineNumber: 1, LineContent: "two"}})
	}
	equal(t, grep(object{"pattern": "two", "recursive": false}).MatchCount, 1)
	equal(t, grep(object{"pattern": "two", "max_results": 1}).Truncated, true)
	equal(t, grep(object{"pattern": "two", "max_results": 2}).Truncated, false)
	equal(t, call[aio.FileSearchResult](r, "search", object{"file": "a.py", "regex": "^t"}),
		aio.FileSearchResult{File: "a.py", Matches: []string{"three", "two"}, LineNumbers: []int{2, 3}})
}

func TestAIOReplaceAndEditor(t *testing.T) {
	r := newRig(t)
	edit := func(request object) aio.EditorResult {
		request["path"] = "d/a"
		return call[aio.EditorResult](r, "str_replace_editor", request)
	}
	edit(object{"command": "create", "file_text": "a\nb\na"})
	r.fails("str_replace_editor", object{"command": "create", "path": "d/a", "file_text": ""}, aiotypes.FileAlreadyExists)
	r.fails("str_replace_editor", object{"command": "str_replace", "path": "d/a", "old_str": "a"}, aiotypes.FileIOError)
	equal(t, *edit(object{"command": "str_replace", "old_str": "a", "new_str": "c", "replace_mode": "LAST"}).NewContent, "a\nb\nc")
	edit(object{"command": "insert", "insert_line": 3, "new_str": "d"})
	edit(object{"command": "insert", "insert_line": 0, "new_str": "top"})
	r.has("d/a", "top\na\nb\nc\nd\n")
	_, shown, _ := strings.Cut(edit(object{"command": "view", "view_range": []int{2, 3}}).Output, "\n")
	equal(t, shown, "     2\ta\n     3\tb\n")
	_, shown, _ = strings.Cut(call[aio.EditorResult](r, "str_replace_editor", object{"command": "view", "path": r.ws}).Output, "\n")
	equal(t, r.relative(shown), "d\nd/a\n")
	for range 3 {
		edit(object{"command": "undo_edit"})
	}
	r.fails("str_replace_editor", object{"command": "undo_edit", "path": "d/a"}, aiotypes.FileIOError)
	equal(t, call[aio.FileReplaceResult](r, "replace", object{"file": "d/a", "old_str": "a", "new_str": "z"}).ReplacedCount, 2)
	r.has("d/a", "z\nb\nz")
}

func TestAIOUploadAndDownload(t *testing.T) {
	r := newRig(t)
	content := strings.Repeat("\x00\xff\r\n--", 50_000)
	upload := func(name string, fields []string, cut int) bool {
		var body bytes.Buffer
		form := multipart.NewWriter(&body)
		for _, field := range fields {
			must(t, form.WriteField(field, map[string]string{"path": name, "file": content}[field]))
		}
		must(t, form.Close())
		body.Truncate(body.Len() - cut)
		_, reply := r.reply(http.Post(r.url+"/v1/file/upload", form.FormDataContentType(), &body))
		return bytes.Contains(reply, []byte(`"file_size":300000`))
	}
	download := func(name string) (int, []byte) {
		return r.reply(http.Get(r.url + "/v1/file/download?change_policy=abort&path=" + url.QueryEscape(name)))
	}
	for name, fields := range map[string][]string{"d/é 1": {"path", "file"}, "d/2": {"file", "path"}} {
		equal(t, upload(name, fields, 0), true)
		equal(t, upload(name, fields, 1000), false)
		if status, got := download(name); status != http.StatusOK || string(got) != content {
			t.Errorf("%s: got %d and %d bytes", name, status, len(got))
		}
	}
	for name, want := range map[string]int{"gone": 404, "d": 400, "/dev/zero": 400, "": 422} {
		status, _ := download(name)
		equal(t, status, want)
	}
	if _, got := download("/proc/version"); !bytes.HasPrefix(got, []byte("Linux")) {
		t.Errorf("/proc/version: %q", got)
	}
}

func TestAIODownloadOfAChangingFileBreaksOff(t *testing.T) {
	r := newRig(t)
	r.put("a", "")
	for policy, whole := range map[string]bool{"ignore": true, "abort": false} {
		must(t, os.Truncate(r.path("a"), 64<<20)) // more than the sockets hold
		resp := ok(http.Get(r.url + "/v1/file/download?path=a&change_policy=" + policy))
		defer resp.Body.Close()
		must(t, os.Truncate(r.path("a"), 65<<20))
		_, err := io.Copy(io.Discard, resp.Body)
		equal(t, err == nil, whole)
	}
}
