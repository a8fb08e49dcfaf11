package slow

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"regexp"
	"strings"
	"testing"

	"sallyport/e2e/lab"
)

func TestAProjectsFileCountsOnlyWhileItIsTrusted(t *testing.T) {
	t.Parallel()
	listed, denied, planted := lab.NewHost(t, "listed"), lab.NewHost(t, "denied"), lab.NewHost(t, "planted")
	home := lab.NewHome(t, lab.Set("sandbox.network.approval", "deny"), lab.Set("sandbox.network.deny_domains", denied.Name))
	app := home.NewCheckout(t, "app")
	app.Sh(t, "mkdir src").OK()
	home.WriteFile(t, "app/.sallyport.yaml", fmt.Sprintf("sandbox:\n  network:\n    approval: prompt\n    allow_domains: [%s, %s]\n", listed, denied))
	get := func(h lab.Host) string { return "curl -fsS https://" + h.Name + "/" }

	app.Run(t, sh("shell", get(listed), "--in-place")...).WantFailure().WantText("is not trusted", "launcher trust")
	shown := app.In("src").Run(t, "trust").WantFailure().WantText(listed.Name, "nothing was trusted")
	listed.WantSilence(t)
	app.Run(t, "trust", "--sha256", regexp.MustCompile(`[0-9a-f]{64}`).FindString(shown.Stderr)).OK()
	app.Run(t, "run", "--", "sh", "-c", get(listed)).WantFailure()
	app.Run(t, sh("shell", get(listed)+" && ! "+get(denied), "--in-place")...).WantCode(0).WantText(".sallyport.yaml:3: sandbox.network.approval: this has no effect")

	// The sandbox rewrites the file, which neither a reload nor the next run believes.
	app.Run(t, sh("shell", fmt.Sprintf("sed -i s/%s/%s/ .sallyport.yaml && touch changed && sleep 600", denied, planted), "--in-place", "-d")...).OK()
	lab.Eventually(t, "the change", func() bool { return app.Sh(t, "test -e changed").Code == 0 })
	s := lab.Sandbox{Home: home, ID: "app-shell"}
	home.Run(t, "reload", s.ID).OK().WantText("the text that you trusted still applies")
	s.Sh(t, "%s && ! %s", get(listed), get(planted)).WantCode(0)
	app.Run(t, sh("shell", get(planted), "--name", "second")...).WantFailure().WantText("has changed since you trusted it")
	app.Run(t, "trust", "--sha256", regexp.MustCompile(`[0-9a-f]{64}`).FindString(shown.Stderr)).WantFailure()
	for _, answer := range []string{"", "y"} {
		planted.WantSilence(t)
		review := app.StartOnTerminal(t, "trust")
		review.Await("new: " + planted.Name)
		review.Await("[y/N]")
		review.Send(answer + "\n")
		review.WaitWithInputOpen()
		home.Run(t, "reload", s.ID).OK()
		if reached := s.Sh(t, "%s", get(planted)).Code == 0; reached != (answer == "y") {
			t.Errorf("after the answer %q, reached is %t", answer, reached)
		}
	}

	app.Run(t, "trust", "--revoke").OK()
	home.Run(t, "reload", s.ID).OK()
	s.Sh(t, "%s", get(listed)).WantFailure()
	denied.WantSilence(t)
}

func TestAlwaysBelongsToTheProjectAndIsExported(t *testing.T) {
	t.Parallel()
	granted, denied := lab.NewHost(t, "granted"), lab.NewHost(t, "denied")
	home := lab.NewHome(t, lab.Set("sandbox.network.approval_timeout", 1))
	app, other, plain := home.NewCheckout(t, "app"), home.NewCheckout(t, "other"), home.NewSandbox(t)
	get := "curl -fsS https://" + granted.Name + "/"
	plain.Sh(t, "curl -sS https://%s/", denied).WantFailure()
	home.Run(t, "deny", "--for", "always", strings.Fields(strings.Split(home.Run(t, "prompts").OK().Stdout, "\n")[1])[0]).OK()

	app.Run(t, sh("shell", "true")...).WantCode(0)
	home.Run(t, "allow", "app-shell", granted.Name, "--for", "always").OK()
	home.Run(t, "allow", "app-shell", denied.Port(443), "--for", "always").WantFailure().WantText("launcher grants rm")
	home.Run(t, "grants").OK().WantText("project "+app.Dir, denied.Name)
	other.Run(t, sh("shell", get)...).WantFailure()
	plain.Sh(t, "%s", get).WantFailure()
	granted.WantSilence(t)
	app.Run(t, sh("shell", get, "--name", "second")...).WantCode(0)

	exported := "sandbox:\n  network:\n    allow_domains:\n      - " + granted.Name + "\n"
	app.Run(t, "grants", "export").OK().WantStdout(exported)
	other.Run(t, "grants", "export").OK().WantStdout("")
	app.Run(t, "grants", "export", "--write").OK().WantText("launcher trust")
	other.Sh(t, "cp ../app/.sallyport.yaml .").OK()
	other.Run(t, "trust", "--yes").OK()
	other.Run(t, sh("shell", get)...).WantCode(0)
}

func TestQuietRefusalsAreOnlyLogged(t *testing.T) {
	t.Parallel()
	quiet := lab.NewHost(t, "quiet")
	home := lab.NewHome(t, lab.Set("sandbox.network.quiet_domains", quiet.Name))
	try := fmt.Sprintf("! getent hosts %s && ! curl -fs https://%[1]s/ && ! curl -fs --proxy 198.19.255.253:3128 http://%[1]s/", quiet)

	r := home.Run(t, "run", "--fail-on-deny", "--", "sh", "-c", try).WantCode(0)
	wantNoText(t, r.Stderr, quiet.Name, "refused")
	log := home.Run(t, "log", "--json").OK().WantText(`"kind":"lookup"`, `"kind":"request"`, `"reason":"quiet"`).Stdout
	wantNoText(t, log, `"kind":"prompt"`)
	quiet.WantSilence(t)
	home.Run(t, "run", "--allow", quiet.Name, "--", "curl", "-fsS", "https://"+quiet.Name).WantCode(0)
}

func TestHostPortFlagOutlastsAReload(t *testing.T) {
	t.Parallel()
	service := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "hello") }))
	defer service.Close()
	port := netip.MustParseAddrPort(service.Listener.Addr().String()).Port()
	home := lab.NewHome(t)
	home.Run(t, "run", "--host-port", "http", "--", "true").WantFailure().WantText("--host-port", "1 to 65535")
	s := home.NewSandbox(t, "--host-port", fmt.Sprint(port))
	home.Run(t, "reload", s.ID).OK()
	s.Sh(t, "curl -sS http://host.docker.internal:%d/", port).WantStdout("hello")
}
