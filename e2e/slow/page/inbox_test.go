package page

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"sallyport/e2e/lab"
	"sallyport/e2e/lab/browser"
	"sallyport/e2e/lab/servers"
)

// The cases share a browser and a sandbox. Each starts on a fresh page with an empty inbox.
func TestInbox(t *testing.T) {
	t.Parallel()
	home := patientHome(t)
	s, shared := home.NewSandbox(t), browser.Open(t, home)
	for _, c := range []struct {
		name string
		run  func(*testing.T, lab.Sandbox, *browser.Page)
	}{
		{"keys answer only the chosen prompt", pageKeysAnswerOnlyTheChosenPrompt},
		{"a click releases the held connection", pageClickReleasesTheHeldConnection},
		{"a group is answered at once", pageAnswersAGroup},
		{"buttons keep still under the pointer", pageKeepsButtonsStillUnderThePointer},
		{"a press on a prompt that just appeared is ignored", pageIgnoresAPressOnAPromptThatJustAppeared},
		{"markup stays text", pageShowsMarkupAsText},
		{"it notifies when nobody looks", pageNotifiesWhenNobodyLooks},
	} {
		t.Run(c.name, func(t *testing.T) {
			for _, left := range pendingPrompts(t, home) {
				home.Run(t, "deny", left.ID).OK()
			}
			p := shared.For(t)
			browser.Eval[bool](p, "%s.click(), true", browser.Find("nav a", "Inbox"))
			p.AwaitText("h1", "Inbox") // or the reload could return to the view before
			p.Do(chromedp.Reload())
			p.AwaitText("#link", "Connected")
			p.AwaitText("h1", "Inbox")
			c.run(t, s, p)
		})
	}
}

func pageKeysAnswerOnlyTheChosenPrompt(t *testing.T, s lab.Sandbox, p *browser.Page) {
	first, second := lab.NewHost(t, "first"), lab.NewHost(t, "second")

	one := hold(t, p, s, first)
	awaitSettled(p)
	p.Press("d") // nothing is chosen yet
	p.Press("j")
	two := hold(t, p, s, "www."+second.Name)
	awaitSettled(p)
	p.Press("1a")
	one.Wait().OK().WantText("hello from")

	// Neither the answer nor the row's removal passes the choice on.
	p.AwaitText(promptRow(first), "Allowed")
	p.Press("at")
	p.Await("!document.querySelector(%q)", promptRow(first))
	awaitSettled(p)
	p.Press("a")
	p.Press("j")
	p.Press("wd")
	two.Wait().WantFailure()
	second.WantSilence(t)

	// "Once" left no grant, and the denial took the wildcard.
	if got := grants(t, s.Home); len(got) != 1 || got[0].Rule != "*."+second.Name || got[0].Allow {
		t.Errorf("got the grants %+v", got)
	}
}

func pageClickReleasesTheHeldConnection(t *testing.T, s lab.Sandbox, p *browser.Page) {
	h := lab.NewHost(t, "asked")

	held := hold(t, p, s, h)
	p.Await(`document.title === "(1) Sallyport"`)
	p.AwaitText(".group", s.ID)
	h.WantSilence(t)

	p.Click(promptRow(h)+" button", "Allow")
	held.Wait().OK().WantText("hello from " + h.Name)
	h.WantEvent(t, servers.DNS, h.Name)
	p.Await(`document.title === "Sallyport"`)
	p.AwaitText(".empty", "Nothing is waiting")
}

func pageAnswersAGroup(t *testing.T, s lab.Sandbox, p *browser.Page) {
	good, mixed := lab.NewHost(t, "good"), lab.NewHost(t, "mixed")
	group := func(h lab.Host) string { return fmt.Sprintf(`.group[data-domain="%s"]`, h) }

	held := map[string]*lab.Process{}
	for _, name := range []string{"a." + good.Name, "a." + mixed.Name, "b." + good.Name, "b." + mixed.Name, "c." + mixed.Name} {
		held[name] = hold(t, p, s, name)
	}
	p.Await(`document.querySelectorAll(".group").length === 2`)
	awaitSettled(p)

	p.Click(group(good)+" button", "Allow all")
	held["a."+good.Name].Wait().OK()
	held["b."+good.Name].Wait().OK()
	mixed.WantSilence(t)

	p.Click(promptRow("a."+mixed.Name)+" button", "Allow")
	held["a."+mixed.Name].Wait().OK()
	p.Hover(group(mixed)+" button", "Deny the rest")
	awaitSettled(p)
	p.Click(group(mixed)+" button", "Deny the rest")
	held["b."+mixed.Name].Wait().WantFailure()
	held["c."+mixed.Name].Wait().WantFailure()
	for _, e := range mixed.Events(t) {
		if strings.Contains(e.Detail, "b."+mixed.Name) || strings.Contains(e.Detail, "c."+mixed.Name) {
			t.Errorf("a denied name got out: %s", e)
		}
	}
}

