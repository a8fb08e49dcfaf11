package page

import (
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/chromedp/cdproto/security"
	"github.com/chromedp/chromedp"

	"sallyport/e2e/lab"
	"sallyport/e2e/lab/browser"
)

// front is a reverse proxy that does TLS. It can fail the log's routes.
type front struct {
	origin  string
	options []lab.Option // for the home behind it
	logs    atomic.Pointer[http.HandlerFunc]
}

func newFront(t *testing.T) *front {
	f, listen := new(front), unusedAddr(t)
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: listen})
	proxy.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if instead := f.logs.Load(); instead != nil && strings.HasPrefix(r.URL.Path, "/v1/log") {
			(*instead)(w, r)
		} else {
			proxy.ServeHTTP(w, r)
		}
	}))
	server.Config.ErrorLog = log.New(io.Discard, "", 0) // the browser first balks at the certificate
	server.StartTLS()
	t.Cleanup(server.Close)
	f.origin = fmt.Sprint("https://sallyport.localhost:", server.Listener.Addr().(*net.TCPAddr).Port)
	f.options = []lab.Option{lab.Set("launcher.listen", listen), lab.Set("launcher.public_url", f.origin)}
	return f
}

func (f *front) answerLogs(with http.HandlerFunc) { f.logs.Store(&with) }

func (f *front) open(t *testing.T, h *lab.Home) *browser.Page {
	p := browser.New(t)
	p.Do(chromedp.Func(func(ctx context.Context, _ *chromedp.Target) error {
		_, err := chromedp.Call(ctx, security.SetIgnoreCertificateErrors, security.SetIgnoreCertificateErrorsParams{Ignore: true})
		return err
	}), chromedp.Navigate(browser.SignInLink(t, h)))
	p.AwaitText("#link", "Connected")
	p.Await("location.origin === %q", f.origin)
	return p
}

func TestAnswerThroughATLSReverseProxy(t *testing.T) {
	t.Parallel()
	f, host := newFront(t), lab.NewHost(t, "asked")
	h := patientHome(t, f.options...)
	s, p := h.NewSandbox(t), f.open(t, h)
	held := hold(t, p, s, host)
	p.Click(promptRow(host)+" button", "Allow")
	held.Wait().OK().WantText("hello from")
	p.Click("nav a", "Traffic")
	p.AwaitText("#totals", host.Name)
	p.AwaitText(`#log [data-kind="answer"]`, "the browser")
}

func TestTrafficSaysWhatIsLoadingFailedOrStale(t *testing.T) {
	t.Parallel()
	f := newFront(t)
	h, _ := homeWithHistory(t, f.options...)
	p := f.open(t, h)
	p.ExpectConsole("status of 50", "WebSocket connection to")
	awaitBadges := func(word string) {
		p.Await(`[...document.querySelectorAll(".traffic header .state")].map(e => e.innerText).join() === "%s,%[1]s"`, word)
	}
	wantNoClaim := func() {
		t.Helper()
		if text := browser.Eval[string](p, `document.querySelector(".traffic").innerText`); strings.Contains(text, "Nothing") ||
			strings.Contains(text, "No ") || strings.Contains(text, "0 B") || strings.Contains(text, ".test") {
			t.Errorf("with nothing loaded, the view reads:\n%s", text)
		}
	}

	loading, load := context.WithCancel(t.Context())
	f.answerLogs(func(w http.ResponseWriter, _ *http.Request) {
		<-loading.Done()
		w.WriteHeader(http.StatusServiceUnavailable)
	})
	p.Click("nav a", "Traffic")
	p.Await(`document.querySelector(".traffic")`)
	wantNoClaim()
	p.Screenshot("traffic-loading")
	load()
	awaitBadges("Not loaded")
	f.logs.Store(nil)
	awaitBadges("Live")
	awaitRows(p, 100)

	f.answerLogs(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) })
	awaitBadges("Stale")
	p.AwaitText(".records .problem", "As of")
	p.Screenshot("traffic-stale")
	choose(p, `[aria-label="Verdict"]`, "deny")
	awaitBadges("Not loaded")
	wantNoClaim()
	p.Screenshot("traffic-failed")
	f.logs.Store(nil)
	awaitRows(p, 1)
	awaitBadges("Live")

	h.Run(t, "stop").OK()
	awaitBadges("Stale")
	choose(p, `[aria-label="Verdict"]`, "allow")
	awaitBadges("Not loaded")
	wantNoClaim()
	h.Run(t, "ls").OK()
	awaitRows(p, 100)
}
