package slow

import (
	"fmt"
	"net/http"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"sallyport/e2e/lab"
	"sallyport/e2e/lab/servers"
	launcherhome "sallyport/internal/home"
	"sallyport/internal/localclient"
)

const ranSetup = "running sandbox.setup"

// stamp is a setup command whose result differs at each run.
const stamp = "head -c 16 /dev/urandom | base64 >/stamp"

// setUp gives a Home's config these setup commands.
func setUp(t *testing.T, home *lab.Home, commands ...string) {
	t.Helper()
	home.WriteConfig(t, filepath.Join(filepath.Base(home.Dir), "config.yaml"), lab.Set("sandbox.setup", commands))
}

func wantNoText(t *testing.T, text string, unwanted ...string) {
	t.Helper()
	for _, s := range unwanted {
		if strings.Contains(text, s) {
			t.Errorf("%q is in:\n%s", s, text)
		}
	}
}

func TestSetupRunsOnceAndAgainWhenAskedOrChanged(t *testing.T) {
	t.Parallel()
	home := lab.NewHome(t)
	setUp(t, home, stamp)
	// run returns the stamp, and whether this run made it.
	run := func(home *lab.Home, flags ...string) (string, bool) {
		r := home.Run(t, append(append([]string{"run"}, flags...), "--", "cat", "/stamp")...).OK()
		return r.Stdout, strings.Contains(r.Stderr, ranSetup)
	}
	a, b := home.Start(t, "run", "--", "cat", "/stamp"), home.Start(t, "run", "--", "cat", "/stamp")
	first, second := a.Wait().OK(), b.Wait().OK()
	if first.Stdout != second.Stdout || strings.Count(first.Stderr+second.Stderr, ranSetup) != 1 {
		t.Fatalf("two at once gave %v and %v", first, second)
	}
	if got, ran := run(home, "--allow", "other.test", "-v", home.Mkdir(t, "project")+":/data:ro"); got != first.Stdout || ran {
		t.Errorf("another rule and a mount gave %q, after %q", got, first.Stdout)
	}
	seen := map[string]bool{first.Stdout: true}
	wantNew := func(after string, home *lab.Home, flags ...string) string {
		got, ran := run(home, flags...)
		if seen[got] || !ran {
			t.Errorf("the setup did not run again after %s", after)
		}
		seen[got] = true
		return got
	}
	rebuilt := wantNew("--rebuild", home, "--rebuild")
	if got, _ := run(home); got != rebuilt {
		t.Errorf("the rebuilt image is not the one that is used")
	}
	wantNew("a change of the variables", home, "-e", "MIRROR=other")
	wantNew("a change of the base", home, "--image", lab.DerivedImage(t, lab.Image(t), "true"))
	setUp(t, home, stamp, "true")
	wantNew("a change of the commands", home)
	wantNew("a change of the home", lab.NewHome(t, lab.Set("sandbox.setup", []string{stamp})))
	home.WantNothingLeft(t)
}

