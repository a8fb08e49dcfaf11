package bench

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"testing"
	"time"

	"sallyport/bench/tally"
	"sallyport/e2e/lab"
	"sallyport/e2e/lab/servers"
)

func BenchmarkMemory(b *testing.B) {
	run := compare(b, "Memory of an idle sandbox", "MiB resident")
	box := lab.NewHome(b).NewSandbox(b)
	settle()
	of := func(name, role, figure string) tally.Contender {
		pid, err := strconv.Atoi(box.Container(b, role).Inspect(b, "{{.State.Pid}}"))
		lab.Check(b, err)
		return tally.Contender{Name: name, Run: func() (float64, error) {
			kib, err := tally.Memory(pid, figure)
			return kib / 1024, err
		}}
	}
	// Keeper and sidecar are one program, whose pages are in memory once.
	s := run(of("the sidecar", "sidecar", "VmRSS"), of("the keeper's own pages", "keeper", "RssAnon"),
		of("the keeper with the program", "keeper", "VmRSS"), of("the agent", "sandbox", "VmRSS"))
	lab.Check(b, tally.Report(tally.Row{Work: "Idle keeper and sidecar", Value: s[0].Median() + s[1].Median(), Target: 20, Unit: " MiB"}))
}

// BenchmarkMany starts sandboxes one after another, each with all three of its containers,
// and then has every one reach the lab.
func BenchmarkMany(b *testing.B) {
	const count, sampled = 250, 10
	if !tally.Wanted("Many sandboxes at once") {
		b.SkipNow()
	}
	host := lab.NewHost(b, "allowed")
	home := lab.NewHome(b, lab.Set("sandbox.network.mode", "allowlist"), lab.Set("sandbox.network.allow_domains", []string{host.Name}))
	d := newDaemon(b, home)
	var about struct{ PID int }
	d.call(http.MethodGet, "/local/daemon", "", &about)
	home.Run(b, "run", "--", "true").OK() // loads the sidecar's image
	settle()

	fmt.Printf("\nMany sandboxes at once: the median (range) of the last %d starts, in ms\n", sampled)
	var starts []float64
	var samples []tally.Sample
	for made := 1; made <= count; made++ {
		began := time.Now()
		d.call(http.MethodPost, "/v1/sandboxes", fmt.Sprintf(`{"id": "box%d"}`, made), nil)
		if starts = append(starts, since(began)); made == sampled || made%50 == 0 {
			sample := tally.Sample{Name: fmt.Sprint("with ", made), Values: slices.Sorted(slices.Values(starts[made-sampled:]))}
			samples = append(samples, sample)
			plain, _ := dockerRun(b, 3).Run()
			fmt.Printf("  %-10s %s; docker run --rm takes %s, and the daemon has %s MiB\n", sample.Name, sample, tally.Round(plain), tally.Round(resident(b, about.PID)))
		}
	}
	for i := 1; i <= count; i++ {
		box := lab.Sandbox{Home: home, ID: fmt.Sprint("box", i)}
		box.Sh(b, "curl -sS --fail https://%s/%s.", host, box.ID).OK()
		host.WantEvent(b, servers.HTTP, "/"+box.ID+".")
	}
	samples[0].Name = "the first"
	lab.Check(b, tally.Report(tally.AtMost(fmt.Sprintf("The last of %d starts", count), 1.5, samples[len(samples)-1], samples[0])))
	for batch := range slices.Chunk(home.List(b), 10) {
		home.Run(b, append([]string{"rm"}, batch...)...).OK()
	}
}
