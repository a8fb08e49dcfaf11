package bench

import (
	"strings"
	"syscall"
	"testing"
	"time"

	"sallyport/bench/tally"
	"sallyport/e2e/lab"
)

// BenchmarkAttach takes the time until a session with a full scrollback is on the terminal again.
func BenchmarkAttach(b *testing.B) {
	run := compare(b, "Return to a session, with the daemon up", "ms")
	home := lab.NewHome(b)
	home.Run(b, "run", "-d", "-t", "--name", "session", "--", "sh", "-c", "seq -f '%070g' 3000; echo the end; sleep 1d").OK()
	s := run(dockerRun(b, 1), settled(measured("launcher attach", func() float64 {
		began := time.Now()
		attach := home.StartOnTerminal(b, 50, 160, "attach", "session")
		for !strings.Contains(attach.Output().Stdout, "the end") && time.Since(began) < time.Minute {
			time.Sleep(time.Millisecond)
		}
		took := time.Since(began)
		attach.Await("the end")
		attach.Signal(syscall.SIGHUP)
		attach.Wait().OK()
		return float64(took) / float64(time.Millisecond)
	})))
	lab.Check(b, tally.Report(tally.AtMost("launcher attach", 0.5, s[1], s[0])))
}
