package fileerr

import (
	"encoding/json"
	"errors"
	"io/fs"
	"strings"
	"syscall"
	"testing"

	"sallyport/api/files"
	"sallyport/internal/text"
)

func TestClassifyKeepsTheCodeThePathAndTheCause(t *testing.T) {
	err := Classify("outer", Classify("inner", &fs.PathError{Path: "/real", Err: syscall.ENOENT}))
	if !errors.Is(err, files.NotFound) || !errors.Is(err, syscall.ENOENT) {
		t.Errorf("got %#v", err)
	}
	const want = `{"code":"file_not_found","path":"inner","message":"no such file or directory"}`
	if got, _ := json.Marshal(err); string(got) != want {
		t.Errorf("got %s", got)
	}
}

// Package files imports nothing of ours, so it has its own escaping.
func FuzzErrorPrintsAsPlainTextDoes(f *testing.F) {
	f.Add("a\x1b[2J\xff\\n\"", "\u202e\n\uFFFD\\")
	f.Add(strings.Repeat("é", 300), "long")
	f.Fuzz(func(t *testing.T, path, message string) {
		want := text.Plain(text.Clip("/"+path, 512) + ": " + message)
		if got := Errorf(files.Failed, files.Path("/"+path), "%s", message).Error(); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	})
}
