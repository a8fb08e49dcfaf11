package slow

import (
	"fmt"
	"testing"

	"sallyport/e2e/lab"
)

func TestRefusalThatIsTrimmedFailsTheJob(t *testing.T) {
	t.Parallel()
	h, allowed, unlisted := lab.NewHome(t, lab.Set("launcher.log_max_size", "1m")), lab.NewHost(t, "allowed"), lab.NewHost(t, "unlisted")
	script := fmt.Sprintf("curl -s https://%s/; "+
		"for n in {1..10}; do curl -s 'http://%s/?'$n'-[1-500]' >/dev/null; echo batch $n; done; read -r; true", unlisted, allowed)
	job := h.Start(t, "run", "--allow", allowed.Name, "--fail-on-deny", "--", "bash", "-c", script)
	for n := range 10 { // each has the lab's patience, since all together can take a busy machine longer
		job.Await(fmt.Sprintf("batch %d\n", n+1))
	}
	lab.Eventually(t, "the log to be trimmed", func() bool { return h.Run(t, "log", "--kind", "gap").OK().Stdout != "" })
	job.Wait().WantCode(1).WantText("log_max_size", "something may have been refused (--fail-on-deny)")
}
