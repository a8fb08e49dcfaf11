package page

import (
	"strings"
	"testing"

	"sallyport/e2e/lab"
	"sallyport/e2e/lab/browser"
)

func TestSearchesALongListOfSandboxes(t *testing.T) {
	t.Parallel()
	const search = `input[aria-label="Find a sandbox"]`
	home := lab.NewHome(t)
	s, p := home.NewSandbox(t), browser.Open(t, home)
	p.Click("nav a", "Sandboxes")
	p.AwaitText(".picker", s.ID)
	p.Await("!%s", browser.Find(search, ""))

	// The page is told of 150 later ones, as the websocket would tell it.
	p.Await(`window.adding ??= import(new URL("store.js", document.querySelector("script[type=module]").src)).then(({ state, apply }) => {
		const real = state.sandboxes.get(%q);
		for (let i = 149; i >= 0; i--) apply({
			...real, id: "copy." + i, instance: "copy." + i, created: new Date(Date.parse(real.created) + 1000 * (i + 1)).toISOString(),
			client: i === 120 ? "Nightly" : "", state: i === 130 ? "stopped" : "running", labels: i === 140 ? { team: "blue" } : undefined,
		});
	})`, s.ID)
	const listed = `[...document.querySelectorAll(".picker a")].map(a => a.dataset.id)`
	p.AwaitText(".title [role=status]", "The oldest 100 of 151")
	p.Await(`%s.length === 100 && %[1]s.at(-1) === "copy.98"`, listed)

	p.Click(search, "")
	for text, found := range map[string]string{"COPY.149": "copy.149", "nightly": "copy.120", "stopped": "copy.130", "team=blue": "copy.140", "<none>": ""} {
		p.Await("document.querySelector(%q).select() ?? true", search)
		p.Press(text)
		p.Await(`%s.join(" ") === %q`, listed, strings.TrimSpace(s.ID+" "+found)) // the chosen one stays
	}
}
