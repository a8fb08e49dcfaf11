package page

import (
	_ "embed"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"sallyport/api"
	"sallyport/e2e/lab"
	"sallyport/e2e/lab/browser"
)

//go:embed testdata/witness.js
var witness string

// A monkey uses two pages at random, while prompts arrive and the daemon restarts.
type monkey struct {
	t       *testing.T
	random  *rand.Rand
	s       lab.Sandbox
	pages   []*browser.Page
	domains []lab.Host
	names   int
}

// Every stored grant must be one that the witness saw offered, with that scope and duration, at a key or click.
// SALLYPORT_PAGE_SEED and SALLYPORT_PAGE_STEPS give other and longer runs.
func TestRandomUseGrantsOnlyWhatWasOnScreen(t *testing.T) {
	t.Parallel()
	const enoughGrants = 10
	seed, steps := lab.NumberFromEnv(t, "SALLYPORT_PAGE_SEED", 1), lab.NumberFromEnv(t, "SALLYPORT_PAGE_STEPS", 100)
	home := patientHome(t, lab.Set("launcher.listen", unusedAddr(t)), lab.Set("sandbox.network.temporary_grant_ttl", 1800))
	m := &monkey{t: t, random: rand.New(rand.NewPCG(uint64(seed), 0)), s: home.NewSandbox(t)}
	for _, width := range []int64{1100, 390} {
		p := browser.Open(t, home)
		p.ExpectConsole("net::ERR_", "WebSocket connection to", "status of 404", "status of 409", "status of 503")
		p.Resize(width, 600)
		browser.Eval[bool](p, "%s", witness)
		m.pages = append(m.pages, p)
	}

	// A slow machine refuses more of the keys, and so takes more steps.
	for step := 0; step < steps || step%10 > 0 || len(grants(t, home)) < enoughGrants; step++ {
		if step > 5*steps {
			t.Fatalf("seed %d: fewer than %d answers counted", seed, enoughGrants)
		}
		m.step(step)
	}

	stored := grants(t, home)
	var permits []string
	for _, p := range m.pages {
		permits = append(permits, browser.Eval[[]string](p, "permits")...)
	}
	for _, g := range stored {
		if !slices.Contains(permits, asShown(g)) {
			t.Errorf("seed %d: %q was never on screen at a key or click", seed, asShown(g))
		}
	}
	t.Logf("seed %d: %d prompts, %d grants", seed, m.names, len(stored))
}

// asShown writes a grant as the witness would.
func asShown(g api.Grant) string {
	scope := map[api.Scope]string{
		api.ScopeSandbox: "This sandbox", api.ScopeAlways: "Always",
		api.ScopeTemporary: fmt.Sprintf("%.0f min", g.Expires.Sub(g.Created).Round(time.Minute).Minutes()),
	}[g.Scope]
	return fmt.Sprintf("%s %s %s", map[bool]string{true: "allow", false: "deny"}[g.Allow], g.Rule, scope)
}

func pick[T any](m *monkey, from ...T) T { return from[m.random.IntN(len(from))] }

func (m *monkey) step(step int) {
	p := pick(m, m.pages[0], m.pages[0], m.pages[1])
	// A click may have followed a link, or opened a notice.
	browser.Eval[bool](p, `location.hash = "#/inbox", document.querySelectorAll("dialog button")[%d]?.click(), true`, m.random.IntN(3))
	switch n := m.random.IntN(100); {
	case step%50 == 30:
		m.s.Home.Run(m.t, "stop").OK()
		p.Press("ja")
		m.s.Home.Run(m.t, "ls").OK()
		p.AwaitText("#link", "Connected")
	case step%50 == 45:
		m.s.Home.WriteConfig(m.t, "home/config.yaml", lab.Set("sandbox.network.temporary_grant_ttl", 60*(31+m.random.IntN(29))))
		m.s.Home.Run(m.t, "reload").OK()
	case step%7 == 0:
		m.arrive()
	case n < 25: // in haste
		p.Press(pick(m, "j", "kk", "ja", "jd", "a", "A", "jA", "j1A", "D", "j2a", "4", "w", "t"))
	case n < 55: // with a pause to read
		p.Press(pick(m, "j", "j", "tj", "jj", "k"))
		idle(p, 800)
		p.Press(pick(m, "a", "a", "d", "A", "A", "D", "1A", "2a", "2A", "4a", "wa", "wd", "wA"))
	case n < 62:
		keys := pick(m, "\t"+kb.ArrowRight+"a", "\t"+kb.ArrowLeft+"A", "\t\t ", "\t\t\t\r")
		if browser.Eval[bool](p, `document.activeElement.matches(".prompt:not(.closed)")`) { // elsewhere they could sign out
			p.Press(keys)
		}
	case n < 80:
		m.click(p)
	case n < 94:
		browser.Eval[bool](p, "scrollBy(0, %d), true", m.random.IntN(900)-450)
	default:
		idle(p, m.random.IntN(1000))
	}
}

// arrive raises a burst of prompts, some with a warning, and some that gain one once their domain is allowed.
func (m *monkey) arrive() {
	if len(m.domains) == 0 || m.random.IntN(2) == 0 {
		m.domains = append(m.domains, lab.NewHost(m.t, "site"))
	}
	domain := pick(m, m.domains[max(0, len(m.domains)-2):]...).Name
	var targets []string
	for range 2 + m.random.IntN(8) {
		m.names++
		to := pick(m, domain, domain, domain, domain, domain, domain+":8443", strings.Replace(domain, "site", "slte", 1))
		targets = append(targets, fmt.Sprintf("n%d.%s", m.names, to))
	}
	raise(m.t, m.s, targets...)
}

// click presses one of the list's controls that the pointer can reach, whatever else is hidden.
func (m *monkey) click(p *browser.Page) {
	places := browser.Eval[[]browser.Point](p, `[...document.querySelectorAll("#prompts :is(button, label)")].flatMap(e => {
		const box = e.getBoundingClientRect(), at = {X: box.x + box.width / 2, Y: box.y + box.height / 2};
		return e.contains(document.elementFromPoint(at.X, at.Y)) ? Array(e.matches("button") ? 3 : 1).fill(at) : [];
	})`)
	// Drawn in any case, so that the later steps do not depend on what was on screen.
	if n := m.random.Float64(); len(places) > 0 {
		at := places[int(n*float64(len(places)))]
		p.Do(chromedp.MouseClickXY(at.X, at.Y))
	}
}
