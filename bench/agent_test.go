package bench

import (
	"strings"
	"syscall"
	"testing"
	"time"

	"sallyport/bench/tally"
	"sallyport/e2e/lab"
)

// BenchmarkAgent stops each clock when the agent's first output is on the terminal.
func BenchmarkAgent(b *testing.B) {
	run := compare(b, "Get to a coding agent, in a repository of 10,000 files", "ms")
	home := lab.NewHome(b, keepReady)
	app := home.NewCheckout(b, "app")
	app.Sh(b, `mkdir $(seq 100) && awk 'BEGIN { for (n = 0; n < 10000; n++) {
		file = (n % 100 + 1) "/" n; for (line = 0; line < 100; line++) print "line", line, "of", n >file; close(file) } }'`).OK()
	app.Sh(b, "git add . && git -c gc.auto=0 commit -qm files").OK()
	app.Sh(b, "git gc -q").OK()

	// start leaves the agent running, as a closed terminal does.
	start := func(args ...string) float64 {
		began := time.Now()
		p := app.StartOnTerminal(b, append([]string{"agent", "shell"}, args...)...)
		for !strings.Contains(p.Output().Stdout, "is-running") {
			if time.Since(began) > time.Minute {
				b.Fatalf("the agent did not start: %s", p.Output())
			}
			time.Sleep(time.Millisecond)
		}
		took := since(began)
		p.Signal(syscall.SIGKILL)
		return took
	}
	const job = "echo is-running; exec sleep infinity"
	start("--", "-c", job)
	s := run(
		dockerRun(b, 1),
		settled(measured("launcher agent, the kept sandbox again", func() float64 {
			home.Run(b, "stop", "app-shell").OK()
			settle()
			return start("--", "-c", job)
		})),
		settled(measured("launcher agent --name, with a new copy", func() float64 {
			defer func() { home.Run(b, "rm", "--force", "beside").OK() }()
			return start("--name", "beside", "--", "-c", job)
		})),
		settled(measured("launcher agent, back to one that runs", func() float64 { return start() })),
	)
	lab.Check(b, tally.Report(
		tally.AtMost("A second launcher agent, in the kept sandbox", 3, s[1], s[0]),
		tally.AtMost("A second launcher agent, beside the first", 3, s[2], s[0]),
		tally.AtMost("Reattaching to an agent", 0.5, s[3], s[0]),
	))
}
