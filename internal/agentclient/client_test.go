package agentclient

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	"unicode"

	"sallyport/internal/agentproto"
	"sallyport/internal/agentproto/wire"
)

func hostile(t *testing.T, handler http.HandlerFunc) *Client {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return NewClient(server.Client().Transport, server.URL, "token")
}

// raw answers with the given bytes in place of HTTP.
func raw(reply string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
			defer conn.Close()
			_, _ = io.WriteString(conn, reply)
			_, _ = io.Copy(io.Discard, conn)
		}
	}
}

const switching = "HTTP/1.1 101 OK\r\nConnection: Upgrade\r\nUpgrade: "

func TestArgsHideTheToken(t *testing.T) {
	const want = "--token-sha256 ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"
	if got := strings.Join(agentproto.Args("abc"), " "); got != want {
		t.Errorf("got %q", got)
	}
}

func TestHostileRepliesGiveShortPrintableErrors(t *testing.T) {
	for name, handler := range map[string]http.HandlerFunc{
		"escapes in JSON": func(w http.ResponseWriter, _ *http.Request) {
			http.Error(w, `{"message":"a\u001b]0;x\u0007\r\n\u009b\u202eb"}`, http.StatusBadRequest)
		},
		"escapes in text":   func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "\x1b[2J\x9b", http.StatusGone) },
		"escapes in status": raw("HTTP/1.1 400 \x1b[2J\r\nConnection: close\r\nContent-Length: 0\r\n\r\n"),
		"not HTTP":          raw(strings.Repeat("\x1b", 5000) + "\r\n\r\n"),
		"a silent upgrade":  raw(switching + "other\r\n\r\n"),
		"an endless body": func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(http.StatusInternalServerError)
			for err := error(nil); err == nil; {
				_, err = io.WriteString(w, strings.Repeat("x", 4096))
			}
		},
		"a redirect": func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/elsewhere" {
				t.Error("the redirect was followed")
			}
			http.Redirect(w, r, "/elsewhere", http.StatusTemporaryRedirect)
		},
	} {
		c := hostile(t, handler)
		_, dialErr := c.Dial(t.Context(), 80)
		for _, err := range []error{dialErr, c.Configure(t.Context(), agentproto.Defaults{}), c.Start(t.Context(), agentproto.Command{ID: "a"})} {
			if err == nil || len(err.Error()) > 2*maxErrorText || strings.ContainsFunc(err.Error(), func(r rune) bool { return !unicode.IsPrint(r) }) {
				t.Errorf("%s: got %q", name, err)
			}
		}
	}
}

func TestStartErrorCannotClaimAnyCode(t *testing.T) {
	c := hostile(t, func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, `{"message":"fine","code":256}`, http.StatusUnprocessableEntity)
	})
	err := c.Start(t.Context(), agentproto.Command{ID: "a"})
	if e, ok := errors.AsType[*agentproto.StartError](err); !ok || e.Code != agentproto.CodeFailed {
		t.Errorf("got %#v", err)
	}
}

func TestAttachRejectsBadFrames(t *testing.T) {
	const endStatus = "\x02\x04" + "\x00\x00\x00\x00\x00\x00\x00\x00" + "\x00\x00\x00\x00"
	for name, frames := range map[string]string{"garbage": strings.Repeat("\xff", 64), "no exit code": endStatus} {
		c := hostile(t, raw(switching+wire.Protocol+"\r\n\r\n"+frames))
		if code, err := c.Attach(t.Context(), "a", Streams{}); code != agentproto.CodeFailed || !errors.Is(err, wire.ErrProtocol) {
			t.Errorf("%s: got %d, %v", name, code, err)
		}
	}
}

// answering is a transport that always gives one status.
type answering int

func (a answering) RoundTrip(*http.Request) (*http.Response, error) {
	return &http.Response{StatusCode: int(a), Body: http.NoBody}, nil
}

func TestAttachRetries(t *testing.T) {
	errTired := errors.New("tired")
	for _, tc := range []struct {
		status  answering
		giveUp  error
		want    error
		seconds int // of virtual time
	}{
		{http.StatusBadGateway, nil, agentproto.ErrUnreachable, 30},
		{http.StatusServiceUnavailable, nil, agentproto.ErrUnreachable, 30},
		{http.StatusServiceUnavailable, errTired, errTired, 0},
		{http.StatusNotFound, nil, agentproto.ErrGone, 0},
		{http.StatusGone, nil, agentproto.ErrGone, 0},
		{http.StatusConflict, nil, agentproto.ErrReplaced, 0},
	} {
		synctest.Test(t, func(t *testing.T) {
			start, calls := time.Now(), 0
			_, err := NewClient(tc.status, "http://agent.test", "").Attach(t.Context(), "a", Streams{
				Reconnect: func(_ context.Context, attempt int, cause error) error {
					if calls++; attempt != calls || !errors.Is(cause, agentproto.ErrUnreachable) {
						t.Errorf("call %d: attempt %d after %v", calls, attempt, cause)
					}
					return tc.giveUp
				},
			})
			if took := int(time.Since(start).Seconds()); !errors.Is(err, tc.want) || took != tc.seconds {
				t.Errorf("status %d: got %v after %d s, want %v after %d s", tc.status, err, took, tc.want, tc.seconds)
			}
		})
	}
}

func TestHealth(t *testing.T) {
	for _, tc := range []struct {
		status                int
		body                  string
		healthy, unauthorized bool
	}{
		{http.StatusOK, `{"success":true,"home_dir":"/home/gem"}`, true, false},
		{http.StatusOK, `<html>`, false, false},
		{http.StatusOK, `{"version":7}`, false, false},
		{http.StatusOK, strings.Repeat(" ", 1<<20) + "{}", false, false},
		{http.StatusServiceUnavailable, "\x1b[2J", false, false},
		{http.StatusUnauthorized, `{"detail":"no key"}`, false, true},
	} {
		err := NewClient(canned{tc.status, strings.NewReader(tc.body)}, "http://agent.test", "").Health(t.Context())
		if (err == nil) != tc.healthy || errors.Is(err, ErrUnauthorized) != tc.unauthorized || strings.Contains(fmt.Sprint(err), "\x1b") {
			t.Errorf("%d %.40q: got %q", tc.status, tc.body, err)
		}
	}
}
