package aio

import (
	"errors"
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"

	protocol "sallyport/internal/aio"

	"sallyport/api/aiotypes"
)

func TestReadFileRanges(t *testing.T) {
	f := newFake(t)
	for lines, want := range map[[2]int]object{
		{0, 0}: {"start_line": nil, "end_line": nil},
		{1, 1}: {"start_line": 0, "end_line": 1},
		{3, 0}: {"start_line": 2, "end_line": nil},
		{0, 5}: {"start_line": 0, "end_line": 5},
	} {
		content, err := f.ReadFile(t.Context(), "/f", lines[0], lines[1])
		wantIs(t, err, nil)
		wantSame(t, content, "text")
		f.wantSent(routeRead, want)
	}
	_, err := f.ReadFile(t.Context(), "/f", 5, 4)
	wantMention(t, err, "lower number")
	_, err = f.ReadFile(t.Context(), "f", 0, 0)
	wantMention(t, err, "absolute")
}

func TestWriteAndAppend(t *testing.T) {
	f := newFake(t)
	wantIs(t, f.WriteFile(t.Context(), "/f", []byte("é\n")), nil)
	f.wantSent(routeWrite, object{"file": "/f", "content": "é\n", "encoding": nil, "append": nil})
	wantIs(t, f.WriteFile(t.Context(), "/f", []byte{0xff, 0}), nil)
	f.wantSent(routeWrite, object{"content": "/wA=", "encoding": "base64"})
	wantIs(t, f.AppendFile(t.Context(), "/f", []byte("more")), nil)
	f.wantSent(routeWrite, object{"content": "more", "append": true})
}

func TestFailureWithStatus200(t *testing.T) {
	f := newFake(t)
	for _, route := range []string{routeRead, routeWrite, routeList, routeGlob, routeGrep} {
		f.on(route, enveloped(200, protocol.Envelope[any]{Data: aiotypes.FileError{Path: "/f", ErrorType: aiotypes.FileNotFound}}))
	}
	_, read := f.ReadFile(t.Context(), "/f", 0, 0)
	_, list := f.List(t.Context(), "/f", 0)
	_, glob := f.Glob(t.Context(), GlobQuery{Root: "/f", Pattern: "*"})
	_, grep := f.Grep(t.Context(), GrepQuery{Root: "/f", Pattern: "x"})
	for _, err := range []error{read, list, glob, grep, f.WriteFile(t.Context(), "/f", nil)} {
		if e, ok := errors.AsType[*aiotypes.FileError](err); !ok || e.ErrorType != aiotypes.FileNotFound {
			t.Errorf("got %v, want a FileError", err)
		}
	}
	f.on(routeWrite, refuse(200, "disk on fire"))
	wantMention(t, f.WriteFile(t.Context(), "/f", nil), "disk on fire")
}

func TestListDepthAndLimit(t *testing.T) {
	f := newFake(t)
	list := func(depth int, paths ...string) Found[aiotypes.FileInfo] {
		f.on(routeList, listed(false, paths...))
		found, err := f.List(t.Context(), "/w/", depth)
		wantIs(t, err, nil)
		return found
	}
	wantSame(t, list(0, "/w/z", "/w", "/w/a/b/c", "/w/a/b").Items, []aiotypes.FileInfo{{Name: "b", Path: "/w/a/b"}, {Name: "z", Path: "/w/z"}})
	f.wantSent(routeList, object{"path": "/w", "recursive": true, "max_depth": 2})
	wantSame(t, len(list(1, "/w/a", "/w/a/b").Items), 1)

	deep := numbered("/w/a/%03d", 500)
	wantSame(t, list(0, deep...).Truncated, false)
	found := list(0, append(deep, "/w/z")...)
	if !found.Truncated || len(found.Items) != 500 || found.Items[499].Path != "/w/z" {
		t.Errorf("%d entries, truncated = %v; want 500, ending with the shallow one", len(found.Items), found.Truncated)
	}
}

func TestDownloadPaths(t *testing.T) {
	f := newFake(t)
	roots := []string{"", "/mnt/data/", "/w"}
	for _, file := range []string{"/etc/passwd", "/mnt/data2/f", "/w/../etc/passwd", "/w/a/../f", `/w/a\..\..\f`, `/w/..\f`, `\w\f`, "w/f", "/w/f\x00", ""} {
		if _, err := f.Download(t.Context(), io.Discard, file, roots); err == nil {
			t.Errorf("%q was permitted", file)
		}
	}
	_, err := f.Download(t.Context(), io.Discard, "/w/f", nil)
	wantMention(t, err, "permitted only")
	wantSame(t, len(f.sent(routeGet)), 0)

	for _, file := range []string{"/mnt/data/a..b", "/w/a b&path=%2e#?"} {
		f.on(routeGet, func(w http.ResponseWriter, r *http.Request) { _, _ = io.WriteString(w, r.FormValue("path")) })
		var got strings.Builder
		_, err := f.Download(t.Context(), &got, file, roots)
		wantIs(t, err, nil)
		wantSame(t, got.String(), file)
	}
}

func TestDownloadSizes(t *testing.T) {
	f := newFake(t)
	sized := func(declared, megabytes int) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Length", strconv.Itoa(declared))
			chunk := make([]byte, 1<<20)
			for range megabytes {
				_, _ = w.Write(chunk)
			}
		}
	}
	for _, c := range []struct {
		reply   http.HandlerFunc
		written int64
		err     error
	}{
		{sized(100<<20, 100), 100 << 20, nil},
		{sized(100<<20+1, 1), 0, ErrTooLarge},
		{endless, 100 << 20, ErrTooLarge},
		{sized(2<<20, 1), 1 << 20, io.ErrUnexpectedEOF},
	} {
		f.on(routeGet, c.reply)
		written, err := f.Download(t.Context(), io.Discard, "/w/f", []string{"/"})
		wantIs(t, err, c.err)
		wantSame(t, written, c.written)
	}
	f.on(routeGet, refuse(404, "no such file"))
	_, err := f.Download(t.Context(), io.Discard, "/w/f", []string{"/"})
	wantMention(t, err, "no such file")
}