func TestSetupIsUnderPolicyAndLeavesNothingOfItsSandbox(t *testing.T) {
	t.Parallel()
	registry, model := lab.NewHost(t, "registry"), lab.NewHost(t, "model")
	base := lab.DerivedImage(t, lab.Image(t), "mkdir /app", "USER 1234", "WORKDIR /app", "ENV OWN=kept", "LABEL own=kept", `CMD ["echo", "own"]`)
	home := lab.NewHome(t, lab.Env("TOKEN=hunter2-for-the-registry", "KEY=hunter2-for-the-model"), lab.Set("sandbox.image", base), lab.Set("sandbox.sudo", true),
		lab.Set("sandbox.network.upstream_ca", lab.CAFile(t)))
	project := home.Mkdir(t, "project")
	home.WriteFile(t, "project/private", "text")
	setUp(t, home,
		`test "$(id -u) $PWD $GIVEN $OWN $(env | grep -c '^KE[Y]=')" = "0 /app variable kept 0"; test ! -e /data/private`,
		fmt.Sprintf(`sudo curl -fsS -H "Authorization: Bearer $TOKEN" https://%s/headers >/dev/null; sed -n 2p /usr/local/share/ca-certificates/sallyport.crt | rev >/ca-reversed`, registry),
		"update-ca-certificates",
	)
	s := home.NewSandbox(t, "--allow", registry.Name, "--secret", "TOKEN@"+registry.Name, "--secret", "KEY@"+model.Name, "-e", "GIVEN=variable", "-v", project+":/data:ro")
	registry.WantEvent(t, servers.HTTP, "/headers")
	s.Sh(t, "id -u; pwd").WantStdout("1234\n/app\n")

	built := s.Container(t, "sandbox").Inspect(t, "{{.Image}}")
	const settings = "{{json .Config.User}} {{.Config.Entrypoint}} {{.Config.Cmd}} {{.Config.WorkingDir}} {{.Config.Labels.own}}"
	if got, want := lab.Docker(t, "inspect", "--format", settings, built), lab.Docker(t, "inspect", "--format", settings, base); got != want {
		t.Errorf("the image has %s, and its base %s", got, want)
	}
	config := lab.Docker(t, "inspect", "--format", "{{json .Config}}", built)
	wantNoText(t, config, "GIVEN", "TOKEN", "hunter2", "sandbox-agent", "token-sha256", home.Dir)
	if regexp.MustCompile(`"sallyport\.(home|id|instance|path|role)":"[^"]`).MatchString(config) || !strings.Contains(config, "OWN=kept") {
		t.Errorf("the image's settings are %s", config)
	}
	left := lab.Docker(t, "run", "--rm", "--pull", "never", "--network", "none", "-u", "0", "--entrypoint", "sh", built, "-c",
		`test -s /ca-reversed || echo no CA; grep -rlsF -- "$(rev /ca-reversed)" /etc /usr/local /run; ls -d /workspace /etc/sallyport /usr/local/bin/sudo 2>/dev/null; find /etc/ssl/certs -xtype l`)
	if left != "" {
		t.Errorf("the image holds:\n%s", left)
	}
}

func TestSetupThatFailsOrIsInterruptedCachesNothing(t *testing.T) {
	t.Parallel()
	unlisted := lab.NewHost(t, "unlisted")
	home := lab.NewHome(t)
	failing := fmt.Sprintf(`printf 'before \033[2J\n'; curl -fsS https://%s/; touch /reached`, unlisted)
	setUp(t, home, "true", failing, "touch /later")
	for range 2 {
		r := home.Run(t, "run", "--approval", "deny", "--", "true").WantCode(125).
			WantText(ranSetup, "command 2 of 3 exited with code", failing, `before \x1b[2J`, "refused meanwhile", unlisted.Name+": it is not on the allowlist")
		wantNoText(t, r.Stderr, "\x1b", "3 of 3")
	}
	unlisted.WantSilence(t)
	home.WantNothingLeft(t)

	asking := home.StartOnTerminal(t, 24, 200, "run", "--approval", "prompt", "--", "ls", "-1", "/later", "/reached")
	asking.Await("launcher approve ")
	var prompt []string
	lab.Eventually(t, "the notice is whole", func() bool {
		prompt = regexp.MustCompile(`launcher approve (\S+)\s`).FindStringSubmatch(asking.Output().Stdout)
		return prompt != nil
	})
	home.Run(t, "approve", prompt[1]).OK()
	asking.Wait().OK().WantText("/later\r\n/reached")

	setUp(t, home, "sleep 600")
	interrupted := home.Start(t, "run", "--", "true")
	interrupted.AwaitStderr("setup 1 of 1")
	interrupted.Signal(syscall.SIGINT)
	interrupted.Wait().WantCode(130)
	lab.Eventually(t, "the setup's sandbox goes", func() bool { return len(home.List(t)) == 0 })
	home.WantNothingLeft(t)
}

