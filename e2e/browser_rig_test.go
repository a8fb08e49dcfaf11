package e2e

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"sallyport/e2e/lab"
)

// A page is the web UI in a Chromium of its own. Whatever it writes to the
// console fails the test, unless the test expects it.
type page struct {
	t   *testing.T
	ctx context.Context

	console  []string // read only once the browser has gone
	expected []string
}

// reboundName stands for a site that has pointed its name at the loopback.
const reboundName = "rebound.test"

// newPage starts a browser that can reach nothing but the loopback.
func newPage(t *testing.T) *page {
	t.Helper()
	lab.Need(t, "chromium")
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(lab.Program(t, "browser")), chromedp.WindowSize(1280, 1000),
		chromedp.Flag("disable-background-networking", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("no-proxy-server", true), chromedp.Flag("host-resolver-rules", "MAP "+reboundName+" 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE *.localhost"))
	ctx, stopClock := context.WithTimeout(context.Background(), 5*time.Minute) // catches a hung browser
	ctx, stopBrowser := chromedp.NewExecAllocator(ctx, options...)
	ctx, closeTab := chromedp.NewContext(ctx)

	p := &page{t: t, ctx: ctx}
	messages := chromedp.Console(ctx)
	var reading sync.WaitGroup
	reading.Go(func() {
		for m, err := range messages {
			if err == nil && m.Type != "debug" {
				p.console = append(p.console, m.String())
			}
		}
	})
	t.Cleanup(func() {
		if t.Failed() {
			text, _ := chromedp.Run(ctx, chromedp.Evaluate[string]("document.body.innerText"))
			t.Logf("the page reads:\n%.3000s", text)
		}
		closeTab()
		stopBrowser()
		stopClock()
		reading.Wait()
		for _, line := range p.console {
			if !slices.ContainsFunc(p.expected, func(text string) bool { return strings.Contains(line, text) }) {
				t.Errorf("the console says: %s", line)
			}
		}
	})
	return p
}

// openPage signs a new browser in to home's daemon, and waits until it can answer prompts.
func openPage(t *testing.T, home *lab.Home) *page {
	t.Helper()
	p := newPage(t)
	p.do(chromedp.Navigate(signInLink(t, home)))
	p.awaitText("#link", "Connected")
	return p
}

func signInLink(t *testing.T, home *lab.Home) string {
	t.Helper()
	return strings.TrimSpace(home.Run(t, "ui", "--print").OK().Stdout)
}

// expectConsole lets console messages pass that contain one of texts.
func (p *page) expectConsole(texts ...string) { p.expected = append(p.expected, texts...) }

func (p *page) do(steps ...chromedp.Action[chromedp.Void]) {
	p.t.Helper()
	lab.Check(p.t, chromedp.Do(p.ctx, steps...))
}

// eval returns the value of a JavaScript expression, given as for fmt.Sprintf.
func eval[T any](p *page, format string, args ...any) T {
	p.t.Helper()
	value, err := chromedp.Run(p.ctx, chromedp.Evaluate[T](fmt.Sprintf(format, args...)))
	lab.Check(p.t, err)
	return value
}

// await waits for an expression, given as for eval, to be true.
func (p *page) await(format string, args ...any) {
	p.t.Helper()
	script := fmt.Sprintf(format, args...)
	lab.Eventually(p.t, script, func() bool { return eval[bool](p, "Boolean(%s)", script) })
}

// find returns an expression for the first visible element that matches selector and contains text.
func find(selector, text string) string {
	return fmt.Sprintf("[...document.querySelectorAll(%q)].find(e => e.checkVisibility({visibilityProperty: true}) && e.innerText.includes(%q))",
		selector, text)
}

func (p *page) awaitText(selector, text string) {
	p.t.Helper()
	p.await("%s", find(selector, text))
}

// awaitSettled waits until the page has stopped ignoring presses on what has just appeared or moved.
func (p *page) awaitSettled() {
	p.t.Helper()
	p.await(`!document.querySelector(".settling")`)
}

type point struct{ X, Y float64 }

// hover puts the pointer on an element, and returns where that is once it keeps still.
func (p *page) hover(selector, text string) (at point) {
	p.t.Helper()
	lab.Eventually(p.t, "the pointer to rest on "+selector, func() bool {
		p.awaitText(selector, text)
		at = eval[point](p, `(e => {
			e.scrollIntoView({block: "nearest"});
			const box = e.getBoundingClientRect();
			return {X: box.x + box.width / 2, Y: box.y + box.height / 2};
		})(%s)`, find(selector, text))
		p.do(chromedp.MouseEvent(chromedp.MouseMoved, at.X, at.Y))
		return eval[bool](p, `(e => Boolean(e) && e.matches(":hover") && !e.closest(".settling"))(%s)`, find(selector, text))
	})
	return at
}

// click presses an element with the mouse.
func (p *page) click(selector, text string) {
	p.t.Helper()
	at := p.hover(selector, text)
	p.do(chromedp.MouseClickXY(at.X, at.Y))
}

func (p *page) press(keys string) {
	p.t.Helper()
	p.do(chromedp.KeyEvent(keys))
}

// promptRow returns the selector of a host's row in the inbox.
func promptRow(host any) string { return fmt.Sprintf(`.prompt[data-host="%s"]`, host) }

// hold starts a curl in s, and waits until the page shows that it is held.
func (p *page) hold(s lab.Sandbox, host any) *lab.Process {
	p.t.Helper()
	held := s.Home.Start(p.t, "exec", s.ID, "--", "curl", "-sS", "--max-time", "120", fmt.Sprintf("https://%s/", host))
	p.awaitText(promptRow(host), "1 waiting")
	return held
}
