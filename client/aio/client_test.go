package aio

import (
	"context"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"sallyport/api/aiotypes"
)

func TestClientIgnoresProxyVariables(t *testing.T) {
	// No request could show this: Go never sends loopback traffic to a proxy.
	if NewClient(nil, "", nil).endpoint.Transport.(*http.Transport).Proxy != nil {
		t.Error("the transport consults a proxy")
	}
}

func TestHomeDirIsFetchedOnce(t *testing.T) {
	f := newFake(t)
	f.on(routeInfo, refuse(503, "starting"), verbatim(200, `{"home_dir":""}`))
	for _, want := range []string{"starting", "home_dir"} {
		_, err := f.HomeDir(t.Context())
		wantMention(t, err, want)
	}
	for range 3 {
		home, err := f.HomeDir(t.Context())
		wantIs(t, err, nil)
		wantSame(t, home, "/home/gem")
	}
	wantSame(t, len(f.sent(routeInfo)), 3)

	f.on(routeInfo, refuse(503, "stopping"))
	_, err := f.Sandbox(t.Context())
	wantMention(t, err, "stopping") // readiness is never cached
}

func TestHostileReplies(t *testing.T) {
	f := newFake(t)
	redirect := func(w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, "/prefix/v1/file/read", http.StatusTemporaryRedirect)
	}
	for want, reply := range map[string]http.HandlerFunc{
		"status 307":        redirect,
		"too large":         endless,
		"invalid character": verbatim(200, "<html>"),
		"no data":           succeed(nil),
		"cannot unmarshal":  succeed(object{"content": 7}),
		"without a reason":  verbatim(200, `{"data":{"content":"x"}}`),
		`\x1b[2J`:           refuse(500, "\x1b[2J"+strings.Repeat("x", 10_000)),
		"Bad Gateway":       verbatim(502, "Bad Gateway\n"),
		"[body file]: gone": verbatim(422, `{"detail":[{"loc":["body","file"],"msg":"gone"}]}`),
		"invalid: missing":  verbatim(422, `{"message":"invalid","errors":[{"message":"missing"}]}`),
		"Not Found":         verbatim(404, `{"detail":"Not Found"}`),
		"status 500": func(w http.ResponseWriter, r *http.Request) {
			w.WriteHeader(http.StatusInternalServerError)
			endless(w, r)
		},
	} {
		f.on(routeRead, reply)
		_, err := f.ReadFile(t.Context(), "/f", 0, 0)
		wantMention(t, err, want)
		if err != nil && (len(err.Error()) > 2000 || strings.ContainsAny(err.Error(), "\x1b\x00\n")) {
			t.Errorf("%s: the error is long or not plain: %.100q", want, err)
		}
	}
}

func TestListsInRepliesAreBounded(t *testing.T) {
	var list boundedList[aiotypes.FileInfo]
	wantIs(t, json.Unmarshal([]byte("["+strings.Repeat("{},", maxItems)+"{}]"), &list), nil)
	if len(list.items) != maxItems || !list.cut {
		t.Errorf("%d items, cut = %v", len(list.items), list.cut)
	}
}

func TestCredentialsInTheURL(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, password, _ := r.BasicAuth()
		_ = json.NewEncoder(w).Encode(aiotypes.SandboxInfo{Version: password})
	}))
	defer server.Close()
	info, err := NewClient(nil, strings.Replace(server.URL, "//", "//u:hunter2@", 1), nil).Sandbox(t.Context())
	wantIs(t, err, nil)
	wantSame(t, info.Version, "hunter2")
	if _, err := NewClient(nil, server.URL+"/hunter2%zz", nil).Sandbox(t.Context()); err == nil || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("a bad URL gave %v", err)
	}
}

func TestClose(t *testing.T) {
	f := newFake(t)
	f.run(Command{Scope: "a"})
	arrived := f.stall(routeExec)
	running := f.start(Command{Scope: "a"})
	<-arrived
	arrived = f.stall(routeRead)
	reading := make(chan error)
	go func() {
		_, err := f.ReadFile(t.Context(), "/f", 0, 0)
		reading <- err
	}()
	<-arrived

	wantIs(t, f.Close(), nil)
	f.wantHistory("create 1, exec 1, exec 1, delete 1")
	wantIs(t, <-running, ErrClosed)
	wantIs(t, <-reading, ErrClosed)
	wantIs(t, <-f.start(Command{Scope: "new"}), ErrClosed)
	wantIs(t, f.WriteFile(t.Context(), "/f", nil), ErrClosed)
	wantIs(t, f.ReleaseScope("a"), nil)
	wantIs(t, f.Close(), nil)
	f.wantHistory("create 1, exec 1, exec 1, delete 1")
}

func TestCloseDeletesEveryShellDespiteAFailure(t *testing.T) {
	f := newFake(t)
	for _, name := range []string{"", "a", "b"} {
		f.run(Command{Scope: name})
	}
	f.on(routeDelete, refuse(500, "stuck"))
	wantMention(t, f.Close(), "stuck")
	wantSame(t, len(f.sent(routeDelete)), 3)
}

func TestCloseReleasesSockets(t *testing.T) {
	closed := make(chan struct{})
	server := httptest.NewUnstartedServer(verbatim(200, "{}"))
	server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateClosed {
			close(closed)
		}
	}
	server.Start()
	defer server.Close()
	c := NewClient(&http.Transport{}, server.URL, nil)
	_, err := c.Sandbox(t.Context())
	wantIs(t, err, nil)
	wantIs(t, c.Close(), nil)
	select {
	case <-closed:
	case <-time.After(time.Minute):
		t.Error("the connection stayed open")
	}
}

// sleeper is a server without sockets, for virtual time. Its commands are
// silent for delay.
type sleeper struct {
	delay time.Duration
	paths chan string
}

func newSleeper(delay time.Duration) (*Client, chan string) {
	s := sleeper{delay, make(chan string, 100)}
	return NewClient(s, "http://sandbox.invalid", nil), s.paths
}

func (s sleeper) RoundTrip(r *http.Request) (*http.Response, error) {
	s.paths <- r.URL.Path
	if r.URL.Path == "/v1/shell/exec" {
		select {
		case <-time.After(s.delay):
		case <-r.Context().Done():
			return nil, r.Context().Err()
		}
	}
	return &http.Response{StatusCode: 200, Body: io.NopCloser(strings.NewReader(`{"success":true,"data":{"status":"completed"}}`))}, nil
}

func TestSilenceIsAllowedButNotForEver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for delay, want := range map[time.Duration]error{600 * time.Second: nil, time.Hour: context.DeadlineExceeded} {
			c, _ := newSleeper(delay)
			_, err := c.Exec(t.Context(), Command{Line: "make"})
			wantIs(t, err, want)
		}
	})
}
