// Command lab holds the lab open for trying things by hand, and prints what
// reaches its servers. It ends on Ctrl-C, or when its time is up.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"sallyport/e2e/lab"
)

func main() {
	limit := flag.Duration("for", 30*time.Minute, "close the lab after this long; tests wait while it is open")
	flag.Parse()
	if err := hold(*limit); err != nil {
		fmt.Fprintln(os.Stderr, "lab:", err)
		os.Exit(1)
	}
}

func hold(limit time.Duration) (err error) {
	l, err := lab.Open()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, l.Close()) }()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()

	home, config, err := l.SpareHome()
	if err != nil {
		return err
	}
	fmt.Printf("# %s/config.yaml\n%s\n", home, config)
	fmt.Printf("The lab is open for %s. In another terminal:\n\n", limit)
	fmt.Printf("  export SALLYPORT_HOME=%s\n", home)
	fmt.Printf("  %s run --allow allowed.test -- curl https://allowed.test/\n\n", l.Launcher())

	end := time.After(limit)
	for printed := 0; ; {
		select {
		case <-ctx.Done():
			return nil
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
