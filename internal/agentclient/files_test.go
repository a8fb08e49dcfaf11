package agentclient

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"sallyport/api/files"
	"sallyport/internal/agentproto"
	"sallyport/internal/errkind"
)

func replyingToFiles(t *testing.T, handler http.HandlerFunc) *Files {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return NewClient(server.Client().Transport, server.URL+"/", "").Files()
}

func fixed(t *testing.T, status int, body string) *Files {
	return replyingToFiles(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Location", "/again")
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	})
}

func errOf[T any](_ T, err error) error { return err }

func TestDishonestRepliesAreRefused(t *testing.T) {
	ctx := t.Context()
	for name, err := range map[string]error{
		"more than asked": errOf(fixed(t, 200, `{"content":"abc"}`).Read(ctx, files.ReadRequest{MaxBytes: 2})),
		"bad base64":      errOf(fixed(t, 200, `{"content":"!","encoding":"base64"}`).Read(ctx, files.ReadRequest{})),
		"more entries":    errOf(fixed(t, 200, `{"entries":[{},{}]}`).List(ctx, files.ListRequest{MaxResults: 1})),
		"many values":     errOf(fixed(t, 200, `{"x":[`+strings.Repeat("0,", maxValues+1)+`0]}`).List(ctx, files.ListRequest{})),
		"another file":    errOf(fixed(t, 200, `{"files":[{"path":"../b"}]}`).Download(ctx, files.DownloadRequest{Paths: []files.Path{"a"}})),
		"too large a batch": errOf(fixed(t, 200, `{"files":[{"path":"a","content":"`+strings.Repeat("x", files.MaxBatchBytes+1)+`"}]}`).
			Download(ctx, files.DownloadRequest{Paths: []files.Path{"a"}})),
		"fewer files":   errOf(fixed(t, 200, `{}`).Upload(ctx, files.UploadRequest{Files: []files.File{{}}})),
		"not a picture": errOf(fixed(t, 200, `{"mime_type":"text/html","data":"PGh0bWw+"}`).Image(ctx, files.Request{})),
		"redirect":      errOf(fixed(t, 307, `{}`).Stat(ctx, files.StatRequest{})),
		"endless": errOf(replyingToFiles(t, func(w http.ResponseWriter, _ *http.Request) {
			for _, err := io.WriteString(w, "{}"); err == nil; {
				_, err = io.WriteString(w, strings.Repeat(" ", 4096))
			}
		}).Stat(ctx, files.StatRequest{})),
	} {
		if !errors.Is(err, files.Failed) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestFailures(t *testing.T) {
	for _, c := range []struct {
		status int
		body   string
		want   error
	}{
		{404, `{"code":"file_not_found","path":"\u001b[2J","message":"\u001b[2J` + strings.Repeat("x", 9000) + `"}`, files.NotFound},
		{400, `{"code":"\u001b[2J","message":"m"}`, files.Failed},
		{404, "no such sandbox\x1b", agentproto.ErrGone},
		{503, `{"message":"restarting"}`, agentproto.ErrUnreachable},
	} {
		err := errOf(fixed(t, c.status, c.body).Stat(t.Context(), files.StatRequest{}))
		if !errors.Is(err, c.want) || strings.Contains(err.Error(), "\x1b") || len(err.Error()) > 2000 {
			t.Errorf("%d: got %.200q, want %v", c.status, err, c.want)
		}
	}
	if exists, err := fixed(t, 404, "no such sandbox").Exists(t.Context(), files.StatRequest{}); exists || err == nil {
		t.Errorf("a missing sandbox passed for a missing file: %v, %v", exists, err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if err := errOf(fixed(t, 200, "{}").Stat(ctx, files.StatRequest{})); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestAStreamEndsCleanlyOnlyIfWhole(t *testing.T) {
	short := replyingToFiles(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Length", "9")
		_, _ = io.WriteString(w, "abc")
	})
	for want, c := range map[error]*Files{agentproto.ErrUnreachable: short, files.TooLarge: fixed(t, 200, "abcdef")} {
		stream, err := c.get(t.Context(), "/", nil, 5)
		if err != nil {
			t.Fatal(err)
		}
		defer stream.Close()
		if _, err := io.ReadAll(stream); !errors.Is(err, want) {
			t.Errorf("got %v, want %v", err, want)
		}
	}
}

func TestPathReadsWhatPythonWrites(t *testing.T) {
	var got files.Path
	if err := json.Unmarshal([]byte(`"\ud83d\udc80\udcff\\udc80\n"`), &got); err != nil || got != "💀\xff\\udc80\n" {
		t.Errorf("got %q, %v", got, err)
	}
}

func FuzzPathSurvivesJSON(f *testing.F) {
	f.Add("é\xff\"\\udc80\n\uFFFD\xed\xb2\x80<")
	f.Fuzz(func(t *testing.T, name string) {
		var got files.Path
		_ = json.Unmarshal([]byte(`"`+name+`"`), &got)
		data, err := json.Marshal(files.Path(name))
		if err := errors.Join(err, json.Unmarshal(data, &got)); err != nil || got != files.Path(name) {
			t.Errorf("%s gave %q, %v", data, got, err)
		}
	})
}

func TestFileFeaturesThatAnOldAgentLacksAreNamed(t *testing.T) {
	ctx := t.Context()
	old := replyingToFiles(t, func(w http.ResponseWriter, r *http.Request) {
		if route := strings.TrimPrefix(r.URL.Path, agentproto.FilesPrefix); route != "tar" {
			http.Error(w, `{"success": false, "message": "Not Found"}`, http.StatusNotFound)
			return
		}
		_, _ = io.WriteString(w, "{}")
	})
	for name, err := range map[string]error{
		"reach=sandbox": errOf(old.InSandbox().Stat(ctx, files.StatRequest{})),
		"rename":        old.Rename(ctx, files.RenameRequest{}),
		"contents":      errOf(old.Pack(ctx, files.PackRequest{Contents: true})),
		"exclude":       errOf(old.Pack(ctx, files.PackRequest{Exclude: &[]string{"a"}})),
		"owners":        errOf(old.Unpack(ctx, files.UnpackRequest{Owners: true}, strings.NewReader(""))),
	} {
		if !errors.Is(err, errkind.Unsupported) || !strings.Contains(err.Error(), name) {
			t.Errorf("%s: got %v", name, err)
		}
	}
	if _, err := old.Unpack(ctx, files.UnpackRequest{}, strings.NewReader("")); err != nil {
		t.Errorf("what it has: %v", err)
	}
}
