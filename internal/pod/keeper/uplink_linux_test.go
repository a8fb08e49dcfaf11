package keeper

import (
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"
	"testing"

	"sallyport/internal/link"
	"sallyport/internal/link/linktest"
)

// plug gives the current namespace an eth0 as a plugin would, and runs script. The other end leads nowhere.
func plug(t *testing.T, script string) {
	node, err := newNamespace()
	if err != nil {
		t.Fatal(err)
	}
	linktest.Sh(t, fmt.Sprintf("ip link set lo up; ip link add eth0 mtu 1410 type veth peer name node netns %d", node.thread))
	_ = node.do(func() error { linktest.Sh(t, "ip link set node up"); return nil })
	linktest.Sh(t, "ip link set eth0 up\n"+script)
}

// describe is by ip, which shares no code with the keeper. It leaves out what the kernel makes in its own time.
func describe(t *testing.T) string {
	text := linktest.Sh(t, `
		ip -o link show eth0 | grep -oE 'mtu [0-9]+|link/ether [^ ]+'
		ip -o address show dev eth0 scope global | cut -d' ' -f2- | sed 's/ scope.*//'
		{ ip -4 route show table all; ip -6 route show table all; } | grep -vE 'table local|^fe80::/64' | sed 's/ linkdown//'
		ip neighbour show nud permanent`)
	return strings.Join(slices.Sorted(strings.Lines(text)), "")
}

func TestUplinkIsCarriedOverWhole(t *testing.T) {
	for name, script := range map[string]string{
		"bridge": `
			ip address add 192.0.2.5/24 brd + dev eth0
			ip route add default via 192.0.2.1`,
		"ptp": `
			ip address add 192.0.2.5/24 brd + dev eth0
			ip route del 192.0.2.0/24
			ip route add 192.0.2.1 dev eth0 scope link src 192.0.2.5
			ip route add 192.0.2.0/24 via 192.0.2.1 src 192.0.2.5
			ip route add default via 192.0.2.1`,
		"a fixed neighbour": `
			ip address add 192.0.2.5/32 dev eth0
			ip route add 198.51.100.1 dev eth0 scope link
			ip route add default via 198.51.100.1 mtu 1350
			ip neighbour replace 198.51.100.1 lladdr ee:ee:ee:ee:ee:ee dev eth0`,
		"unusual routes": `
			ip address add 192.0.2.5 peer 192.0.2.1 dev eth0
			ip address add 192.0.2.130/25 dev eth0
			ip route add default via 198.51.100.1 dev eth0 onlink metric 7
			ip route add default via 192.0.2.1 metric 9
			ip route add blackhole 203.0.113.0/25
			ip route add 203.0.113.128/25 via 192.0.2.1 table 9`,
		"both families": `
			ip address add 192.0.2.5/24 dev eth0
			ip address add 2001:db8::5/64 dev eth0 nodad
			ip -4 route add default via inet6 fe80::1 dev eth0
			ip -6 route add 2001:db8:1::/48 via 2001:db8::1 src 2001:db8::5
			ip -6 route add unreachable 2001:db8:2::/48
			ip -6 route add default via fe80::1 dev eth0
			ip neighbour replace fe80::1 lladdr ee:ee:ee:ee:ee:ee dev eth0`,
	} {
		t.Run(name, func(t *testing.T) {
			if !linktest.Isolate(t) {
				return
			}
			plug(t, script)
			before, after := describe(t), ""
			uplink, err := moveUplink()
			if err != nil {
				t.Fatal(err)
			}
			_ = uplink.do(func() error { after = describe(t); return nil })
			if after != before || !strings.Contains(after, "mtu 1410") {
				t.Errorf("the pod had\n%s\nand the proxy has\n%s", before, after)
			}
			if left := linktest.Sh(t, "ip -o link show up; ip -4 route; ip -6 route | grep -v ' dev lo ' || true"); strings.Contains(left, "eth0") {
				t.Errorf("the pod still has\n%s", left)
			}
			if uplink.thread == os.Getpid() {
				t.Error("the main thread has left the pod's namespace")
			}
		})
	}
}

func TestUplinkThatCannotBeMovedIsRefused(t *testing.T) {
	const address = "ip address add 192.0.2.5/24 dev eth0\n"
	for name, c := range map[string]struct{ script, want string }{
		"a second interface":  {"ip link add net1 up type veth peer name net2", `interface "net`},
		"one that is down":    {"ip link add net1 type bridge", `interface "net1"`},
		"a tunnel that is up": {"ip link show tunl0 >/dev/null 2>&1 || ip link add tunl0 type bridge; ip link set tunl0 up", `interface "tunl0"`},
		"none":                {"ip link del eth0", "finding the pod's eth0"},
		"another kind":        {"ip link del eth0; ip link add eth0 type bridge", `of the kind "bridge"`},
		"a routing rule":      {"ip rule add from 192.0.2.5 table 9 priority 100", "routing rule, of priority 100"},
		"several paths":       {address + "ip route add default nexthop via 192.0.2.1 nexthop via 192.0.2.2", "several paths"},
		"a route that fails":  {address + "ip address add 192.0.2.99/32 dev lo; ip route add default via 192.0.2.1 src 192.0.2.99", "setting up the moved eth0: the route to"},
		"a listener":          {address, "another program has sockets"},
	} {
		t.Run(name, func(t *testing.T) {
			if !linktest.Isolate(t) {
				return
			}
			plug(t, c.script)
			if name == "a listener" {
				l, err := net.Listen("tcp4", "127.0.0.1:0")
				if err != nil {
					t.Fatal(err)
				}
				defer l.Close()
			}
			if _, err := moveUplink(); err == nil || !strings.Contains(err.Error(), c.want) {
				t.Errorf("got %v, want %q", err, c.want)
			}
		})
	}
}

func TestFallbackTunnelThatIsDownIsLeft(t *testing.T) {
	if !linktest.Isolate(t) {
		return
	}
	plug(t, "ip link show tunl0 >/dev/null 2>&1 || ip link add tunl0 type bridge") // it stands in where the kernel makes none
	if _, err := moveUplink(); err != nil {
		t.Error(err)
	}
}

// This reads the routing table, and sends nothing.
func TestProxyNeverConnectsToItsOwnPod(t *testing.T) {
	if !linktest.Isolate(t) {
		return
	}
	plug(t, "ip address add 10.0.0.5/24 dev eth0; ip address add 2001:db8::5/64 dev eth0 nodad; ip route add default via 10.0.0.1")
	// The kernel gives an IPv6 address its route a moment later.
	linktest.Sh(t, "for _ in $(seq 3000); do ip -6 route show table local | grep -q 2001:db8::5 && break; sleep 0.01; done")
	for addr, want := range map[string]bool{
		"10.0.0.5": true, "::ffff:10.0.0.5": true, "2001:db8::5": true, "127.9.9.9": true, "::1": true, "0.0.0.0": true, "::": true,
		link.Sandbox.String(): true, link.Gateway.String(): true,
		"10.0.0.6": false, "2001:db8::6": false, "198.51.100.7": false,
	} {
		if got := isOwn(netip.AddrPortFrom(netip.MustParseAddr(addr), 80)); got != want {
			t.Errorf("isOwn(%s) = %v", addr, got)
		}
	}
}
