//go:build linux

// Proxies measures egress-proxy beside no proxy, Squid and HAProxy, each with its
// policy and its log on. It runs only in a network namespace with nothing but a loopback.
package main

import (
	"errors"
	"fmt"
	"net"
	"os"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"sallyport/bench/tally"
)

const idleTunnels = 5000

func main() {
	var err error
	switch {
	case len(os.Args) != 2:
		err = errors.New("run 'make bench'")
	case os.Args[1] == transparentCommand:
		err = serveTransparent()
	default:
		err = run(os.Args[1])
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func closeNamespace() error {
	if interfaces, err := net.Interfaces(); err != nil || interfaces[0].Flags&net.FlagUp != 0 {
		return errors.New("this is not a new network namespace; run 'make bench'")
	}
	lo, err := netlink.LinkByName("lo")
	if err != nil {
		return err
	}
	return errors.Join(
		netlink.LinkSetUp(lo),
		netlink.AddrAdd(lo, &netlink.Addr{IPNet: netlink.NewIPNet(net.ParseIP(originAddr).To4())}),
		os.WriteFile("/proc/sys/net/ipv4/tcp_tw_reuse", []byte("1"), 0),
		os.WriteFile("/proc/sys/net/ipv4/tcp_max_tw_buckets", []byte("1000"), 0), // or the search for a free port would be what is measured
		unix.Setrlimit(unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: 4 * idleTunnels, Max: 4 * idleTunnels}),
	)
}

func run(egressProxy string) error {
	if err := closeNamespace(); err != nil {
		return err
	}
	if err := serveOrigin(); err != nil {
		return err
	}
	f, err := startField(egressProxy)
	defer f.stop()
	if err != nil {
		return err
	}
	direct := way{name: "no proxy"}

	type job struct {
		work, unit string
		measure    func(way) (float64, error)
		ways       []way
		targets    []float64 // the least ratio of the first way to each of the next
	}
	for _, j := range []job{
		{"Bulk through one tunnel", "GB/s", bulk, []way{f.ours, f.squid, direct, f.haproxy}, []float64{1.8, 0.8}},
		{"New tunnels by CONNECT", "a second", newTunnels, []way{f.ours, f.squid, direct}, []float64{1.4}},
		{"New tunnels by SNI", "a second", newTunnels, []way{f.transparent, f.haproxy}, []float64{0.9}},
		{"Plain HTTP requests", "a second", plainHTTP, []way{f.ours, f.squid, direct}, []float64{1.2}},
		{"New tunnels with 100,000 rules", "a second", newTunnels, []way{f.manyRules, f.ours.named("10 rules")}, []float64{0.9}},
		{"DNS answers", "a second", dnsAnswers, []way{f.transparent, direct.named("a fixed answer")}, nil},
	} {
		if !tally.Wanted(j.work) {
			continue
		}
		var contenders []tally.Contender
		for _, w := range j.ways {
			contenders = append(contenders, tally.Contender{Name: w.name, Run: func() (float64, error) { return j.measure(w) }})
		}
		samples, err := tally.Compare(j.work, j.unit, contenders...)
		if err != nil {
			return err
		}
		var rows []tally.Row
		for i, target := range j.targets {
			rows = append(rows, tally.AtLeast(j.work, target, samples[0], samples[i+1]))
		}
		if err := tally.Report(rows...); err != nil {
			return err
		}
	}
	if !tally.Wanted("Idle tunnel") {
		return nil
	}
	return measureIdle(f, egressProxy)
}

// measureIdle takes a new proxy each time, whose heap has not grown yet.
func measureIdle(f *field, egressProxy string) error {
	var descriptors float64
	samples, err := tally.Compare(fmt.Sprintf("Idle tunnel, with %d open", idleTunnels), "KiB", tally.Contender{Name: "Sallyport", Run: func() (kib float64, err error) {
		fresh, err := f.startOurs(egressProxy, 10)
		if err != nil {
			return 0, err
		}
		defer fresh.stop()
		kib, descriptors, err = idleCost(fresh)
		return kib, err
	}})
	if err != nil {
		return err
	}
	return tally.Report(
		tally.Row{Work: "Idle tunnel", Value: samples[0].Median(), Target: 12, Unit: " KiB"},
		tally.Row{Work: "Idle tunnel", Value: descriptors, Target: 2, Unit: " descriptors"},
	)
}
