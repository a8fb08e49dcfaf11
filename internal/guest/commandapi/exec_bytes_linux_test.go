package commandapi_test

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"strings"
	"testing"
	"testing/iotest"

	"sallyport/api/commands"
	"sallyport/internal/agentproto"
)

const b64 = commands.Base64

func noise(n int) []byte {
	data := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return data
}

func (r *rig) decode(s string) []byte {
	r.t.Helper()
	data, err := b64.Decode(s)
	must(r.t, err)
	return data
}

func (r *rig) feed(id string, offset *int64, end bool, input string) (int64, error) {
	result, err := r.c.Feed(r.t.Context(), id, commands.StdinRequest{Offset: offset, Close: end}, strings.NewReader(input))
	return result.StdinOffset, err
}

func TestArgsAreRunWithoutAShell(t *testing.T) {
	r := newRig(t, agentproto.Defaults{})
	r.want(r.exec(commands.ExecRequest{Args: []string{"printf", "[%s]", "$HOME", "a b", "", "*", "';\n"}}), 0, "[$HOME][a b][][*][';\n]")
	must(t, os.WriteFile(r.Workspace+"/own", []byte("#!/bin/sh\necho own\n"), 0o755))
	must(t, os.WriteFile(r.Workspace+"/plain", nil, 0o644))
	r.want(r.exec(commands.ExecRequest{Args: []string{"./own"}}), 0, "own\n")
	r.want(r.exec(commands.ExecRequest{Args: []string{"own"}, Env: map[string]string{"PATH": r.Workspace}}), 0, "own\n")

	run := []string{"true"}
	for message, c := range map[string]struct {
		req  commands.ExecRequest
		code commands.Code
	}{
		"not found":        {commands.ExecRequest{Args: []string{"own"}}, commands.CodeProgramNotFound},
		"permission":       {commands.ExecRequest{Args: []string{"./plain"}}, commands.CodeProgramNotExecutable},
		"either":           {commands.ExecRequest{Args: run, Command: "true"}, commands.CodeInvalid},
		"login":            {commands.ExecRequest{Args: run, Login: true}, commands.CodeInvalid},
		"scope":            {commands.ExecRequest{Args: run, Scope: "s"}, commands.CodeInvalid},
		"nothing":          {commands.ExecRequest{Args: []string{""}}, commands.CodeInvalid},
		"args[1]":          {commands.ExecRequest{Args: []string{"true", "\x00"}}, commands.CodeInvalid},
		"127 KiB":          {commands.ExecRequest{Args: []string{"true", strings.Repeat("x", 200_000)}}, commands.CodeInvalid},
		"process_id":       {commands.ExecRequest{Args: run, ProcessID: "../x"}, commands.CodeInvalid},
		"hex":              {commands.ExecRequest{Args: run, Encoding: "hex"}, commands.CodeInvalid},
		"the input is not": {commands.ExecRequest{Args: run, Encoding: b64, Input: "?"}, commands.CodeInvalid},
		"max_output_bytes": {commands.ExecRequest{Args: run, MaxOutputBytes: commands.MaxOutput + 1}, commands.CodeInvalid},
	} {
		_, err := r.c.Exec(t.Context(), c.req)
		wantError(t, err, c.code, message)
	}
}

func TestBytesPassBothWays(t *testing.T) {
	r := newRig(t, agentproto.Defaults{})
	got := r.exec(commands.ExecRequest{Command: `cat; printf '\200' >&2`, ProcessID: "p", Encoding: b64, Input: b64.Encode([]byte("\xff\x00\xe2\x82")), YieldMS: atOnce})
	for got.StdoutOffset < 4 { // half a character is not kept back
		got = r.write("p", commands.WriteRequest{YieldMS: new(int64(5))})
	}
	got = r.write("p", commands.WriteRequest{Input: b64.Encode([]byte(commands.CtrlC)), CloseStdin: true, YieldMS: patiently, StdoutOffset: new(int64(3))})
	if string(r.decode(got.Stdout)) != "\x82\x03" || string(r.decode(got.Stderr)) != "\x80" || len(r.decode(got.Output)) != 3 ||
		got.Offsets != (commands.Offsets{StdoutOffset: 5, StderrOffset: 1}) || got.Encoding != b64 || *got.ExitCode != 0 {
		t.Errorf("got %+v", got)
	}
}

func TestEachStreamHasItsOwnLimit(t *testing.T) {
	r := newRig(t, agentproto.Defaults{})
	const command, written = "echo warning >&2; yes 0123456789 | head -c 1100000", 1_100_000
	for _, limit := range []int64{0, 100, commands.MaxOutput} {
		got := r.exec(commands.ExecRequest{Command: command, MaxOutputBytes: limit, YieldMS: patiently})
		kept := min(cmp.Or(limit, commands.MaxUnread), written)
		if got.Stderr != "warning\n" || int64(len(got.Stdout)) != kept || len(got.Output) != len(got.Stdout)+8 ||
			got.StdoutDroppedBytes != written-kept || got.DroppedBytes != written-kept || got.StderrDroppedBytes != 0 || got.StdoutOffset != written {
			t.Errorf("within %d: kept %d bytes and %q, and dropped %d", limit, len(got.Stdout), got.Stderr, got.StdoutDroppedBytes)
		}
	}
	if got := r.ok(r.c.RunBash(t.Context(), commands.RunBashRequest{Command: command})); got.Stderr != "warning\n" {
		t.Errorf("run_bash kept %q", got.Stderr)
	}
}

