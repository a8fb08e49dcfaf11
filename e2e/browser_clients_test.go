package e2e

import (
	"fmt"
	"net/http"
	"testing"

	"sallyport/e2e/lab"
)

func TestBrowserShowsAClientsSandboxAndStartsIt(t *testing.T) {
	t.Parallel()
	const key = "the-key-of-the-client"
	address, host := fmt.Sprintf("127.0.0.1:%d", unusedPort(t)), lab.NewHost(t, "kept")
	home := lab.NewHome(t, lab.Set("launcher.clients_listen", address), lab.Set("launcher.clients", []map[string]string{{"name": "nightly", "key": key}}))
	p := openPage(t, home)
	for _, call := range [][2]string{{"", `{"id": "s"}`}, {"/s/release", ""}} {
		if status, reply := callURL(t, "POST", "http://"+address+"/v1/sandboxes"+call[0], key, call[1]); status != http.StatusCreated && status != http.StatusNoContent {
			t.Fatalf("got %d %s", status, reply)
		}
	}
	home.Run(t, "allow", "s", host.Name, "--for", "always").OK()
	p.click("nav a", "Sandboxes")
	p.awaitText(".about", "nightly")
	p.awaitText(".picker", "released")
	p.awaitText(".grants li", host.Name)
	p.await("!%s && !%s", find("h2", "Remembered for other"), find("button", "Start"))

	lab.Docker(t, "kill", string(lab.Sandbox{Home: home, ID: "s"}.Container(t, "sandbox")))
	p.click("button", "Start")
	p.awaitText("button", "API")
	home.Run(t, "exec", "s", "--", "true").OK()
}