func pageKeepsButtonsStillUnderThePointer(t *testing.T, s lab.Sandbox, p *browser.Page) {
	above, aimed := lab.NewHost(t, "above"), lab.NewHost(t, "aimed")
	places := func() []browser.Point {
		return browser.Eval[[]browser.Point](p, `[...document.querySelectorAll("#prompts button")].map(e => e.getBoundingClientRect())
			.map(box => ({X: box.x, Y: box.y}))`)
	}

	leaving := hold(t, p, s, above)
	wanted := hold(t, p, s, aimed)
	at := p.Hover(promptRow(aimed)+" button", "Allow")
	before := places()

	// One prompt arrives for the group above the pointer, and another leaves it.
	hold(t, p, s, "new."+above.Name)
	s.Home.Run(t, "allow", s.ID, above.Name).OK()
	leaving.Wait().OK()
	p.AwaitText(promptRow(above), "Allowed")
	// Long enough for the page to have tidied, had the pointer been elsewhere.
	idle(p, 4000)
	if after := places(); len(after) <= len(before) || !slices.Equal(after[:len(before)], before) {
		t.Errorf("the buttons were at %v, and are now at %v", before, after)
	}
	p.Do(chromedp.MouseClickXY(at.X, at.Y))
	wanted.Wait().OK().WantText("hello from " + aimed.Name)

	p.Hover("h1", "Inbox")
	p.Await(`document.querySelectorAll(".prompt").length === 1`)
	p.AwaitText(promptRow("new."+above.Name), "1 waiting")
}

func pageIgnoresAPressOnAPromptThatJustAppeared(t *testing.T, s lab.Sandbox, p *browser.Page) {
	h := lab.NewHost(t, "sudden")
	browser.Eval[bool](p, `new MutationObserver((_, observer) => {
		const allow = document.querySelector(".prompt button.primary");
		if (allow) { observer.disconnect(); allow.click(); window.pressed = true; }
	}).observe(document.body, {childList: true, subtree: true}), true`)

	held := hold(t, p, s, h)
	p.Await("window.pressed")
	p.Click(promptRow(h)+" button", "Deny")
	held.Wait().WantFailure()
	h.WantSilence(t)
}

func pageShowsMarkupAsText(t *testing.T, s lab.Sandbox, p *browser.Page) {
	const markup = "<img/src=x/onerror=alert(1)>"
	h := lab.NewHost(t, "markup")
	s.Home.Run(t, "allow", s.ID, h.Name).OK()
	p.Click("nav a", "Traffic")

	s.Sh(t, `%[1]s 'http://%[2]s/path%[3]s'
		%[1]s -H 'Host: host%[3]s' http://%[2]s/
		dig +tries=1 'name%[3]s.%[2]s'
		python3 -c 'import socket, ssl, sys
ssl.create_default_context().wrap_socket(socket.create_connection((sys.argv[1], 443)), server_hostname=sys.argv[2])' %[2]s 'sni%[3]s'`,
		curl, h, markup)
	p.AwaitText("#log", "sni"+markup)
	p.AwaitText("#log", "name<img/src=x")
	p.Await(`/path(<|%%3C)img/.test(document.querySelector("#log").innerText)`)
	if browser.Eval[bool](p, `Boolean(document.querySelector("main img"))`) {
		t.Error("the page made an element of a sandbox's text")
	}
}

func pageNotifiesWhenNobodyLooks(t *testing.T, s lab.Sandbox, p *browser.Page) {
	h := lab.NewHost(t, "unseen")
	// A headless browser has no desktop, and always has the focus.
	browser.Eval[bool](p, `document.hasFocus = () => false, window.notes = [], window.Notification = class {
		static permission = "granted";
		static requestPermission = async () => "granted";
		constructor(title, {body}) { notes.push(title + " " + body); }
	}, true`)

	hold(t, p, s, "off."+h.Name)
	p.Click("#notify", "")
	p.AwaitText(".toast", "You will be notified")
	hold(t, p, s, "on."+h.Name)
	want := []string{s.ID + " asks to connect on." + h.Port(443)}
	if got := browser.Eval[[]string](p, "notes"); !slices.Equal(got, want) {
		t.Errorf("got notifications %q, want %q", got, want)
	}
}