func TestACallerOtherThanTheLauncherGetsAPlainResult(t *testing.T) {
	r := newRig(t, agentproto.Defaults{})
	resp, err := (&http.Client{Transport: r}).Post(r.URL+agentproto.CommandsPrefix+"exec", "", strings.NewReader(`{"command":"echo a; echo b >&2"}`))
	must(t, err)
	defer resp.Body.Close()
	var got commands.Result
	if must(t, json.NewDecoder(resp.Body).Decode(&got)); got.Stdout != "a\n" || got.Stderr != "b\n" || len(got.Output) != 4 {
		t.Errorf("got %+v", got)
	}
}

func TestRawStdinIsLongerThanWhatCanWait(t *testing.T) {
	r := newRig(t, agentproto.Defaults{})
	data := noise(commands.MaxInput + 1<<20)
	id := r.start("sha256sum")
	if total, err := r.feed(id, nil, true, string(data)); total != int64(len(data)) || err != nil {
		t.Fatalf("got %d, %v", total, err)
	}
	r.want(r.write(id, commands.WriteRequest{YieldMS: patiently}), 0, fmt.Sprintf("%x  -\n", sha256.Sum256(data)))
}

func TestRawStdinCanBeRepeated(t *testing.T) {
	r := newRig(t, agentproto.Defaults{})
	r.exec(commands.ExecRequest{Command: "cat", ProcessID: "p", Input: "ab", YieldMS: atOnce})
	want := func(offset int64, end bool, input string, total int64) {
		t.Helper()
		if got, err := r.feed("p", &offset, end, input); got != total || err != nil {
			t.Fatalf("%q at %d gave %d, %v", input, offset, got, err)
		}
	}
	want(2, false, "cd", 4)
	want(2, false, "cd", 4)
	for _, input := range []string{"x", ""} {
		_, err := r.feed("p", new(int64(5)), true, input)
		wantError(t, err, commands.CodeInvalid, "from 0 to 4")
	}
	broken := io.MultiReader(strings.NewReader("e"), iotest.ErrReader(errors.New("the disk failed")))
	_, err := r.c.Feed(t.Context(), "p", commands.StdinRequest{Offset: new(int64(4)), Close: true}, broken)
	wantError(t, err, commands.CodeInvalid, "the disk failed")
	want(1, true, "bcdef", 6)
	r.want(r.write("p", commands.WriteRequest{YieldMS: patiently, StdoutOffset: new(int64(0))}), 0, "abcdef")
	want(1, true, "bcdef", 6)
	_, err = r.feed("p", nil, false, "g")
	wantError(t, err, commands.CodeStdinClosed, "after 6 bytes")
}

type zeros struct{}

func (zeros) Read(p []byte) (int, error) {
	clear(p)
	return len(p), nil
}

func TestEndlessStdinEndsWithItsReader(t *testing.T) {
	r := newRig(t, agentproto.Defaults{})
	for _, command := range []string{"head -c 1000000 >/dev/null", "head -c 1000000 >/dev/null; exec sleep 100 <&-"} {
		_, err := r.c.Feed(t.Context(), r.start(command), commands.StdinRequest{}, zeros{})
		wantError(t, err, commands.CodeStdinClosed, "closed")
	}
}

func TestTextIsCutOnlyBetweenCharacters(t *testing.T) {
	r := newRig(t, agentproto.Defaults{})
	var text bytes.Buffer
	must(t, r.c.ExecStream(t.Context(), commands.ExecRequest{Command: `yes a€😀 | tr -d '\n' | head -c 800000`, ProcessID: "p"}, func(e commands.Event) error {
		text.WriteString(e.Data)
		return nil
	}))
	if text.String() != strings.Repeat("a€😀", 100_000) {
		t.Errorf("got %d bytes, or the wrong ones", text.Len())
	}
	got := r.write("p", commands.WriteRequest{StdoutOffset: new(int64(800_000 - 6))})
	if got.Stdout != "😀" || got.StdoutDroppedBytes != 2 {
		t.Errorf("from inside a character: %+v", got)
	}
}

func BenchmarkStreamBytes(b *testing.B) {
	r := newRig(b, agentproto.Defaults{})
	const size = 64 << 20
	b.SetBytes(size)
	for b.Loop() {
		req := commands.ExecRequest{Command: fmt.Sprint("head -c ", size, " /dev/zero"), Encoding: b64}
		must(b, r.c.ExecStream(b.Context(), req, func(commands.Event) error { return nil }))
	}
}

// Quoted whole, the name would make the refusal too long for the launcher to read.
func TestProgramWithAVeryLongNameIsNotFound(t *testing.T) {
	r := newRig(t, agentproto.Defaults{})
	for letter, want := range map[string]string{"x": "command not found", "\x01": `\x01`} {
		_, err := r.c.Exec(t.Context(), commands.ExecRequest{Args: []string{strings.Repeat(letter, 120_000)}})
		wantError(t, err, commands.CodeProgramNotFound, want)
	}
}
