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
)

func main() {
	limit := flag.Duration("for", 30*time.Minute, "close the lab after this long")
	flag.Parse()
	status, err := lab.Run(func(l *lab.Lab) int { return report(hold(l, *limit)) })
	os.Exit(max(status, report(err)))
}

func report(err error) (status int) {
	if err == nil {
		return 0
	}
	fmt.Fprintln(os.Stderr, "lab:", err)
	return 1
}

func hold(l *lab.Lab, limit time.Duration) error {
	env, config, err := l.SpareHome()
	if err != nil {
		return err
	}
	fmt.Printf("# config.yaml\n%s\n", config)
	fmt.Printf("The lab is open for %s. In another terminal:\n\n", limit)
	fmt.Printf("  export %s\n", strings.Join(env, " "))
	fmt.Printf("  %s run --allow allowed.test -- curl https://allowed.test/\n\n", l.SpareLauncher())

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
