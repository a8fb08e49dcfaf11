package page

import (
	"net/http"
	"testing"

	"sallyport/e2e/lab"
	"sallyport/e2e/lab/browser"
)

func TestShowsAClientsSandboxAndStartsIt(t *testing.T) {
	t.Parallel()
	const key = "the-key-of-the-client"
	address, host := unusedAddr(t), lab.NewHost(t, "kept")
	home := lab.NewHome(t, lab.Set("launcher.clients_listen", address), lab.Set("launcher.clients", []map[string]string{{"name": "nightly", "key": key}}))
	p := browser.Open(t, home)
	for _, call := range [][2]string{{"", `{"id": "s"}`}, {"/s/release", ""}} {
		if status, reply := callURL(t, "POST", "http://"+address+"/v1/sandboxes"+call[0], key, call[1]); status != http.StatusCreated && status != http.StatusNoContent {
			t.Fatalf("got %d %s", status, reply)
		}
	}
	home.Run(t, "allow", "s", host.Name, "--for", "always").OK()
	p.Click("nav a", "Sandboxes")
	p.AwaitText(".about", "nightly")
	p.AwaitText(".picker", "released")
	p.AwaitText(ruleRow(host), "always, for this client")
	p.Await("!%s", browser.Find("button", "Start"))

	lab.Docker(t, "kill", string(lab.Sandbox{Home: home, ID: "s"}.Container(t, "sandbox")))
	p.Click("button", "Start")
	p.AwaitText("button", "API")
	home.Run(t, "exec", "s", "--", "true").OK()
}
