package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"sallyport/e2e/lab"
	"sallyport/e2e/lab/servers"
)

// patientHome holds connections for longer than any of these tests takes.
func patientHome(t *testing.T, options ...lab.Option) *lab.Home {
	t.Helper()
	return lab.NewHome(t, append(options, lab.Set("sandbox.network.approval_timeout", 120))...)
}

func TestBrowserClickReleasesTheHeldConnection(t *testing.T) {
	t.Parallel()
	h, home := lab.NewHost(t, "asked"), patientHome(t)
	s, p := home.NewSandbox(t), openPage(t, home)

	held := p.hold(s, h)
	p.await(`document.title === "(1) Sallyport"`)
	p.awaitText(".group", s.ID)
	h.WantSilence(t)

	p.click(promptRow(h)+" button", "Allow")
	held.Wait().OK().WantText("hello from " + h.Name)
	h.WantEvent(t, servers.DNS, h.Name)
	p.await(`document.title === "Sallyport"`)
	p.awaitText(".empty", "Nothing is waiting")
}

func TestBrowserNotifiesWhenNobodyLooks(t *testing.T) {
	t.Parallel()
	h, home := lab.NewHost(t, "unseen"), patientHome(t)
	s, p := home.NewSandbox(t), openPage(t, home)
	// A headless browser has no desktop, and always has the focus.
	eval[bool](p, `document.hasFocus = () => false, window.notes = [], window.Notification = class {
		static permission = "granted";
		static requestPermission = async () => "granted";
		constructor(title, {body}) { notes.push(title + " " + body); }
	}, true`)

	p.hold(s, "off."+h.Name)
	p.click("#notify", "")
	p.awaitText(".toast", "You will be notified")
	p.hold(s, "on."+h.Name)
	want := []string{s.ID + " asks to connect on." + h.Port(443)}
	if got := eval[[]string](p, "notes"); !slices.Equal(got, want) {
		t.Errorf("got notifications %q, want %q", got, want)
	}
}

func TestBrowserKeysAnswerOnlyTheChosenPrompt(t *testing.T) {
	t.Parallel()
	first, second, home := lab.NewHost(t, "first"), lab.NewHost(t, "second"), patientHome(t)
	s, p := home.NewSandbox(t), openPage(t, home)

	one := p.hold(s, first)
	p.awaitSettled()
	p.press("d") // nothing is chosen yet
	p.press("j")
	two := p.hold(s, "www."+second.Name)
	p.awaitSettled()
	p.press("1a")
	one.Wait().OK().WantText("hello from")

	// Neither the answer nor the row's removal passes the choice on.
	p.press("a")
	p.await("!document.querySelector(%q)", promptRow(first))
	p.awaitSettled()
	p.press("a")
	p.press("j")
	p.press("wd")
	two.Wait().WantFailure()
	second.WantSilence(t)

	// "Once" left no grant, and the denial took the wildcard.
	p.click("nav a", "Sandboxes")
	p.awaitText(".grants li", "*."+second.Name)
	if n := eval[int](p, `document.querySelectorAll(".grants li").length`); n != 1 {
		t.Errorf("got %d grants, want only the denial", n)
	}
}

func TestBrowserAnswersAGroup(t *testing.T) {
	t.Parallel()
	good, mixed, home := lab.NewHost(t, "good"), lab.NewHost(t, "mixed"), patientHome(t)
	s, p := home.NewSandbox(t), openPage(t, home)
	group := func(h lab.Host) string { return fmt.Sprintf(`.group[data-domain="%s"]`, h) }

	held := map[string]*lab.Process{}
	for _, name := range []string{"a." + good.Name, "a." + mixed.Name, "b." + good.Name, "b." + mixed.Name, "c." + mixed.Name} {
		held[name] = p.hold(s, name)
	}
	p.await(`document.querySelectorAll(".group").length === 2`)
	p.awaitSettled()

	p.click(group(good)+" button", "Allow all")
	held["a."+good.Name].Wait().OK()
	held["b."+good.Name].Wait().OK()
	mixed.WantSilence(t)

	p.click(promptRow("a."+mixed.Name)+" button", "Allow")
	held["a."+mixed.Name].Wait().OK()
	p.hover(group(mixed)+" button", "Deny the rest")
	p.awaitSettled()
	p.click(group(mixed)+" button", "Deny the rest")
	held["b."+mixed.Name].Wait().WantFailure()
	held["c."+mixed.Name].Wait().WantFailure()
	for _, e := range mixed.Events(t) {
		if strings.Contains(e.Detail, "b."+mixed.Name) || strings.Contains(e.Detail, "c."+mixed.Name) {
			t.Errorf("a denied name got out: %s", e)
		}
	}
}

