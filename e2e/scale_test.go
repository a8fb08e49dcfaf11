package e2e

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"sallyport/e2e/lab"
	"sallyport/e2e/lab/servers"
)

// TestManySandboxes is a measurement. The lab has addresses for about 120.
func TestManySandboxes(t *testing.T) {
	count := lab.NumberFromEnv(t, "SALLYPORT_SANDBOXES", 0)
	if count == 0 {
		t.Skip("set SALLYPORT_SANDBOXES=100 to run it")
	}
	allowed, unlisted := lab.NewHost(t, "allowed"), lab.NewHost(t, "unlisted")
	home := lab.NewHome(t)
	home.Run(t, "run", "--", "true").OK() // loads the sidecar's image

	var all []lab.Sandbox
	for batch := range slices.Chunk(make([]time.Duration, count), 10) {
		for i := range batch {
			began := time.Now()
			all = append(all, home.NewSandbox(t, "--name", "box"+strconv.Itoa(len(all)), "--allow", allowed.Name))
			batch[i] = time.Since(began).Round(time.Millisecond)
		}
		slices.Sort(batch)
		load, _ := os.ReadFile("/proc/loadavg")
		t.Logf("up to %3d: median start %v, fastest %v, load %.5s", len(all), batch[len(batch)/2], batch[0], load)
	}
	for _, s := range all {
		s.Sh(t, "%[1]s --fail https://%[2]s/%[3]s. && ! %[1]s --fail http://%[4]s/", curl, allowed, s.ID, unlisted).OK()
		allowed.WantEvent(t, servers.HTTP, "/"+s.ID+".")
	}
	unlisted.WantSilence(t)

	t.Logf("daemon: %.1f MiB", float64(procDir(fmt.Sprint("/proc/", home.DaemonPID(t))).status(t, "RssAnon"))/1024)
	for _, role := range []string{"sandbox", "sidecar", "keeper"} {
		containers := home.Containers(t, "label=sallyport.role="+role, "status=running")
		if len(containers) != count {
			t.Fatalf("%d %s containers run, want %d", len(containers), role, count)
		}
		t.Logf("%s: %.1f MiB in its processes, and %.1f in the engine's shim", role, meanMemory(t, containers, false), meanMemory(t, containers, true))
	}

	began := time.Now()
	home.KillDaemon(t)
	lab.Eventually(t, "all to be adopted", func() bool {
		return !slices.ContainsFunc(listedSandboxes(t, home), func(s listedSandbox) bool { return s.State != "running" })
	})
	t.Logf("a new daemon had them all in hand after %v", time.Since(began).Round(time.Millisecond))
	for batch := range slices.Chunk(home.List(t), 10) {
		home.Run(t, append([]string{"rm"}, batch...)...).OK()
	}
	home.WantNothingLeft(t)
}

// meanMemory returns the anonymous memory, in MiB, of a container's processes or of its shim.
// A program's own pages are shared by all of them.
func meanMemory(t *testing.T, containers []lab.Container, shim bool) float64 {
	sample := containers[:min(len(containers), 10)]
	total := 0
	for _, c := range sample {
		if shim {
			parent := procDir("/proc/"+c.Inspect(t, "{{.State.Pid}}")).status(t, "PPid")
			total += procDir("/proc/"+strconv.Itoa(parent)).status(t, "RssAnon")
			continue
		}
		for _, pid := range strings.Fields(lab.Docker(t, "top", string(c), "-o", "pid"))[1:] {
			total += procDir("/proc/"+pid).status(t, "RssAnon")
		}
	}
	return float64(total) / 1024 / float64(len(sample))
}
