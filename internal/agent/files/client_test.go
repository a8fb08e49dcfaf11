package files

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"sallyport/internal/agent"
)

func replying(t *testing.T, handler http.HandlerFunc) *Client {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return NewClient(server.Client().Transport, server.URL+"/")
}

func fixed(t *testing.T, status int, body string) *Client {
	return replying(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Location", "/again")
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	})
}

func errOf[T any](_ T, err error) error { return err }

func TestDishonestRepliesAreRefused(t *testing.T) {
	ctx := t.Context()
	for name, err := range map[string]error{
		"more than asked": errOf(fixed(t, 200, `{"content":"abc"}`).Read(ctx, ReadRequest{MaxBytes: 2})),
		"bad base64":      errOf(fixed(t, 200, `{"content":"!","encoding":"base64"}`).Read(ctx, ReadRequest{})),
		"more entries":    errOf(fixed(t, 200, `{"entries":[{},{}]}`).List(ctx, ListRequest{MaxResults: 1})),
		"many values":     errOf(fixed(t, 200, `{"x":[`+strings.Repeat("0,", maxValues+1)+`0]}`).List(ctx, ListRequest{})),
		"another file":    errOf(fixed(t, 200, `{"files":[{"path":"../b"}]}`).Download(ctx, DownloadRequest{Paths: []Path{"a"}})),
		"fewer files":     errOf(fixed(t, 200, `{}`).Upload(ctx, UploadRequest{Files: []File{{}}})),
		"not a picture":   errOf(fixed(t, 200, `{"mime_type":"text/html","data":"PGh0bWw+"}`).Image(ctx, Request{})),
		"redirect":        errOf(fixed(t, 307, `{}`).Stat(ctx, StatRequest{})),
		"endless": errOf(replying(t, func(w http.ResponseWriter, _ *http.Request) {
			for _, err := io.WriteString(w, "{}"); err == nil; {
				_, err = io.WriteString(w, strings.Repeat(" ", 4096))
			}
		}).Stat(ctx, StatRequest{})),
	} {
		if !errors.Is(err, Failed) {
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
		{404, `{"code":"file_not_found","path":"\u001b[2J","message":"\u001b[2J` + strings.Repeat("x", 9000) + `"}`, NotFound},
		{400, `{"code":"\u001b[2J","message":"m"}`, Failed},
		{404, "no such sandbox\x1b", agent.ErrGone},
		{503, `{"message":"restarting"}`, agent.ErrUnreachable},
	} {
		err := errOf(fixed(t, c.status, c.body).Stat(t.Context(), StatRequest{}))
		if !errors.Is(err, c.want) || strings.Contains(err.Error(), "\x1b") || len(err.Error()) > 2000 {
			t.Errorf("%d: got %.200q, want %v", c.status, err, c.want)
		}
	}
	if exists, err := fixed(t, 404, "no such sandbox").Exists(t.Context(), StatRequest{}); exists || err == nil {
		t.Errorf("a missing sandbox passed for a missing file: %v, %v", exists, err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if err := errOf(fixed(t, 200, "{}").Stat(ctx, StatRequest{})); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestAStreamEndsCleanlyOnlyIfWhole(t *testing.T) {
	short := replying(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Length", "9")
		_, _ = io.WriteString(w, "abc")
	})
	for want, c := range map[error]*Client{agent.ErrUnreachable: short, TooLarge: fixed(t, 200, "abcdef")} {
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
	var got Path
	if err := json.Unmarshal([]byte(`"\ud83d\udc80\udcff\\udc80\n"`), &got); err != nil || got != "💀\xff\\udc80\n" {
		t.Errorf("got %q, %v", got, err)
	}
}

func FuzzPathSurvivesJSON(f *testing.F) {
	f.Add("é\xff\"\\udc80\n\uFFFD\xed\xb2\x80<")
	f.Fuzz(func(t *testing.T, name string) {
		var got Path
		_ = json.Unmarshal([]byte(`"`+name+`"`), &got)
		data, err := json.Marshal(Path(name))
		if err := errors.Join(err, json.Unmarshal(data, &got)); err != nil || got != Path(name) {
			t.Errorf("%s gave %q, %v", data, got, err)
		}
	})
}
