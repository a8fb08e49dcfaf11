package source

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"sallyport/internal/runtime"
	"sallyport/internal/secret"
)

const token = "hunter2-hunter2"

func write(t *testing.T, path, text string) string {
	t.Helper()
	if err := os.WriteFile(path, []byte(text), 0o700); err != nil {
		t.Fatal(err)
	}
	return path
}

// result returns the value, or else the error's text.
func result(ctx context.Context, f *Fetcher, s secret.Secret, reach ...runtime.Mount) string {
	s.Env = "KEY"
	filled, err := f.Fill(ctx, []secret.Secret{s}, reach)
	if err != nil {
		return err.Error()
	}
	return filled[0].Value.Reveal()
}

func TestValuesAndFailures(t *testing.T) {
	dir := t.TempDir()
	pipe := filepath.Join(dir, "pipe")
	if err := syscall.Mkfifo(pipe, 0o600); err != nil {
		t.Fatal(err)
	}
	for _, tc := range []struct{ file, command, want string }{
		{file: write(t, dir+"/plain", "\ufeff"+token+"\r\n"), want: token},
		{file: write(t, dir+"/lines", token+"\nuser: me\n"), want: "line break"},
		{file: write(t, dir+"/long", token+strings.Repeat(" ", maxRead)+"x"), want: "longer than"},
		{file: dir + "/missing", want: "no such file"},
		{file: pipe, want: "not a plain file"},
		{command: "cat " + dir + "/lines | head -1", want: token},
		{command: `test "$(pwd)" = / && ! read -r line && echo ` + token, want: token},
		{command: "echo " + token + "; echo " + token + " >&2; exit 3", want: "exit status 3"},
		{command: "true", want: "empty"},
		{command: "yes " + token, want: "longer than"},
		{command: "no-such-program", want: "not found"},
	} {
		got := result(t.Context(), new(Fetcher), secret.Secret{File: tc.file, Command: tc.command})
		if !strings.Contains(got, tc.want) || got != tc.want && strings.Contains(got, token) {
			t.Errorf("%s%s: got %.200q, want %q", tc.file, tc.command, got, tc.want)
		}
	}
}

func TestACommandThatHangsIsEnded(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if got := result(ctx, new(Fetcher), secret.Secret{Command: "echo " + token + "; sleep 600 | cat"}); !strings.Contains(got, "deadline") {
		t.Errorf("got %q", got)
	}
}

func TestASandboxCannotReachASource(t *testing.T) {
	outside, mounted := t.TempDir(), filepath.Join(t.TempDir(), "my app")
	if err := os.Mkdir(mounted, 0o700); err != nil {
		t.Fatal(err)
	}
	ran := filepath.Join(outside, "ran")
	planted := write(t, mounted+"/get-token", "#!/bin/sh\n: >"+ran+"; echo planted")
	write(t, outside+"/get-token", "#!/bin/sh\necho "+token)
	for link, target := range map[string]string{outside + "/linked": planted, mounted + "/out": outside + "/get-token"} {
		if err := os.Symlink(target, link); err != nil {
			t.Fatal(err)
		}
	}
	t.Chdir(mounted)
	t.Setenv("HOME", filepath.Dir(mounted))
	t.Setenv("PATH", ".:"+mounted+":"+outside+":"+os.Getenv("PATH"))
	reach := runtime.Mount{HostPath: mounted}

	for _, s := range []secret.Secret{
		{File: planted}, {File: outside + "/linked"}, {File: mounted + "/out"},
		{Command: fmt.Sprintf("sh %q", planted)}, {Command: `~/my\ app/get-token`}, {Command: `cd "$HOME/my app" && ./get-token`}, {Command: "true; linked"},
		{Command: `cd ~ && sh "my app/get-token"`}, {Command: "sh ~/my*/get-token"}, {Command: fmt.Sprintf(`PATH="/bin:%s" get-token`, mounted)},
	} {
		if got := result(t.Context(), new(Fetcher), s, reach); !strings.Contains(got, "the sandbox could") {
			t.Errorf("%s%s: got %q", s.File, s.Command, got)
		}
	}
	if got := result(t.Context(), new(Fetcher), secret.Secret{File: planted}, runtime.Mount{HostPath: mounted, ReadOnly: true}); !strings.Contains(got, "the sandbox could") {
		t.Errorf("in a read-only mount: got %q", got)
	}
	if got := result(t.Context(), new(Fetcher), secret.Secret{Command: "get-token | tr -d /"}, reach); got != token {
		t.Errorf("by PATH: got %q", got)
	}
	t.Setenv("PYTHONPATH", "/lib:"+mounted)
	t.Setenv("BASH_ENV", planted)
	t.Setenv("NODE_OPTIONS", "--require="+outside+"/linked")
	t.Setenv("TOOL_CONFIG", "/etc/tool")
	if got := result(t.Context(), new(Fetcher), secret.Secret{Command: "echo $(printenv PYTHONPATH BASH_ENV NODE_OPTIONS TOOL_CONFIG)"}, reach); got != "/lib /etc/tool" {
		t.Errorf("by variables: got %q", got)
	}
	if _, err := os.Stat(ran); err == nil {
		t.Error("the planted program ran")
	}
}

func TestAFetcherThatRemembersRunsACommandOnce(t *testing.T) {
	count := filepath.Join(t.TempDir(), "count")
	f, s := &Fetcher{Remember: true}, secret.Secret{Command: "printf x >>" + count + "; cat " + count}
	if got := result(t.Context(), f, s) + " " + result(t.Context(), f, s) + " " + result(t.Context(), new(Fetcher), s); got != "x x xx" {
		t.Errorf("got %q", got)
	}
}
