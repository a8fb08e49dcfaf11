package page

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"testing"

	"sallyport/e2e/lab"
	"sallyport/e2e/lab/browser"
)

func TestMain(m *testing.M) { os.Exit(lab.Main(m)) }

const curl = "curl -sS --max-time 20"

// patientHome holds connections for longer than any of these tests takes.
func patientHome(t *testing.T, options ...lab.Option) *lab.Home {
	t.Helper()
	return lab.NewHome(t, append(options, lab.Set("sandbox.network.approval_timeout", 600))...)
}

// unusedAddr returns a loopback address for launcher.listen, with which a page outlasts a restart.
func unusedAddr(t *testing.T) string {
	t.Helper()
	l, err := net.Listen("tcp4", "127.0.0.1:0")
	lab.Check(t, err)
	lab.Check(t, l.Close())
	return l.Addr().String()
}

// callURL calls the clients' API on the loopback.
func callURL(t *testing.T, method, url, key, body string) (status int, reply string) {
	t.Helper()
	req, err := http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(body))
	lab.Check(t, err)
	req.Header.Set("X-API-Key", key)
	resp, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(req)
	lab.Check(t, err)
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	lab.Check(t, err)
	return resp.StatusCode, string(text)
}

func pendingPrompts(t *testing.T, h *lab.Home) (prompts []struct{ ID, Host string }) {
	t.Helper()
	lab.Check(t, json.Unmarshal([]byte(h.Run(t, "prompts", "--json").OK().Stdout), &prompts))
	return prompts
}

// promptRow returns the selector of a host's row in the inbox.
func promptRow(host any) string { return fmt.Sprintf(`.prompt[data-host="%s"]`, host) }

// hold starts an HTTPS request in s, and waits until the page shows that it is held.
func hold(t *testing.T, p *browser.Page, s lab.Sandbox, host any) *lab.Process {
	t.Helper()
	held := s.Home.Start(t, "exec", s.ID, "--", "curl", "-sS", "--max-time", "600", fmt.Sprintf("https://%s/", host))
	p.AwaitText(promptRow(host), "1 waiting")
	return held
}

// raise starts HTTPS requests to targets in the background of s.
func raise(t *testing.T, s lab.Sandbox, targets ...string) {
	t.Helper()
	s.Sh(t, "for to in %s; do setsid curl -s --max-time 600 https://$to/ >/dev/null 2>&1 & done", strings.Join(targets, " ")).OK()
}

// awaitSettled waits until the page takes presses on every row that is well within the viewport.
func awaitSettled(p *browser.Page) {
	p.Await(`!document.querySelector(".settling") && [...document.querySelectorAll(".unread")].map(e => e.getBoundingClientRect())
		.every(box => box.top < 110 || box.bottom > innerHeight - 120)`)
}

// idle lets the page run for a while, to show that something does not happen.
func idle(p *browser.Page, milliseconds int) {
	p.Await("performance.now() > %f", browser.Eval[float64](p, "performance.now() + %d", milliseconds))
}
