//go:build linux

// Package pods measures sandboxes on the lab's cluster. Run it with `make bench PARTS=pods`.
package pods

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"

	"sallyport/api"
	"sallyport/api/commands"
	"sallyport/bench/tally"
	"sallyport/client"
	"sallyport/e2e/lab"
	"sallyport/e2e/lab/cluster"
	"sallyport/e2e/lab/servers"
)

func TestMain(m *testing.M) {
	flag.Parse()
	if flag.Lookup("test.bench").Value.String() != "" {
		lab.SetPatience(5 * time.Minute)
		os.Exit(cluster.Main(m))
	}
}

// newHome returns a Home whose daemon runs, and whose image needs no registry.
func newHome(b *testing.B, options ...lab.Option) (*lab.Home, *client.Client) {
	image := lab.Set("sandbox.kubernetes.images", []map[string]any{{"name": lab.Image(b), "command": []string{"bash"}}})
	home := cluster.NewHome(b, append(options, image)...)
	home.DaemonPID(b)
	return home, client.ForHome(home.Dir)
}

func run(b *testing.B, c *client.Client, id, command string) error {
	result, err := c.Sandbox(id).Exec(b.Context(), commands.ExecRequest{Command: command})
	if err == nil && (result.ExitCode == nil || *result.ExitCode != 0) {
		err = fmt.Errorf("in %s, %s gave %+v", id, command, result)
	}
	return err
}

func isReady(p corev1.Pod) bool {
	return p.DeletionTimestamp == nil && slices.ContainsFunc(p.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

// awaitPods waits until a namespace has so many pods, which are ready. It looks often enough to be a clock.
func awaitPods(b *testing.B, namespace string, count int) {
	for end := time.Now().Add(5 * time.Minute); time.Now().Before(end); time.Sleep(20 * time.Millisecond) {
		if all := cluster.PodsIn(b, namespace); len(all) == count && len(slices.DeleteFunc(all, isReady)) == 0 {
			return
		}
	}
	b.Fatalf("the namespace %s does not come to have %d pods", namespace, count)
}

// BenchmarkStart times a sandbox up to the end of its first command, and a plain pod until it is ready.
// Both pass the scheduler.
func BenchmarkStart(b *testing.B) {
	const work = "Start a pod"
	if !tally.Wanted(work) {
		b.SkipNow()
	}
	sandbox := func(name string, warm int) tally.Contender {
		home, c := newHome(b, lab.Set("sandbox.warm_pool", warm))
		return tally.Contender{Name: name, Run: func() (float64, error) {
			awaitPods(b, cluster.Namespace(home), warm)
			time.Sleep(time.Second) // for the launcher to have it in hand
			began := time.Now()
			made, err := c.CreateSandbox(b.Context(), api.CreateRequest{})
			lab.Check(b, err)
			lab.Check(b, run(b, c, made.ID, "true"))
			took := time.Since(began)
			lab.Check(b, c.Sandbox(made.ID).Remove(b.Context()))
			awaitPods(b, cluster.Namespace(home), warm)
			return took.Seconds() * 1000, nil
		}}
	}
	namespace := cluster.NewNamespace(b)
	plain := tally.Contender{Name: "a plain pod", Run: func() (float64, error) {
		time.Sleep(time.Second)
		began := time.Now()
		cluster.Create(b, namespace, "pods", map[string]any{"metadata": map[string]any{"name": "plain"}, "spec": corev1.PodSpec{
			Containers:                    []corev1.Container{{Name: "plain", Image: lab.Image(b), ImagePullPolicy: corev1.PullNever, Command: []string{"sleep", "infinity"}}},
			TerminationGracePeriodSeconds: new(int64(1)), AutomountServiceAccountToken: new(false),
		}})
		awaitPods(b, namespace, 1)
		took := time.Since(began)
		cluster.Kubectl(b, "delete", "pod", "plain", "--namespace", namespace).OK()
		return took.Seconds() * 1000, nil
	}}
	s, err := tally.Compare(work, "ms", plain, sandbox("a cold sandbox", 0), sandbox("one from the warm pool", 1))
	lab.Check(b, err)
	lab.Check(b, tally.Report(tally.AtMost("A cold sandbox in a pod", 2.5, s[1], s[0]), tally.AtMost("A pod from the warm pool", 1, s[2], s[0])))
}

// BenchmarkMany runs only if PODS gives a number.
func BenchmarkMany(b *testing.B) {
	count := lab.NumberFromEnv(b, "PODS", 0)
	if count == 0 || !tally.Wanted("Many pods at once") {
		b.SkipNow()
	}
	allowed, unlisted := lab.NewHost(b, "allowed"), lab.NewHost(b, "unlisted")
	home, c := newHome(b, lab.Set("sandbox.network.mode", "allowlist"), lab.Set("sandbox.network.allow_domains", []string{allowed.Name}))
	each := func(what string, do func(id string) error) {
		var group errgroup.Group
		group.SetLimit(10)
		began := time.Now()
		for i := range count {
			group.Go(func() error { return do(fmt.Sprint("box", i)) })
		}
		lab.Check(b, group.Wait())
		fmt.Printf("  %s: %s s\n", what, tally.Round(time.Since(began).Seconds()))
	}
	reach := func(id string) error {
		return run(b, c, id, fmt.Sprintf("curl -fsS https://%s/%s. && ! curl -fsS https://%s/", allowed, id, unlisted))
	}

	fmt.Printf("\nMany pods at once: %d, ten at a time\n", count)
	each("created", func(id string) error {
		_, err := c.CreateSandbox(b.Context(), api.CreateRequest{ID: id})
		return err
	})
	each("each reached one host, and not the other", reach)
	for _, id := range home.List(b) {
		allowed.WantEvent(b, servers.HTTP, "/"+id+".")
	}
	kib, err := tally.Resident(home.DaemonPID(b))
	lab.Check(b, err)
	fmt.Printf("  the launcher has %s MiB\n", tally.Round(kib/1024))
	home.KillDaemon(b)
	home.DaemonPID(b)
	each("the same again, after a crash of the launcher", reach)
	unlisted.WantSilence(b)
	each("removed", func(id string) error { return c.Sandbox(id).Remove(b.Context()) })
	home.WantNothingLeft(b)
}