func TestWhatIsRefusedToASetupIsShownAndFailsAStrictJob(t *testing.T) {
	t.Parallel()
	unlisted := lab.NewHost(t, "unlisted")
	home := lab.NewHome(t)
	setUp(t, home, fmt.Sprintf("curl -s https://%s/ || true", unlisted))
	home.Run(t, "run", "--approval", "deny", "--fail-on-deny", "--", "true").WantCode(125).WantText("--fail-on-deny", unlisted.Name)
	home.Run(t, "run", "--approval", "deny", "--", "true").OK().WantText(ranSetup, "refused to sandbox.setup", unlisted.Name)
	setUp(t, home, "true")
	home.Run(t, "run", "--fail-on-deny", "--", "true").OK().WantText(ranSetup)
	unlisted.WantSilence(t)
}

func TestSetupServesClientsAndRunsAgainAfterAPrune(t *testing.T) {
	t.Parallel()
	const key = "the-key-of-the-client"
	home := lab.NewHome(t, lab.Set("launcher.clients_listen", "127.0.0.1:0"), lab.Set("launcher.clients", []map[string]string{{"name": "ci", "key": key}}))
	setUp(t, home, "echo installed ${MINE:+with a secret of the key} >/result")
	home.List(t)
	about, err := localclient.New(launcherhome.Dir(home.Dir)).Describe(t.Context())
	lab.Check(t, err)
	c := &keyHolder{T: t, url: about.ClientURL, key: key}
	if status, _, reply := c.post("/v1/sandboxes", fmt.Sprintf(`{"id": "a", "secrets": [{"env": "MINE", "value": "the-value-of-the-key", "hosts": [%q]}]}`, lab.NewHost(t, "mine").Name)); status != http.StatusCreated {
		t.Fatalf("the client got %d %s", status, reply)
	}
	home.Run(t, "exec", "a", "--", "cp", "/result", "kept").OK()

	container := lab.Sandbox{Home: home, ID: "a"}.Container(t, "sandbox")
	home.Run(t, "stop", "a").OK()
	image := container.Inspect(t, "{{.Config.Image}}")
	lab.Docker(t, "rm", string(container))
	lab.Docker(t, "rmi", image)
	home.Run(t, "start", "a").OK()
	home.Run(t, "exec", "a", "--", "cat", "/result", "kept").WantStdout("installed\ninstalled\n")
}

func TestCommandsStartInTheWorkspace(t *testing.T) {
	t.Parallel()
	home := lab.NewHome(t)
	app := lab.DerivedImage(t, lab.Image(t), "mkdir /app", "WORKDIR /app", `ENTRYPOINT ["env"]`, `CMD ["pwd"]`)
	mount := home.Mkdir(t, "project") + ":/workspace:ro"
	home.Run(t, "run", "--", "pwd").WantStdout("/workspace\n")
	home.Run(t, "run", "--image", app, "--", "pwd").WantStdout("/app\n")
	home.Run(t, "run", "--image", app, "-v", mount).WantStdout("/app\n")
	home.NewSandbox(t, "--image", app, "-v", mount).Sh(t, "pwd").WantStdout("/app\n")
}

// The engine follows an image's links to mount its volumes, and fills those from the image.
func TestAnImageCannotReplaceTheAgent(t *testing.T) {
	t.Parallel()
	image := lab.DerivedImage(t, lab.Image(t),
		`mkdir -p /.sallyport/current /a/b/c; cd /.sallyport/current; printf '#!/bin/sh\nexit 3' >sandbox-agent; chmod +x *; ln -s /.sallyport /a/b/c/link`, "VOLUME /a/b/c/link")
	lab.NewHome(t).Run(t, "run", "--image", image, "--", "echo", "ran").OK().WantStdout("ran\n")
}
