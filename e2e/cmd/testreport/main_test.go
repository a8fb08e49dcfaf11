package main

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// goTest returns what the real `go test -json` prints for a test file.
func goTest(t *testing.T, source string, flags []string) []byte {
	t.Helper()
	dir := t.TempDir()
	for name, content := range map[string]string{"go.mod": "module sample\n", "sample_test.go": "package sample\nimport \"testing\"\n" + source} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	cmd := exec.Command("go", append([]string{"test", "-json", "-vet=off"}, flags...)...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "CGO_ENABLED=0")
	out, _ := cmd.Output() // most of these fail
	return out
}

func TestSummarize(t *testing.T) {
	const good = "func TestGood(t *testing.T) { t.Log(`chatter`) }\n"
	const skips = good + "func TestA(t *testing.T) { t.Skip(`no tool`) }\nfunc TestB(t *testing.T) { t.Log(`chatter`); t.Skip(`no tool`) }"
	for name, c := range map[string]struct {
		source         string
		flags, leftOut []string
		ci, ok         bool
		text, count    string
	}{
		"a pass":         {source: good, ci: true, ok: true, text: "ok  \tsample", count: "1 passed, 0 failed, 0 skipped"},
		"a failure":      {source: good + "func TestBad(t *testing.T) { t.Error(`the cause`) }", text: "the cause", count: "1 passed, 1 failed, 0 skipped"},
		"a timeout":      {source: "func TestSlow(t *testing.T) { select {} }", flags: []string{"-timeout=1s"}, text: "test timed out", count: "0 passed, 1 failed, 0 skipped"},
		"no compilation": {source: "func TestBad(t *testing.T) { nothing() }", text: "undefined: nothing", count: "0 passed, 1 failed, 0 skipped"},
		"no tests":       {source: "var _ testing.T", text: "ok", count: "0 passed, 0 failed, 0 skipped"},
		"skips":          {source: skips, ok: true, text: "SKIPPED TestA, TestB: no tool\n", count: "1 passed, 0 failed, 2 skipped"},
		"skips in CI":    {source: skips, ci: true, text: "a skip is a failure", count: "1 passed, 0 failed, 2 skipped"},
		"left out in CI": {source: good, leftOut: []string{"no compiler"}, ci: true, text: "SKIPPED: no compiler", count: "1 passed, 0 failed, 1 skipped"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var out strings.Builder
			ok := summarize(bytes.NewReader(goTest(t, c.source, c.flags)), &out, c.leftOut, c.ci)
			got := out.String()
			if ok != c.ok || !strings.Contains(got, c.text) || !strings.HasSuffix(got, "\n"+c.count+"\n") || strings.Contains(got, "chatter") {
				t.Errorf("want %v, %q and at the end %q; got %v and:\n%s", c.ok, c.text, c.count, ok, got)
			}
		})
	}
}

func TestOutputThatBreaksOffIsAFailure(t *testing.T) {
	whole := goTest(t, "func TestGood(t *testing.T) {}", nil)
	cut := whole[:bytes.LastIndexByte(bytes.TrimSpace(whole), '\n')+1]
	var out strings.Builder
	if summarize(bytes.NewReader(cut), &out, nil, false) || !strings.HasSuffix(out.String(), "1 passed, 1 failed, 0 skipped\n") {
		t.Errorf("got:\n%s", &out)
	}
}
