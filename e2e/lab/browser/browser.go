// Package browser drives the web page in a Chromium that can reach nothing but the loopback.
package browser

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

// A Page is the web UI in a Chromium of its own. Whatever it writes to the
// console fails the test, unless the test expects it.
type Page struct {
	t   testing.TB
	ctx context.Context

	console  []string // read only once the browser has gone
	expected []string
}

// ReboundName stands for a site that has pointed its name at the loopback.
const ReboundName = "rebound.test"

// New starts a browser that can reach nothing but the loopback.
func New(t testing.TB) *Page {
	t.Helper()
	lab.Need(t, "chromium")
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(lab.Program(t, "browser")), chromedp.WindowSize(1280, 1000),
		chromedp.Flag("disable-background-networking", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("no-proxy-server", true), chromedp.Flag("host-resolver-rules", "MAP "+ReboundName+" 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE *.localhost"))
	ctx, stopClock := context.WithTimeout(context.Background(), 15*time.Minute) // catches a hung browser
	ctx, stopBrowser := chromedp.NewExecAllocator(ctx, options...)
	ctx, closeTab := chromedp.NewContext(ctx)

	p := &Page{t: t, ctx: ctx}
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

// For returns the same page for use in a subtest. Its console is still judged by the test that opened it.
func (p *Page) For(t *testing.T) *Page { return &Page{t: t, ctx: p.ctx} }

// Context returns the page's context, for chromedp.
func (p *Page) Context() context.Context { return p.ctx }

// Open signs a new browser in to home's daemon, and waits until it can answer prompts.
func Open(t testing.TB, home *lab.Home) *Page {
	t.Helper()
	p := New(t)
	p.Do(chromedp.Navigate(SignInLink(t, home)))
	p.AwaitText("#link", "Connected")
	return p
}

// SignInLink returns a link that signs a browser in to home's daemon, once.
func SignInLink(t testing.TB, home *lab.Home) string {
	t.Helper()
	return strings.TrimSpace(home.Run(t, "ui", "--print").OK().Stdout)
}

// ExpectConsole lets console messages pass that contain one of texts.
func (p *Page) ExpectConsole(texts ...string) { p.expected = append(p.expected, texts...) }

// Do runs steps, and ends the test if one fails.
func (p *Page) Do(steps ...chromedp.Action[chromedp.Void]) {
	p.t.Helper()
	lab.Check(p.t, chromedp.Do(p.ctx, steps...))
}

// Eval returns the value of a JavaScript expression, given as for fmt.Sprintf.
func Eval[T any](p *Page, format string, args ...any) T {
	p.t.Helper()
	value, err := chromedp.Run(p.ctx, chromedp.Evaluate[T](fmt.Sprintf(format, args...)))
	lab.Check(p.t, err)
	return value
}

// Await waits for an expression, given as for Eval, to be true.
func (p *Page) Await(format string, args ...any) {
	p.t.Helper()
	script := fmt.Sprintf(format, args...)
	lab.Eventually(p.t, script, func() bool { return Eval[bool](p, "Boolean(%s)", script) })
}

// Find returns an expression for the first visible element that matches selector and contains text.
func Find(selector, text string) string {
	return fmt.Sprintf("[...document.querySelectorAll(%q)].find(e => e.checkVisibility({visibilityProperty: true}) && e.innerText.includes(%q))",
		selector, text)
}

// AwaitText waits for Find to find something.
func (p *Page) AwaitText(selector, text string) {
	p.t.Helper()
	p.Await("%s", Find(selector, text))
}

// A Point is a place in the viewport.
type Point struct{ X, Y float64 }

// Hover puts the pointer on an element, and returns where that is once it keeps still.
func (p *Page) Hover(selector, text string) (at Point) {
	p.t.Helper()
	lab.Eventually(p.t, "the pointer to rest on "+selector, func() bool {
		p.AwaitText(selector, text)
		at = Eval[Point](p, `(e => {
			(e.closest(".prompt") || e).scrollIntoView({block: "nearest"});
			const box = e.getBoundingClientRect();
			return {X: box.x + box.width / 2, Y: box.y + box.height / 2};
		})(%s)`, Find(selector, text))
		p.Do(chromedp.MouseEvent(chromedp.MouseMoved, at.X, at.Y))
		return Eval[bool](p, `(e => Boolean(e) && e.matches(":hover") && !e.closest(".settling, .unread"))(%s)`, Find(selector, text))
	})
	return at
}

// Click presses an element with the mouse.
func (p *Page) Click(selector, text string) {
	p.t.Helper()
	at := p.Hover(selector, text)
	p.Do(chromedp.MouseClickXY(at.X, at.Y))
}

// Press types keys, given as text or as the constants of chromedp/kb.
func (p *Page) Press(keys string) {
	p.t.Helper()
	p.Do(chromedp.KeyEvent(keys))
}
