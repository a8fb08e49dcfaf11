package conformance

import (
	"bytes"
	"encoding/json"
	"errors"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"

	"sallyport/api/aiotypes"
	"sallyport/client/aio"
	"sallyport/e2e/lab"
)

// AIO uses the Go client of the AIO API, through the relay.
func AIO(t *testing.T) {
	free, err := net.Listen("tcp4", "127.0.0.1:0")
	lab.Check(t, err)
	lab.Check(t, free.Close())
	h := lab.NewHome(t, lab.Set("sandbox.port", free.Addr().(*net.TCPAddr).Port))
	s := h.NewSandbox(t)
	var relay struct{ URL string }
	lab.Check(t, json.Unmarshal([]byte(h.Run(t, "url", "--json", s.ID).OK().Stdout), &relay))
	ctx, c := t.Context(), aio.NewClient(nil, relay.URL, nil)
	defer c.Close()

	// The shell keeps its state, and a command with variables runs beside it, through /v1/bash.
	want := func(cmd aio.Command, output, stderr string, code int) {
		t.Helper()
		if got, err := c.Exec(ctx, cmd); err != nil || got.Output != output || got.Stderr != stderr || got.ExitCode == nil || *got.ExitCode != code {
			t.Errorf("%s: got %+v, %v", cmd.Line, got, err)
		}
	}
	want(aio.Command{Line: "mkdir -p /workspace/src && cd /workspace/src; KEPT=1"}, "", "", 0)
	want(aio.Command{Line: `echo "[$ONCE$KEPT]"; echo no >&2; exit 3`, Env: map[string]string{"ONCE": "a b"}}, "[a b]\n", "no\n", 3)
	want(aio.Command{Line: `echo "[$KEPT $PWD $ONCE]"`}, "[1 /workspace/src ]\n", "", 0)

	const note, blob = "/workspace/src/note.txt", "/workspace/src/blob"
	binary := []byte("needle\x00\xff")
	lab.Check(t, errors.Join(c.WriteFile(ctx, note, []byte("hay\n")), c.AppendFile(ctx, note, []byte("needle\n")), c.WriteFile(ctx, blob, binary)))
	s.Sh(t, "cat %s", note).WantStdout("hay\nneedle\n")
	if line, err := c.ReadFile(ctx, note, 2, 2); line != "needle" {
		t.Errorf("read: got %q, %v", line, err)
	}
	var downloaded bytes.Buffer
	if _, err := c.Download(ctx, &downloaded, blob, []string{"/workspace"}); !bytes.Equal(downloaded.Bytes(), binary) {
		t.Errorf("download: got %q, %v", downloaded.Bytes(), err)
	}
	_, err = c.ReadFile(ctx, "/workspace/missing", 0, 0)
	if e, ok := errors.AsType[*aiotypes.FileError](err); !ok || e.ErrorType != aiotypes.FileNotFound {
		t.Errorf("a missing file: got %v", err)
	}

	if found, err := c.List(ctx, "/workspace/src", 1); len(found.Items) != 2 || found.Items[0].Path != blob {
		t.Errorf("list: got %+v, %v", found, err)
	}
	if found, err := c.Glob(ctx, aio.GlobQuery{Root: "/workspace", Pattern: "*.txt"}); !slices.Equal(found.Items, []string{note}) {
		t.Errorf("glob: got %+v, %v", found, err)
	}
	if found, err := c.Grep(ctx, aio.GrepQuery{Root: "/workspace", Pattern: "ne+dle"}); len(found.Items) != 1 || found.Items[0].File != note || found.Items[0].LineNumber != 2 {
		t.Errorf("grep: got %+v, %v", found, err)
	}

	// The token works in a header too, and nothing runs without it.
	cut := strings.LastIndex(relay.URL, "/")
	address, token := relay.URL[:cut], relay.URL[cut+1:]
	withHeader := aio.NewClient(nil, address, http.Header{"Authorization": {"Bearer " + token}})
	defer withHeader.Close()
	if info, err := withHeader.Sandbox(ctx); info.Workspace != "/workspace" {
		t.Errorf("with the token in a header: got %+v, %v", info, err)
	}
	stranger := aio.NewClient(nil, address, nil)
	defer stranger.Close()
	_, err = stranger.Exec(ctx, aio.Command{Line: "touch /workspace/intruded"})
	if e, ok := errors.AsType[*aiotypes.APIError](err); !ok || e.Status != http.StatusUnauthorized {
		t.Errorf("without the token: got %v", err)
	}
	s.Sh(t, "test -e /workspace/intruded").WantCode(1)
}
