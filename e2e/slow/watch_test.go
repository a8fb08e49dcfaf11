package slow

import (
	"strings"
	"testing"
	"time"

	"sallyport/e2e/lab"
)

func TestWatchAnswersWhatItShowsAcrossARestart(t *testing.T) {
	t.Parallel()
	home, domain := lab.NewHome(t), lab.Unique("site")+".test"
	host := func(label string) lab.Host { return lab.NewNamedHost(t, label+"."+domain) }
	listed, one, two, warned := host("listed"), host("one"), host("two"), host("4a6f686e20446f653a70617373")
	s := home.NewSandbox(t, "--allow", listed.Name)
	watch := home.StartOnTerminal(t, 30, 160, "watch")
	watch.Await("0 waiting")
	// A key that comes too soon says so, and does nothing.
	press := func(key, until string) {
		t.Helper()
		lab.Eventually(t, until, func() bool {
			done := strings.Contains(watch.Output().Stdout, until)
			if !done {
				watch.Send(key)
			}
			return done
		})
	}
	var curls []*lab.Process
	for _, h := range []lab.Host{one, two, warned} {
		curls = append(curls, home.Start(t, "exec", s.ID, "--", "curl", "-fsS", "https://"+h.Name))
		watch.Await(h.Port(443))
	}
	time.Sleep(time.Second) // a row counts for its group only once there was time to read it
	press("1", "[once]")
	home.Run(t, "stop").OK()
	watch.Await("waiting for the daemon")
	press("a", "the daemon is away")
	if prompts := home.Run(t, "prompts").OK().Stdout; strings.Count(prompts, "1 held") != 3 {
		t.Fatalf("right after a restart, the prompts are\n%s", prompts)
	}

	press("A", "Allowed "+one.Port(443)+", "+two.Port(443)+" once. 1 left out")
	curls[0].Wait().OK().WantText("hello from")
	curls[1].Wait().OK().WantText("hello from")

	press("j", s.ID+" wants "+warned.Port(443))
	watch.Send("wd")
	watch.Await("Denying *." + domain + " for this sandbox changes more")
	s.Sh(t, "curl -fsS https://%s/", listed).OK()
	press("d", "Denied *."+domain+" for this sandbox.")
	curls[2].Wait().WantFailure()
	warned.WantSilence(t)
	if grants := home.Run(t, "grants").OK().Stdout; strings.Count(grants, domain) != 1 {
		t.Errorf("the grants are\n%s", grants)
	}
	watch.Send("q")
	watch.Wait().OK()
}
