//go:build linux

package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"net"
	"os"
	"os/signal"
	"strconv"
	"syscall"

	"sallyport/internal/config"
	"sallyport/internal/proxyconf"
	"sallyport/internal/sidecar"
	"sallyport/internal/text"
)

func serve(ctx context.Context, args []string) error {
	var file, listen string
	flags := flag.NewFlagSet("serve", flag.ExitOnError)
	flags.Usage = func() { fmt.Fprint(os.Stderr, usage) }
	flags.StringVar(&file, "c", "", "")
	flags.StringVar(&file, "config", "", "")
	flags.StringVar(&listen, "listen", "127.0.0.1:3128", "")
	_ = flags.Parse(args) // exits on an error
	if file == "" || flags.NArg() > 0 {
		return inputError{errors.New("serve takes a config file and no other argument: egress-proxy serve -c FILE [--listen HOST:PORT]")}
	}
	_, port, _ := net.SplitHostPort(listen)
	if _, err := strconv.ParseUint(port, 10, 16); err != nil {
		return inputError{fmt.Errorf("--listen %q is not HOST:PORT; write it like 127.0.0.1:3128", listen)}
	}

	signal.Ignore(syscall.SIGPIPE) // a closed stdout is an error to report
	reload := make(chan os.Signal, 1)
	signal.Notify(reload, syscall.SIGHUP)
	network, err := load(file)
	if err != nil {
		return inputError{err}
	}
	proxy, err := sidecar.Listen(listen, network)
	if err != nil {
		return err
	}
	say("listening on %s in %s mode", proxy.Addr(), network.Mode)
	if !proxy.Addr().Addr().IsLoopback() {
		say("whoever can reach that address can use the proxy")
	}
	go func() {
		for range reload {
			network, err := load(file)
			if err == nil {
				err = proxy.Apply(network)
			}
			if err != nil {
				say("keeping the old policy: %v", err)
			} else {
				say("reloaded %s", file)
			}
		}
	}()
	return proxy.Serve(ctx, os.Stdout)
}

func load(file string) (proxyconf.Settings, error) {
	network, notes, err := config.LoadNetwork(file, false, os.LookupEnv)
	for _, note := range notes {
		say("%s", note)
	}
	if tools := network.ToolPresets(); err == nil && len(tools) > 0 {
		err = fmt.Errorf("%s: the preset %s is read from a sandbox's image, and the proxy alone has none; list the registry under allow_domains", file, tools[0])
	}
	return network.Settings, err
}

func say(format string, args ...any) {
	fmt.Fprintln(os.Stderr, "egress-proxy:", text.Lines(fmt.Sprintf(format, args...)))
}
