package server_test

import (
	"errors"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"sallyport/internal/localapi"
	"sallyport/internal/server"
)

func (r *rig) newCode() string {
	r.Helper()
	var link localapi.Link
	r.decode(r.send(r.socket, "POST /local/link", ""), &link)
	code, ok := strings.CutPrefix(link.URL, "https://"+publicHost+"/#code=")
	if !ok || strings.Contains(code, r.token()) {
		r.Fatalf("the link is %s", link.URL)
	}
	return code
}

func (r *rig) redeems(code string) bool {
	r.Helper()
	return strings.Contains(r.send(r.network, "POST /v1/session", `{"code":"`+code+`"}`).body, r.token())
}

func TestLinkWorksOnce(t *testing.T) {
	r := newRig(t)
	first, second := r.newCode(), r.newCode()
	if resp := r.send(r.network, "GET /v1/prompts", "", "Authorization: Bearer "+first); resp.StatusCode != http.StatusUnauthorized {
		t.Errorf("a code serves as the token: %d", resp.StatusCode)
	}
	if r.redeems("") || r.redeems(first[1:]) || !r.redeems(first) || r.redeems(first) || !r.redeems(second) {
		t.Error("each code should work once, and nothing else at all")
	}
}

func TestLinkExpires(t *testing.T) {
	r := newRig(t)
	socket, network := r.server.Socket(), r.server.Network()
	post := func(h http.Handler, path, body string) *httptest.ResponseRecorder {
		w := httptest.NewRecorder()
		h.ServeHTTP(w, httptest.NewRequest(http.MethodPost, "http://localhost"+path, strings.NewReader(body)))
		return w
	}
	synctest.Test(t, func(t *testing.T) {
		for age, want := range map[time.Duration]int{localapi.LinkLifetime - time.Second: http.StatusOK, localapi.LinkLifetime: http.StatusUnauthorized} {
			_, code, _ := strings.Cut(post(socket, "/local/link", "").Body.String(), "#code=")
			time.Sleep(age)
			if got := post(network, "/v1/session", `{"code":"`+code).Code; got != want {
				t.Errorf("after %v: got %d, want %d", age, got, want)
			}
		}
	})
}

func TestRotationEndsWhatTheOldTokenOpened(t *testing.T) {
	r := newRig(t)
	old, code, a := r.bearer(), r.newCode(), r.attend()
	r.send(r.socket, "POST /local/rotate", "")
	var err error
	for err == nil {
		_, _, err = a.ReadMessage()
	}
	if e, ok := errors.AsType[net.Error](err); ok && e.Timeout() {
		t.Error("the websocket stays open")
	}
	if r.send(r.network, "GET /v1/prompts", "", old).StatusCode != http.StatusUnauthorized || r.redeems(code) {
		t.Error("the old token or its link still works")
	}
	r.call(http.StatusOK, "GET /v1/prompts", "")
}

func TestTokenFile(t *testing.T) {
	r := newRig(t)
	before := r.token()
	if _, err := server.LoadToken(r.Home.Token()); err != nil || r.token() != before {
		t.Errorf("loading it again changed it (%v)", err)
	}
	for _, weak := range []string{"", "\n", "hunter2"} {
		r.ok(os.WriteFile(r.Home.Token(), []byte(weak), 0o600))
		if _, err := server.LoadToken(r.Home.Token()); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("the token %q gives %v", weak, err)
		}
	}
}

func TestUsersTokenFileIsNeverWritten(t *testing.T) {
	r := newRig(t)
	const token = "0123456789abcdef-._~"
	path := r.Home.Token() + "-given"
	if _, err := server.ReadToken(path); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("with no file: %v", err)
	}
	for _, bad := range []string{"", "short", token + "/=", token + "\n" + token} {
		r.ok(os.WriteFile(path, []byte(bad), 0o600))
		if _, err := server.ReadToken(path); err == nil || strings.Contains(err.Error(), token) {
			t.Errorf("%q: %v", bad, err)
		}
	}

	r.ok(os.WriteFile(path, []byte(token+"\n"), 0o600))
	given, err := server.ReadToken(path)
	r.ok(err)
	r.server.Token = given
	if err := given.Rotate(); err == nil || !strings.Contains(err.Error(), "launcher.token_file") {
		t.Errorf("rotating: %v", err)
	}
	stored, err := os.ReadFile(path)
	r.ok(err)
	if status := r.send(r.network, "GET /v1/prompts", "", "Authorization: Bearer "+token).StatusCode; status != http.StatusOK || string(stored) != token+"\n" {
		t.Errorf("got %d, and the file has %q", status, stored)
	}
}
