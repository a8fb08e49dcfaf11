//go:build linux

package main

import (
	"bufio"
	"encoding/json"
	"errors"
	"net"
	"net/netip"
	"os"
	"runtime/pprof"
	"time"

	"sallyport/internal/allowlist"
	"sallyport/internal/config"
	"sallyport/internal/egress"
	"sallyport/internal/egress/dial"
	"sallyport/internal/proxyconf"
	"sallyport/internal/record"
)

const (
	transparentCommand = "transparent"
	transparentAddr    = "127.0.0.1:5443"
	transparentDNS     = "127.0.0.1:5353"
)

// serveTransparent is a sidecar's proxy without its firewall: every connection counts
// as redirected from the origin's synthetic address, as HAProxy's go to a fixed one.
// With BENCH_PROFILE set, it writes a CPU profile of its first ten seconds there.
func serveTransparent() error {
	records := make(chan record.Record, 1<<16)
	go writeRecords(records)
	p := egress.New(egress.Options{
		Record: func(r record.Record) { records <- r }, Bound: func(allowlist.Binding) {},
		Dial: dial.TCP, Own: func(netip.AddrPort) bool { return false },
	})
	rule, err := allowlist.ParseRule(originName)
	n := config.Default().Sandbox.Network.Settings
	n.Allow, n.AllowPrivate = []allowlist.Rule{rule}, []netip.Prefix{netip.MustParsePrefix(originAddr + "/32")}
	n.DNSServers = []netip.AddrPort{netip.MustParseAddrPort(resolver)}
	n.Limits = proxyconf.Limits{ConnectionRate: 1_000_000, DNSRate: 1_000_000}.ForSidecar()
	synthetic, _ := p.Names.Assign(rule.Host, true)

	go egress.ManageHeap()
	udp, udpErr := net.ListenPacket("udp", transparentDNS)
	tcp, tcpErr := net.Listen("tcp", transparentDNS)
	l, listenErr := egress.Listen(transparentAddr)
	if err := errors.Join(err, p.Apply(n, nil, egress.Inspection{}), udpErr, tcpErr, listenErr); err != nil {
		return err
	}
	if profile, err := os.Create(os.Getenv("BENCH_PROFILE")); err == nil && pprof.StartCPUProfile(profile) == nil {
		time.AfterFunc(10*time.Second, pprof.StopCPUProfile)
	}
	go p.ServeDNS(udp, tcp) //nolint:errcheck // its clients would fail
	return p.ServeTransparent(l, func(*net.TCPConn) (netip.AddrPort, error) { return netip.AddrPortFrom(synthetic, 443), nil })
}

// writeRecords works in batches, as a sidecar does.
func writeRecords(records chan record.Record) {
	out := bufio.NewWriter(os.Stdout)
	for encoder := json.NewEncoder(out); out.Flush() == nil; time.Sleep(20 * time.Millisecond) {
		for range len(records) {
			_ = encoder.Encode(<-records)
		}
	}
}
