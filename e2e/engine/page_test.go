package engine

import (
	"fmt"
	"syscall"
	"testing"

	"sallyport/e2e/lab"
	"sallyport/e2e/lab/browser"
)

func TestOpenPageFollowsAnEngineRestart(t *testing.T) {
	engine, home := lab.OwnEngine(t), lab.NewHome(t)
	kept, revoked := lab.NewHost(t, "kept"), lab.NewHost(t, "revoked")
	s, p := home.NewSandbox(t, "--approval", "deny", "--allow", kept.Name, "--allow", revoked.Name), browser.Open(t, home)
	row := fmt.Sprintf(`.rules [data-rule="%s"]`, revoked)
	p.Click("nav a", "Sandboxes")
	home.Start(t, "exec", s.ID, "--", "curl", "-sS", "https://"+kept.Name+"/endless")
	p.AwaitText("#connections", kept.Name)

	engine.Stop(t, syscall.SIGTERM)
	p.Await(`!%s && !document.querySelector("#connections li")`, browser.Find(".picker", "running"))
	engine.Restart(t)
	p.AwaitText(".notice", "It is stopped")
	p.Click(row+" button", "Revoke")
	p.AwaitText(row, "Revoked")
	p.Click("header button", "Start")
	p.AwaitText(".picker", "running")

	s.Sh(t, fetch, kept).OK().WantText(greeting)
	s.Sh(t, fetch, revoked).WantFailure().WantText("Could not resolve")
	revoked.WantSilence(t)
}
