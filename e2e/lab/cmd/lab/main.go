//go:build linux

// Command lab holds the lab open for trying things by hand, and prints what
// reaches its servers. It ends on Ctrl-C, or when its time is up.
package main

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"time"

	"sallyport/e2e/lab"
	"sallyport/e2e/lab/cluster"
)

func main() {
	limit := flag.Duration("for", 30*time.Minute, "close the lab after this long")
	withCluster := flag.Bool("cluster", false, "run a Kubernetes cluster in place of the engine")
	flag.Parse()
	run, usage := lab.Run, engineUsage
	if *withCluster {
		run, usage = cluster.Run, clusterUsage
	}
	status, err := run(func(l *lab.Lab) int { return report(hold(l, *limit, usage)) })
	os.Exit(max(status, report(err)))
}

func report(err error) (status int) {
	if err == nil {
		return 0
	}
	fmt.Fprintln(os.Stderr, "lab:", err)
	return 1
}

const example = "run --allow allowed.test -- curl https://allowed.test/"

func engineUsage(l *lab.Lab, env []string) (string, error) {
	return fmt.Sprintf("  export %s\n  %s %s", strings.Join(env, " "), l.SpareLauncher(), example), nil
}

// clusterUsage leads into the lab, since the API server cannot be reached from outside it.
func clusterUsage(*lab.Lab, []string) (string, error) {
	enter, err := cluster.WriteEntrance()
	return fmt.Sprintf("  %[1]s launcher %[2]s\n  %[1]s kubectl get pods\n  %[1]s   # a shell, with helm too", enter, example), err
}

func hold(l *lab.Lab, limit time.Duration, usage func(*lab.Lab, []string) (string, error)) error {
	env, config, err := l.SpareHome()
	if err != nil {
		return err
	}
	commands, err := usage(l, env)
	if err != nil {
		return err
	}
	fmt.Printf("# config.yaml\n%s\n", config)
	fmt.Printf("The lab is open for %s. In another terminal:\n\n%s\n\n", limit, commands)

	end := time.After(limit)
	for printed := 0; ; {
		select {
		case <-end:
			return nil
		case <-time.After(500 * time.Millisecond):
		}
		events, err := l.Events()
		if err != nil {
			return err
		}
		for ; printed < len(events); printed++ {
			fmt.Println(events[printed])
		}
	}
}
