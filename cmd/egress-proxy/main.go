//go:build linux

// Egress-proxy is Sallyport's proxy: the sidecar of a sandbox, or a forward proxy by itself.
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"os/signal"
	"syscall"

	"sallyport/internal/control"
	"sallyport/internal/doctor/selftest"
	"sallyport/internal/egress"
	"sallyport/internal/pod"
	"sallyport/internal/pod/keeper"
	"sallyport/internal/runtime/process/helper"
	"sallyport/internal/sidecar"
	"sallyport/internal/text"
	"sallyport/internal/version"
)

const usage = `Usage:
  egress-proxy serve -c FILE [--listen HOST:PORT]
        Run alone, as a forward proxy with the policy under sandbox.network.
        Records go to stdout as JSON lines. SIGHUP reads the file again.
  egress-proxy version

The launcher runs the other commands (sidecar, keeper, keep-link, bridge, pod-*, doctor-*) itself.
`

// inputError is a mistake in the arguments or the config file.
type inputError struct{ error }

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Args[1:])
	stop()
	if err == nil {
		return
	}
	fmt.Fprintln(os.Stderr, "egress-proxy:", text.Lines(err.Error()))
	if _, ok := err.(inputError); ok { //nolint:errorlint // never wrapped
		os.Exit(2)
	}
	os.Exit(1)
}

func run(ctx context.Context, args []string) error {
	if len(args) == 0 {
		return inputError{fmt.Errorf("no command\n%s", usage)}
	}
	switch args[0] {
	case "serve":
		go egress.ManageHeap()
		return serve(ctx, args[1:])
	case "sidecar":
		var w control.Wiring
		flags := flag.NewFlagSet("sidecar", flag.ExitOnError)
		flags.BoolVar(&w.Forward, "forward", false, "route UDP and ICMP")
		flags.IntVar(&w.ConnectionRate, "connection-rate", 0, "new connections a second")
		flags.IntVar(&w.DNSRate, "dns-rate", 0, "DNS questions a second")
		flags.TextVar(&w.SyntheticRange, "synthetic-range", w.SyntheticRange, "the addresses that stand for names, unless the default")
		onHost := flags.Bool(helper.SidecarFlag, false, "serve a sandbox of the process runtime")
		inPod := flags.Bool(pod.ProxyFlag, false, "serve the sandbox of a pod, as its keeper's child")
		_ = flags.Parse(args[1:]) // exits on an error
		// net/http logs what an origin sends unasked, which could repeat a secret.
		log.SetOutput(io.Discard)
		go egress.ManageHeap()
		if *onHost {
			return helper.RunSidecar(ctx, w)
		}
		if *inPod {
			return keeper.RunProxy(ctx, w)
		}
		return sidecar.RunContainer(ctx, w)
	case helper.SupervisorCommand:
		return helper.RunSupervisor()
	case pod.KeeperCommand:
		return keeper.Run(ctx, args[1:])
	case pod.ControlCommand:
		return keeper.Control(ctx, args[1:])
	case "keep-link":
		return sidecar.RunKeeper(ctx, os.Stdout)
	case "bridge":
		return sidecar.Bridge()
	case "doctor-mock":
		return selftest.Mock(ctx, os.Stdout)
	case "doctor-beacon":
		return selftest.Beacon(ctx, args[len(args)-1], os.Stdout)
	case "doctor-wake":
		return selftest.Wake()
	case "doctor-probe":
		return selftest.Probe(ctx, args[len(args)-1], os.Stdout)
	case "version", "--version":
		fmt.Println("egress-proxy", version.Version)
	case "help", "-h", "--help":
		fmt.Print(usage)
	default:
		return inputError{fmt.Errorf("unknown command %q\n%s", args[0], usage)}
	}
	return nil
}
