package bench

import (
	"fmt"
	"net/http"
	"strconv"
	"testing"
	"time"

	"sallyport/bench/tally"
	"sallyport/e2e/lab"
)

// settle lets what a run left for later finish, so that the next does not pay for it.
func settle() { time.Sleep(500 * time.Millisecond) }

func settled(c tally.Contender) tally.Contender {
	return tally.Contender{Name: c.Name, Run: func() (float64, error) { defer settle(); return c.Run() }}
}

func BenchmarkStart(b *testing.B) {
	run := compare(b, "Start and end a sandbox, with the daemon up", "ms")
	home, pooled := lab.NewHome(b), lab.NewHome(b, lab.Set("sandbox.warm_pool", 1))
	pool := newDaemon(b, pooled)
	process := home.WriteFile(b, "process.yaml", "sandbox: {runtime: process, network: {mode: isolated}}") // its proxy would be outside the lab
	s := run(
		settled(timed("docker run --rm", 1, func() { lab.Docker(b, "run", "--rm", "--network", lab.Network, lab.Image(b), "true") })),
		settled(timed("launcher run", 1, func() { home.Run(b, "run", "--", "true").OK() })),
		settled(timed("launcher run --runtime process", 1, func() { home.Run(b, "run", "-c", process, "--", "true").OK() })),
		measured("a create from the warm pool", func() float64 {
			awaitSpare := func() {
				lab.Eventually(b, "a spare", func() bool { return len(pooled.Containers(b, "status=running")) == 2 })
				settle()
			}
			awaitSpare()
			defer awaitSpare()
			defer pool.call(http.MethodDelete, "/v1/sandboxes/taken", "", nil)
			began := time.Now()
			pool.call(http.MethodPost, "/v1/sandboxes", `{"id": "taken"}`, nil)
			return since(began)
		}),
	)
	lab.Check(b, tally.Report(
		tally.AtMost("launcher run -- true", 1.5, s[1], s[0]),
		tally.AtMost("The same in the process runtime", 0.25, s[2], s[0]),
		tally.AtMost("A create from the warm pool", 0.2, s[3], s[0]),
	))
}

func BenchmarkExec(b *testing.B) {
	const work = "Exec of true through the API"
	run := compare(b, work, "ms")
	home := lab.NewHome(b)
	box, d := home.NewSandbox(b), newDaemon(b, home)
	container := string(box.Container(b, "sandbox"))
	s := run(
		timed("the API", 20, func() {
			var result struct {
				ExitCode *int `json:"exit_code"`
			}
			d.call(http.MethodPost, "/v1/sandboxes/"+box.ID+"/exec", `{"command": "true"}`, &result)
			if result.ExitCode == nil || *result.ExitCode != 0 {
				b.Fatal("true failed")
			}
		}),
		timed("docker exec", 3, func() { lab.Docker(b, "exec", container, "true") }),
		timed("launcher exec", 3, func() { home.Run(b, "exec", box.ID, "--", "true").OK() }),
	)
	lab.Check(b, tally.Report(tally.AtMost(work, 0.2, s[0], s[1])))
}

func BenchmarkMemory(b *testing.B) {
	run := compare(b, "Memory with many sandboxes", "MiB resident")
	home := lab.NewHome(b)
	d := newDaemon(b, home)
	var about struct{ PID int }
	d.call(http.MethodGet, "/local/daemon", "", &about)
	made := 0
	for _, count := range []int{10, 100} {
		for ; made < count; made++ {
			d.call(http.MethodPost, "/v1/sandboxes", fmt.Sprintf(`{"id": "box%d"}`, made), nil)
		}
		settle()
		inside := func(role string) tally.Contender {
			pid, err := strconv.Atoi(lab.Sandbox{Home: home, ID: "box0"}.Container(b, role).Inspect(b, "{{.State.Pid}}"))
			lab.Check(b, err)
			return measured("an idle "+role, func() float64 { return resident(b, pid) })
		}
		s := run(measured(fmt.Sprintf("the launcher with %d", count), func() float64 { return resident(b, about.PID) }), inside("sidecar"), inside("sandbox"))
		if count == 10 {
			lab.Check(b, tally.Report(tally.Row{Work: "Idle sidecar", Value: s[1].Median(), Target: 20, Unit: " MiB"}))
		}
	}
}