func TestBrowserKeepsButtonsStillUnderThePointer(t *testing.T) {
	t.Parallel()
	above, aimed, home := lab.NewHost(t, "above"), lab.NewHost(t, "aimed"), patientHome(t)
	s, p := home.NewSandbox(t), openPage(t, home)
	places := func() []point {
		return eval[[]point](p, `[...document.querySelectorAll("#prompts button")].map(e => e.getBoundingClientRect())
			.map(box => ({X: box.x, Y: box.y}))`)
	}

	leaving := p.hold(s, above)
	wanted := p.hold(s, aimed)
	at := p.hover(promptRow(aimed)+" button", "Allow")
	before := places()

	// One prompt arrives for the group above the pointer, and another leaves it.
	p.hold(s, "new."+above.Name)
	home.Run(t, "allow", s.ID, above.Name).OK()
	leaving.Wait().OK()
	p.awaitText(promptRow(above), "Allowed")
	// Long enough for the page to have tidied, had the pointer been elsewhere.
	since := eval[float64](p, "performance.now()")
	p.await("performance.now() > %f + 4000", since)
	if after := places(); len(after) <= len(before) || !slices.Equal(after[:len(before)], before) {
		t.Errorf("the buttons were at %v, and are now at %v", before, after)
	}
	p.do(chromedp.MouseClickXY(at.X, at.Y))
	wanted.Wait().OK().WantText("hello from " + aimed.Name)

	p.hover("h1", "Inbox")
	p.await(`document.querySelectorAll(".prompt").length === 1`)
	p.awaitText(promptRow("new."+above.Name), "1 waiting")
}

func TestBrowserIgnoresAPressOnAPromptThatJustAppeared(t *testing.T) {
	t.Parallel()
	h, home := lab.NewHost(t, "sudden"), patientHome(t)
	s, p := home.NewSandbox(t), openPage(t, home)
	eval[bool](p, `new MutationObserver((_, observer) => {
		const allow = document.querySelector(".prompt button.primary");
		if (allow) { observer.disconnect(); allow.click(); window.pressed = true; }
	}).observe(document.body, {childList: true, subtree: true}), true`)

	held := p.hold(s, h)
	p.await("window.pressed")
	p.click(promptRow(h)+" button", "Deny")
	held.Wait().WantFailure()
	h.WantSilence(t)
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

func TestBrowserShowsMarkupAsText(t *testing.T) {
	t.Parallel()
	const markup = "<img/src=x/onerror=alert(1)>"
	h, home := lab.NewHost(t, "markup"), lab.NewHome(t)
	s, p := home.NewSandbox(t, "--allow", h.Name), openPage(t, home)
	p.click("nav a", "Traffic")

	s.Sh(t, `%[1]s 'http://%[2]s/path%[3]s'
		%[1]s -H 'Host: host%[3]s' http://%[2]s/
		dig +tries=1 'name%[3]s.%[2]s'
		python3 -c 'import socket, ssl, sys
ssl.create_default_context().wrap_socket(socket.create_connection((sys.argv[1], 443)), server_hostname=sys.argv[2])' %[2]s 'sni%[3]s'`,
		curl, h, markup)
	p.awaitText("#log", "sni"+markup)
	p.awaitText("#log", "name<img/src=x")
	p.await(`/path(<|%%3C)img/.test(document.querySelector("#log").innerText)`)
	for _, view := range []string{"Traffic", "Inbox"} {
		p.click("nav a", view)
		p.awaitText("main", "name<img")
		if eval[bool](p, `Boolean(document.querySelector("main img"))`) {
			t.Errorf("%s made an element of a sandbox's text", view)
		}
	}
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
