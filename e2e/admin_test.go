package e2e

import (
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/gorilla/websocket"

	"sallyport/e2e/lab"
	"sallyport/e2e/lab/browser"
)

// admin calls a daemon's network listener with its token.
type admin struct {
	t           *testing.T
	addr, token string
}

func newAdmin(t *testing.T, home *lab.Home) admin {
	t.Helper()
	link, err := url.Parse(browser.SignInLink(t, home))
	lab.Check(t, err)
	token, err := os.ReadFile(filepath.Join(home.Dir, "token"))
	lab.Check(t, err)
	return admin{t, link.Host, strings.TrimSpace(string(token))}
}

// header returns a header that holds the token, with changes applied.
func (a admin) header(changes http.Header) http.Header {
	header := http.Header{"Authorization": {"Bearer " + a.token}}
	maps.Copy(header, changes)
	return header
}

// status returns the status of a GET.
func (a admin) status(path string, changes http.Header) int {
	a.t.Helper()
	request, err := http.NewRequest(http.MethodGet, "http://"+a.addr+path, nil)
	lab.Check(a.t, err)
	request.Header, request.Host = a.header(changes), changes.Get("Host")
	reply, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
	lab.Check(a.t, err)
	defer reply.Body.Close()
	return reply.StatusCode
}

// events opens the websocket. The connection is nil unless the status is 101.
func (a admin) events(changes http.Header) (conn *websocket.Conn, status int) {
	a.t.Helper()
	conn, reply, err := new(websocket.Dialer).Dial("ws://"+a.addr+"/v1/events", a.header(changes))
	if reply == nil {
		a.t.Fatal(err)
	}
	defer reply.Body.Close()
	if conn != nil {
		a.t.Cleanup(func() { _ = conn.Close() })
		lab.Check(a.t, conn.SetReadDeadline(time.Now().Add(time.Minute)))
	}
	return conn, reply.StatusCode
}

type socketEvent struct {
	Type, Host, Error string
	ID                any // a prompt's is a string, and a record's a number
}

func nextEvent(t *testing.T, conn *websocket.Conn, kind string) socketEvent {
	t.Helper()
	for {
		var e socketEvent
		if lab.Check(t, conn.ReadJSON(&e)); e.Type == kind {
			return e
		}
	}
}

func TestOnlyTheAdminAnswersAndTheFirstAnswerWins(t *testing.T) {
	t.Parallel()
	h, home := lab.NewHost(t, "asked"), lab.NewHome(t, lab.Set("sandbox.network.approval_timeout", 120))
	s, a := home.NewSandbox(t), newAdmin(t, home)

	rebound := strings.Replace(a.addr, "127.0.0.1", browser.ReboundName, 1)
	for name, c := range map[string]struct {
		changes http.Header
		want    int
	}{
		"no token":         {http.Header{"Authorization": nil}, 401},
		"a wrong token":    {http.Header{"Authorization": {"Bearer " + a.token[1:]}}, 401},
		"a foreign Origin": {http.Header{"Origin": {"http://evil.test"}}, 403},
		"a null Origin":    {http.Header{"Origin": {"null"}}, 403},
		"a rebound Host":   {http.Header{"Host": {rebound}}, 403},
		"both rebound":     {http.Header{"Host": {rebound}, "Origin": {"http://" + rebound}}, 403},
	} {
		_, upgrade := a.events(c.changes)
		if get := a.status("/v1/prompts", c.changes); get != c.want || upgrade != c.want {
			t.Errorf("with %s, a GET got %d and the websocket %d; want %d", name, get, upgrade, c.want)
		}
	}

	first, _ := a.events(http.Header{"Origin": {"http://" + a.addr}})
	nextEvent(t, first, "ready")
	held := startIn(t, s, "curl -sS https://%s/", h)
	prompt := nextEvent(t, first, "prompt")
	second, _ := a.events(nil)
	if replayed := nextEvent(t, second, "prompt"); replayed != prompt || prompt.Host != h.Name {
		t.Errorf("one approver was asked %+v, and a later one %+v", prompt, replayed)
	}
	h.WantSilence(t)

	answer := func(conn *websocket.Conn, allow bool) (problem string) {
		lab.Check(t, conn.WriteJSON(map[string]any{"type": "answer", "id": prompt.ID, "allow": allow}))
		return nextEvent(t, conn, "result").Error
	}
	if yes, no := answer(second, true), answer(first, false); yes != "" || !strings.Contains(no, "already allowed") {
		t.Errorf("the first answer got %q, and the second %q", yes, no)
	}
	held.Wait().OK().WantText("hello from")

	home.Run(t, "ui", "--rotate", "--print").OK()
	if got := a.status("/v1/prompts", nil); got != 401 {
		t.Errorf("the old token got %d", got)
	}
	var err error
	for err == nil {
		_, _, err = first.ReadMessage()
	}
	if os.IsTimeout(err) {
		t.Error("a websocket outlived its token")
	}
}

func TestBrowserOnAnotherSiteIsRefused(t *testing.T) {
	t.Parallel()
	home := lab.NewHome(t)
	a, p := newAdmin(t, home), browser.Open(t, home)
	wantSocket := func(addr, want string) {
		t.Helper()
		browser.Eval[bool](p, `window.outcome = "", Object.assign(new WebSocket("ws://%s/v1/events", ["sallyport.v1", "bearer.%s"]),
			{onopen: () => outcome = "open", onerror: () => outcome = "refused"}), true`, addr, a.token)
		p.Await("outcome")
		if got := browser.Eval[string](p, "outcome"); got != want {
			t.Errorf("from %s the websocket was %s, want %s", browser.Eval[string](p, "origin"), got, want)
		}
	}
	wantSocket(a.addr, "open")

	// Even the right token does not help a page on another port, or under another name.
	p.ExpectConsole("403")
	port, _ := loopbackService(t)
	p.Do(chromedp.Navigate(fmt.Sprintf("http://127.0.0.1:%d/", port)))
	wantSocket(a.addr, "refused")
	rebound := strings.Replace(a.addr, "127.0.0.1", browser.ReboundName, 1)
	p.Do(chromedp.Navigate("http://" + rebound))
	p.AwaitText("body", "this launcher is not called")
}
