package slow

import (
	"strings"
	"testing"

	"sallyport/e2e/lab"
)

func TestReadyPair(t *testing.T) {
	t.Parallel()
	if lab.Shared(t) {
		t.Skip("it needs the default uplink, and so a lab with an engine of its own")
	}
	first, second := lab.NewHost(t, "first"), lab.NewHost(t, "second")
	home := lab.NewHome(t, lab.Set("launcher.keep_ready", true))
	const script = `echo $HOSTNAME; getent hosts $HOSTNAME >/dev/null && curl -sS --fail -o /dev/null "$0" && ! curl -s --fail "$1"`
	run := func(allowed, unlisted lab.Host, flags ...string) (hostname string) {
		t.Helper()
		args := append([]string{"run", "--approval", "deny", "--allow", allowed.Name}, flags...)
		return strings.TrimSpace(home.Run(t, append(args, "--", "bash", "-c", script, "https://"+allowed.Name, "https://"+unlisted.Name)...).OK().Stdout)
	}
	run(first, second)

	pair := home.AwaitPair(t)
	sidecar := pair.Container(t, "sidecar")
	if got := run(second, first, "--name", "chosen"); got != "chosen" {
		t.Errorf("a named sandbox has the host name %s", got)
	}
	s := home.NewSandbox(t, "--allow", first.Name)
	if s.ID != pair.ID || s.Container(t, "sidecar") != sidecar {
		t.Errorf("the sandbox %s did not get the pair %s", s.ID, pair.ID)
	}
	s.Sh(t, "hostname; curl -sS https://%s/", first).OK().WantText(s.ID, "hello from")
	home.Run(t, "rm", s.ID).OK()

	for _, harm := range [][2]string{{"sidecar", "kill"}, {"keeper", "kill"}, {"sidecar", "pause"}} {
		home.AwaitPair(t).Tell(t, harm[0], harm[1])
		run(second, first)
	}

	left := home.AwaitPair(t)
	home.KillDaemon(t)
	if ids := home.List(t); len(ids) > 0 {
		t.Errorf("ls shows %q", ids)
	}
	lab.Eventually(t, "the next daemon to remove the pair", func() bool { return len(home.Containers(t)) == 0 })
	if log := home.Run(t, "log", "--json").OK().Stdout; strings.Contains(log, left.ID) || strings.Contains(log, `"gap"`) {
		t.Errorf("the log speaks of the pair, or has a gap:\n%s", log)
	}

	run(first, second)
	home.Run(t, "stop").OK()
	if containers := home.Containers(t); len(containers) > 0 {
		t.Errorf("%d containers outlast the daemon", len(containers))
	}
}
