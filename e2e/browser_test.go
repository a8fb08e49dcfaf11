package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"sallyport/e2e/lab"
)

// patientHome holds connections for longer than any of these tests takes.
func patientHome(t *testing.T, options ...lab.Option) *lab.Home {
	t.Helper()
	return lab.NewHome(t, append(options, lab.Set("sandbox.network.approval_timeout", 120))...)
}

func TestBrowserAllowsFromADenialAndRevokes(t *testing.T) {
	t.Parallel()
	h, banned := lab.NewHost(t, "refused"), lab.NewHost(t, "banned")
	home := lab.NewHome(t, lab.Set("sandbox.network.deny_domains", []string{banned.Name}))
	s, p := home.NewSandbox(t, "--approval", "deny"), openPage(t, home)
	row := func(h lab.Host) string { return fmt.Sprintf(`#log tr[data-host="%s"]`, h) }

	p.click("nav a", "Traffic")
	s.Sh(t, "%s https://%s/; %[1]s https://%[3]s/", curl, banned, h).WantFailure()
	p.awaitText(row(banned), "deny rule")
	if eval[bool](p, "Boolean(document.querySelector(%q))", row(banned)+" button") {
		t.Error("the page offers to allow a host that a deny rule covers")
	}
	h.WantSilence(t)
	p.click(row(h)+" button", "Allow")
	p.awaitText(".toast", "Allowed "+h.Name)
	download := home.Start(t, "exec", s.ID, "--", "curl", "-sS", "https://"+h.Name+"/endless")
	download.Await("....")
	p.awaitText(".legend", h.Name)

	p.click(".filters input", "")
	p.press(banned.Name)
	p.await("!document.querySelector(%q) && document.querySelector(%q)", row(h), row(banned))

	p.click("nav a", "Sandboxes")
	p.awaitText(".rules li", banned.Name)
	p.awaitText("#connections", h.Port(443))
	p.click(fmt.Sprintf(`.grants [data-rule="%s"] button`, h), "Revoke")
	download.Wait().WantFailure()
	p.await(`!document.querySelector(".grants li, #connections li")`)
}

func TestBrowserChangesASandbox(t *testing.T) {
	t.Parallel()
	listed, added, home := lab.NewHost(t, "listed"), lab.NewHost(t, "added"), lab.NewHome(t)
	s, p := home.NewSandbox(t, "--approval", "deny", "--allow", listed.Name), openPage(t, home)
	p.click("nav a", "Sandboxes")

	p.click(fmt.Sprintf(`.rules [data-rule="%s"] button`, listed), "Revoke")
	p.await("!%s", find(".rules li", listed.Name))
	p.click(".add input", "")
	p.press(added.Name + "\r")
	p.awaitText(".grants li", added.Name)
	p.await(`document.querySelector(".add input").value === ""`)
	wantThrough(t, s, added, added, httpProbe)
	wantStopped(t, s, listed, httpProbe)
	listed.WantSilence(t)

	p.click(".mode label", "Open")
	p.click("dialog button", "Cancel")
	p.await(`document.querySelector(".mode :checked").value === "allowlist"`)
	p.click(".mode label", "Isolated")
	p.awaitText(".mode", "Nothing gets out")

	p.click("header button", "Remove")
	p.click("dialog button", "Remove")
	p.awaitText(".empty", "No sandboxes")
}

func TestBrowserReconnectsAfterARestart(t *testing.T) {
	t.Parallel()
	h, home := lab.NewHost(t, "later"), patientHome(t, lab.Set("launcher.listen", unusedAddr(t)))
	s, p := home.NewSandbox(t), openPage(t, home)
	p.expectConsole("net::ERR_", "WebSocket connection to")

	home.Run(t, "stop").OK()
	p.awaitText("#link", "Reconnecting")
	home.Run(t, "ls").OK()
	p.awaitText("#link", "Connected")
	p.click("nav a", "Sandboxes")
	p.awaitText(".picker", "running")
	p.click("nav a", "Inbox")

	held := p.hold(s, h)
	p.click(promptRow(h)+" button", "Allow")
	held.Wait().OK().WantText("hello from")
}

func TestBrowserSignsIn(t *testing.T) {
	t.Parallel()
	home := lab.NewHome(t)
	link, p := signInLink(t, home), newPage(t)
	p.do(chromedp.Navigate(link))
	p.awaitText("#link", "Connected")
	if address := eval[string](p, "location.href"); strings.Contains(address, "code") {
		t.Errorf("the address is still %s", address)
	}
	p.do(chromedp.Reload())
	p.awaitText("#link", "Connected")
	token := eval[string](p, `localStorage.getItem("sallyport.token")`)

	// The link has been used.
	p.expectConsole("status of 401", "WebSocket connection to")
	p.click("#sign-out", "")
	p.do(chromedp.Navigate("about:blank"), chromedp.Navigate(link))
	p.awaitText("#sign-in", "launcher ui")
	p.await(`document.querySelector("#sign-in-problem").innerText && localStorage.length === 0`)

	p.click("#token", "")
	p.press(token + "\r")
	p.awaitText("#link", "Connected")

	// A stored token that the launcher no longer knows leads back to the form.
	eval[bool](p, `localStorage.setItem("sallyport.token", "outdated"), true`)
	p.do(chromedp.Reload())
	p.awaitText("#sign-in", "The token has changed")
}
