package browser

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/chromedp"

	"sallyport/e2e/lab"
)

// ScreenshotsVar names a directory in which Screenshot and CheckLayout leave their pictures.
const ScreenshotsVar = "SALLYPORT_SCREENSHOTS"

// Resize sets the size of the viewport.
func (p *Page) Resize(width, height int64) {
	p.t.Helper()
	p.Do(chromedp.EmulateViewport(width, height))
	p.Await("innerWidth === %d && innerHeight === %d", width, height)
}

// SetScheme makes the system prefer "light" or "dark".
func (p *Page) SetScheme(scheme string) {
	p.t.Helper()
	p.Do(chromedp.Func(func(ctx context.Context, _ *chromedp.Target) error {
		_, err := chromedp.Call(ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
			Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
		})
		return err
	}))
}

// Screenshot saves the viewport as NAME.png, if ScreenshotsVar is set.
func (p *Page) Screenshot(name string) {
	p.t.Helper()
	dir := os.Getenv(ScreenshotsVar)
	if dir == "" {
		return
	}
	picture, err := chromedp.Run(p.ctx, chromedp.CaptureScreenshot())
	lab.Check(p.t, err)
	lab.Check(p.t, os.WriteFile(filepath.Join(dir, name+".png"), picture, 0o644))
}

// CheckLayout shows the page at the widths of a phone, a small laptop and a desktop, and fails the
// test if it scrolls sideways. It takes screenshots named NAME-WIDTH-SCHEME, and ends at the last width.
func (p *Page) CheckLayout(name string) {
	p.t.Helper()
	for _, width := range []int64{320, 1024, 1440} {
		p.Resize(width, 900)
		if over := Eval[int](p, "document.documentElement.scrollWidth - document.documentElement.clientWidth"); over > 0 {
			p.t.Errorf("at %d px, %s scrolls sideways by %d px", width, name, over)
		}
		for _, scheme := range []string{"dark", "light"} {
			p.SetScheme(scheme)
			p.Screenshot(fmt.Sprintf("%s-%d-%s", name, width, scheme))
		}
	}
}

// Hide puts another tab in front of the page, and returns a function that brings the page back.
func (p *Page) Hide() (show func()) {
	p.t.Helper()
	toFront := chromedp.Func(func(ctx context.Context, _ *chromedp.Target) error {
		_, err := chromedp.Call(ctx, page.BringToFront, cdp.Empty{})
		return err
	})
	other, closeOther := chromedp.NewContext(p.ctx, chromedp.WithNewWindow(false))
	p.t.Cleanup(closeOther)
	lab.Check(p.t, chromedp.Do(other, toFront))
	p.Await("document.hidden")
	return func() {
		p.t.Helper()
		p.Do(toFront)
		p.Await("!document.hidden")
	}
}
