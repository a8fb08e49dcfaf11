//go:build linux

// Package fleet measures one real launcher that has thousands of simulated pods.
// Run it with `make bench PARTS=fleet`; SANDBOXES sets their number.
package fleet

import (
	"context"
	"flag"
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"sallyport/api"
	"sallyport/bench/tally"
	"sallyport/client"
	"sallyport/e2e/lab"
	"sallyport/internal/home"
	"sallyport/internal/localclient"
)

const key = "a-made-up-key-for-the-benchmark"

func TestMain(m *testing.M) {
	flag.Parse()
	if flag.Lookup("test.bench").Value.String() != "" {
		lab.SetPatience(5 * time.Minute)
		os.Exit(lab.Main(m))
	}
}

// rig is a launcher with the default limits, whose sandboxes all belong to one client.
type rig struct {
	*testing.B
	cluster *simulation
	home    *lab.Home
	admin   *client.Client
	count   int
}

func id(i int) string { return fmt.Sprint("box", i) }

func BenchmarkFleet(b *testing.B) {
	if !tally.Wanted("A fleet of simulated pods") {
		b.SkipNow()
	}
	r := &rig{B: b, cluster: newSimulation(b), home: lab.NewHome(b, lab.Unset("sandbox.mounts")), count: lab.NumberFromEnv(b, "SANDBOXES", 2000)}
	r.home.WriteConfig(b, "home/config.yaml", lab.Set("sandbox.runtime", "kubernetes"), lab.Set("launcher.kubernetes.kubeconfig", r.cluster.writeKubeconfig(b, r.home)),
		lab.Set("sandbox.image", "localhost/simulated:1"), lab.Set("sandbox.kubernetes.images", []map[string]any{{"name": "localhost/simulated:1", "command": []string{"sleep"}}}),
		lab.Set("launcher.clients_listen", "127.0.0.1:0"), lab.Set("launcher.clients", []map[string]any{{"name": "gateway", "key": key}}))
	r.admin = client.ForHome(r.home.Dir)
	fmt.Printf("\nOne launcher with %d simulated pods\n", r.count)

	pid := r.home.DaemonPID(b)
	streams, endStreams := context.WithCancel(b.Context())
	defer endStreams()
	r.fill(streams)
	r.idle(pid)
	prompt := r.prompts()
	r.page()
	peak := r.memory(pid, "VmHWM")
	fmt.Printf("  memory at its peak: %s MiB\n", tally.Round(peak))
	peak = max(peak, r.restart())
	lab.Check(b, tally.Report(
		tally.Row{Work: fmt.Sprintf("The launcher with %d pods", r.count), Value: peak / 1024, Target: 1, Unit: " GiB"},
		tally.Row{Work: "A prompt's way to the page among them", Value: prompt, Target: 100, Unit: " ms"},
	))
}

func (r *rig) memory(pid int, figure string) (mib float64) {
	kib, err := tally.Memory(pid, figure)
	lab.Check(r, err)
	return kib / 1024
}

// fill makes the sandboxes, and follows the events and records of each until ctx ends. Every second one
// is tied to that stream, as the SDKs' are. The launcher asks the others' agents whether they are idle.
func (r *rig) fill(ctx context.Context) {
	about, err := localclient.New(home.Dir(r.home.Dir)).Describe(ctx)
	lab.Check(r, err)
	gateway, err := client.New(about.ClientURL, key)
	lab.Check(r, err)
	began := time.Now()
	var group errgroup.Group
	group.SetLimit(16)
	for i := range r.count {
		group.Go(func() error {
			tied := i%2 == 0
			if _, err := gateway.CreateSandbox(ctx, api.CreateRequest{ID: id(i), Tied: tied}); err != nil {
				return err
			}
			stream, err := gateway.Sandbox(id(i)).Events(ctx, client.StreamOptions{Tie: tied, Records: true})
			if err != nil {
				return err
			}
			go func() {
				defer stream.Close()
				for err == nil {
					_, err = stream.Next()
				}
			}()
			return nil
		})
	}
	lab.Check(r, group.Wait())
	fmt.Printf("  created, 16 at once, in %s s\n", tally.Round(time.Since(began).Seconds()))
	began = time.Now()
	if listed := len(r.home.List(r)); listed != r.count {
		r.Fatalf("ls shows %d", listed)
	}
	fmt.Printf("  launcher ls: %s ms\n", tally.Round(time.Since(began).Seconds()*1000))
}

// idle lasts for the longest period of the control stream's own messages.
func (r *rig) idle(pid int) {
	const period = 30 * time.Second
	time.Sleep(2 * time.Second)
	requests := len(r.cluster.Requests())
	cores := r.coresDuring(pid, func() { time.Sleep(period) })
	files, err := tally.Descriptors(pid)
	lab.Check(r, err)
	asked := r.cluster.Requests()[requests:]
	fmt.Printf("  idle for %v: %s%% of a core, %s MiB, %v open files, %d requests to the API server\n",
		period, tally.Round(100*cores), tally.Round(r.memory(pid, "VmRSS")), files, len(asked))
	if len(asked) > 0 || r.cluster.lapsed() > 0 {
		r.Errorf("%d leases have lapsed, and the launcher has asked for %q", r.cluster.lapsed(), asked[:min(len(asked), 5)])
	}
}

func (r *rig) coresDuring(pid int, work func()) float64 {
	began := time.Now()
	before, err := tally.CPUTime(pid)
	lab.Check(r, err)
	work()
	after, err := tally.CPUTime(pid)
	lab.Check(r, err)
	return (after - before).Seconds() / time.Since(began).Seconds()
}

// restart kills the launcher, and returns the peak memory of the next.
func (r *rig) restart() (mib float64) {
	r.home.KillDaemon(r)
	began, requests := time.Now(), len(r.cluster.Requests())
	pid := r.home.DaemonPID(r)
	serving := time.Since(began)
	lab.Eventually(r, "a session with every sidecar", func() bool {
		count, _ := r.cluster.sessionsSince(began)
		return count >= r.count
	})
	lab.Eventually(r, "every sandbox to run", func() bool {
		all, err := r.admin.Sandboxes(r.Context(), client.SandboxFilter{})
		return err == nil && len(all) == r.count && !slices.ContainsFunc(all, func(s api.Sandbox) bool { return s.State != api.StateRunning })
	})
	took, mib := time.Since(began), r.memory(pid, "VmHWM")
	sessions, peak := r.cluster.sessionsSince(began)
	fmt.Printf("  after a crash: serving in %s s, and all reconnected in %s s, with %d execs, at most %d a second, %d other requests, and %s MiB\n",
		tally.Round(serving.Seconds()), tally.Round(took.Seconds()), sessions, peak, len(r.cluster.Requests())-requests-sessions, tally.Round(mib))
	if others := r.cluster.otherExecs(); others > 0 {
		r.Errorf("there were %d orders to end or replace a proxy", others)
	}
	return mib
}
