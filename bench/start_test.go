package bench

import (
	"encoding/json"
	"net/http"
	"testing"
	"time"

	"sallyport/api"
	"sallyport/bench/tally"
	"sallyport/e2e/lab"
)

// settle lets what a run left for later finish, so that the next does not pay for it.
func settle() { time.Sleep(1500 * time.Millisecond) }

func settled(c tally.Contender) tally.Contender {
	return tally.Contender{Name: c.Name, Run: func() (float64, error) { defer settle(); return c.Run() }}
}

// keepReady is the default, which the lab turns off.
var keepReady = lab.Set("launcher.keep_ready", true)

func dockerRun(b *testing.B, times int) tally.Contender {
	return settled(timed("docker run --rm", times, func() { lab.Docker(b, "run", "--rm", "--network", lab.Network, lab.Image(b), "true") }))
}

func BenchmarkStart(b *testing.B) {
	run := compare(b, "Start and end a sandbox, with the daemon up", "ms")
	home, pooled := lab.NewHome(b, keepReady), lab.NewHome(b, lab.Set("sandbox.warm_pool", 1))
	pool := newDaemon(b, pooled)
	process := home.WriteFile(b, "process.yaml", "sandbox: {runtime: process, network: {mode: isolated}}") // its proxy would be outside the lab
	s := run(
		dockerRun(b, 1),
		settled(timed("launcher run", 1, func() { home.Run(b, "run", "--", "true").OK() })),
		settled(timed("launcher run --name", 1, func() { home.Run(b, "run", "--name", "named", "--", "true").OK() })),
		timed("launcher run --runtime process", 1, func() { home.Run(b, "run", "-c", process, "--", "true").OK() }),
		settled(measured("a create from the warm pool", func() float64 {
			awaitWarm := func() {
				lab.Eventually(b, "a warm sandbox", func() bool { return len(pooled.Containers(b, "status=running")) == 3 })
			}
			awaitWarm()
			settle()
			defer awaitWarm()
			return pool.timeCreate(api.CreateRequest{ID: "taken"})
		})),
		settled(createWithMounts(b)),
	)
	lab.Check(b, tally.Report(
		tally.AtMost("launcher run -- true", 0.8, s[1], s[0]),
		tally.AtMost("The same in the process runtime", 0.25, s[3], s[0]),
		tally.AtMost("A create from the warm pool", 0.2, s[4], s[0]),
		tally.AtMost("A client's create with its own mounts", 0.8, s[5], s[0]),
	))
}

// createWithMounts asks, as DeerFlow does, for an id and mounts that no warm sandbox could have.
func createWithMounts(b *testing.B) tally.Contender {
	const key = "a-made-up-key-for-the-benchmark"
	home := lab.NewHome(b, keepReady)
	root, want := home.Mkdir(b, "thread"), api.CreateRequest{ID: "thread"}
	for _, name := range []string{"workspace", "uploads", "outputs", "skills"} {
		want.Mounts = append(want.Mounts, api.Mount{HostPath: home.Mkdir(b, "thread/"+name), ContainerPath: "/mnt/" + name, ReadOnly: name == "skills"})
	}
	home.WriteConfig(b, "home/config.yaml", lab.Set("launcher.clients_listen", "127.0.0.1:0"),
		lab.Set("launcher.clients", []map[string]any{{"name": "gateway", "key": key, "mount_roots": []string{root}}}))
	d := newDaemon(b, home).asClient(key)
	return measured("a create with mounts", func() float64 { return d.timeCreate(want) })
}

// timeCreate makes a sandbox, and removes it once the clock has stopped.
func (d daemon) timeCreate(want api.CreateRequest) float64 {
	body, err := json.Marshal(want)
	lab.Check(d.b, err)
	defer d.call(http.MethodDelete, "/v1/sandboxes/"+want.ID, "", nil)
	began := time.Now()
	d.call(http.MethodPost, "/v1/sandboxes", string(body), nil)
	return since(began)
}

func BenchmarkBackToBack(b *testing.B) {
	const runs = 8
	run := compare(b, "Runs back to back", "ms each")
	home := lab.NewHome(b, keepReady)
	once := func() { home.Run(b, "run", "--", "true").OK() }
	s := run(dockerRun(b, runs), settled(measured("launcher run", func() float64 {
		once() // it takes the pair that was ready, and leaves the others its clearing up
		each, _ := timed("", runs, once).Run()
		return each
	})))
	lab.Check(b, tally.Report(tally.AtMost("launcher run -- true, back to back", 1.8, s[1], s[0])))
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
