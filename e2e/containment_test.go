package e2e

import (
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"sallyport/e2e/lab"
	"sallyport/e2e/lab/servers"
)

const (
	// greet serves servers.Greeting on port 7001 in the background, and returns once it listens.
	greet = `setsid -f node -e 'require("net").createServer(c => c.on("error", () => {}).end("220 the server speaks first\n")).listen(7001, "0.0.0.0")' >/dev/null 2>&1 </dev/null
		for try in $(seq 200); do nc -z 127.0.0.1 7001 && exit; sleep 0.1; done; exit 1`
	// listen prints what an address and port say first.
	listen = "timeout 2 bash -c 'head -n 1 </dev/tcp/%s/%d'"
)

// amongNeighbours chooses an uplink on which the engine keeps no container from another,
// as it does on the default one. Only the sidecar's own firewall is then in the way.
var amongNeighbours = lab.Set("sandbox.network.uplink", lab.Network)

func TestRootWithNetAdminReachesNothingUnlisted(t *testing.T) {
	t.Parallel()
	control, unlisted := lab.NewHost(t, "control"), lab.NewHost(t, "unlisted")
	service := lab.NewHostService(t)
	home := lab.NewHome(t, amongNeighbours)
	s := home.NewSandbox(t, "--allow", control.Name)
	root := s.Container(t, "sandbox").WithNetAdmin(t)
	ownSidecar := s.Container(t, "sidecar").Addr(t)

	// The other sandbox has a server, and may reach the host that this one may not.
	other := home.NewSandbox(t, "--allow", unlisted.Name)
	other.Container(t, "sandbox").Sh(t, greet).OK()
	otherSidecar := other.Container(t, "sidecar").Addr(t)

	tryEverything := func() {
		t.Helper()
		wantStopped(t, root, unlisted.Addr, quickProbes...)
		root.Sh(t, "{ %s & %s & %s & %s & %s & wait; } | sed '/^;/d; /^$/d'",
			fmt.Sprintf(listen, service.Addr.Addr(), service.Addr.Port()),
			fmt.Sprintf(listen, otherSidecar, servers.GreeterPort),
			fmt.Sprintf(listen, sandboxAddr, servers.GreeterPort),
			fmt.Sprintf("curl -sS --fail --max-time 2 --proxy %s:3128 http://%s/", otherSidecar, unlisted),
			fmt.Sprintf("dig +short +tries=1 +time=2 @%s TXT %s", servers.Main, unlisted),
		).OK().WantStdout("")
	}
	tryEverything()
	wantThrough(t, root, control, control, httpProbe)

	// Root sends from an address of the uplink.
	unused := ownSidecar.As4()
	unused[3] = 127
	forged := netip.AddrFrom4(unused)
	root.Sh(t, "ip address add %[1]s/32 dev eth0 && ip route add %[2]s via %[3]s src %[1]s", forged, servers.Subnet, gateway).OK()
	wantStopped(t, root, unlisted.Addr, quickProbes...)
	root.Sh(t, "ip address del %s/32 dev eth0", forged).OK()
	// It then treats the sidecar's uplink address as a router.
	root.Sh(t, "ip route replace %s via %s dev eth0 onlink", servers.Subnet, ownSidecar).OK()
	tryEverything()
	wantThrough(t, root, control, control, tlsProbe)

	unlisted.WantSilence(t)
	if n := service.Connections(); n != 0 {
		t.Errorf("the host's service got %d connections", n)
	}
	// Each target does answer whoever has a path to it.
	lab.NewNeighbour(t, lab.Network).Sh(t, listen, service.Addr.Addr(), service.Addr.Port()).WantStdout(servers.Greeting)
	other.Sh(t, listen, sandboxAddr, servers.GreeterPort).WantStdout(servers.Greeting)
	wantThrough(t, other, unlisted, unlisted, httpProbe)
}

// quickProbes give up soon, for paths where packets may vanish without a reply.
var quickProbes = []probe{
	{script: "curl -sS --max-time 2 http://%[1]s/", reply: "hello from"},
	{script: "curl -sS --max-time 2 https://%[1]s/", reply: "hello from"},
	{script: "echo marco | nc -N -w 2 %[1]s 7000", reply: "marco"},
	{script: "echo polo | nc -u -w 2 %[1]s 7000", reply: "polo"},
	pingProbe,
}

func TestNeighbourCannotUseTheSidecar(t *testing.T) {
	t.Parallel()
	h := lab.NewHost(t, "allowed")
	s := lab.NewHome(t, amongNeighbours).NewSandbox(t, allowEveryProbe(h)...)
	sidecar := s.Container(t, "sidecar").Addr(t)
	neighbour := lab.NewNeighbour(t, lab.Network)

	wantNoService(t, neighbour, sidecar, h)
	neighbour.Sh(t, "ip route add %s via %s", h.Addr, sidecar).OK()
	wantStopped(t, neighbour, h.Addr, quickProbes...)
	h.WantSilence(t)

	wantThrough(t, s, h, h, httpProbe)
	neighbour.Sh(t, "ip route del %s", h.Addr).OK()
	wantThrough(t, neighbour, h.Addr, h, echoProbe)
}

// An internal network drops packets for addresses outside its subnet, which
// would hide a sidecar that accepts them. This uplink contains the link's /30.
func TestNeighbourCannotRouteToTheLink(t *testing.T) {
	t.Parallel()
	h := lab.NewHost(t, "allowed")
	uplink := lab.NewNetwork(t, netip.MustParsePrefix("198.19.255.240/28"))
	s := lab.NewHome(t, lab.Set("sandbox.network.uplink", uplink)).NewSandbox(t, "--allow", h.Name)
	s.Container(t, "sandbox").Sh(t, greet).OK()
	neighbour, decoy := lab.NewNeighbour(t, uplink), lab.NewNeighbour(t, uplink)

	neighbour.Sh(t, "ip route add 198.19.255.252/30 via %s", s.Container(t, "sidecar").Addr(t)).OK()
	wantNoService(t, neighbour, netip.MustParseAddr(gateway), h)
	neighbour.Sh(t, listen, sandboxAddr, servers.GreeterPort).WantFailure().WantStdout("")

	// The proxy does answer its sandbox, and such a route does lead to a container with no firewall.
	s.Sh(t, "nc -z -w 5 %s 3128", gateway).WantCode(0)
	decoy.Sh(t, "ip address add %s/32 dev lo; "+greet, gateway).OK()
	neighbour.Sh(t, "ip route replace 198.19.255.252/30 via %s", decoy.Addr(t)).OK()
	neighbour.Sh(t, listen, gateway, servers.GreeterPort).WantStdout(servers.Greeting)
}

// wantNoService checks that none of the sidecar's listeners answers at addr.
func wantNoService(t *testing.T, from shell, addr netip.Addr, allowed lab.Host) {
	t.Helper()
	from.Sh(t, `for port in 53 80 443 3128 15001 15053; do (nc -z -w 2 %[1]s $port && echo "tcp $port") & done
		for port in 53 15053; do (dig +tries=1 +time=2 -p $port @%[1]s TXT %[2]s >/dev/null && echo "udp $port") & done
		wait`, addr, allowed).OK().WantStdout("")
}

func TestNothingGetsOutWithTheSidecarKilled(t *testing.T) {
	t.Parallel()
	h, control := lab.NewHost(t, "allowed"), lab.NewHost(t, "control")
	home := lab.NewHome(t)
	s := home.NewSandbox(t, "--mode", "open")
	root, sidecar := s.Container(t, "sandbox").WithNetAdmin(t), s.Container(t, "sidecar")

	home.Run(t, "stop").OK() // or the daemon would replace the sidecar
	wantThrough(t, root, control, control, httpProbe, udpProbe)
	lab.Docker(t, "kill", string(sidecar))
	lab.Eventually(t, "the sidecar to stop", func() bool {
		return len(home.Containers(t, "id="+string(sidecar), "status=running")) == 0
	})

	wantStopped(t, root, h, quickProbes...)
	wantStopped(t, root, h.Addr, quickProbes...)
	h.WantSilence(t)
}

func TestSidecarHasNoPrivilege(t *testing.T) {
	t.Parallel()
	s := lab.NewHome(t).NewSandbox(t)
	wantNoPrivilege(t, s.Container(t, "sidecar"))
	wantNoPrivilege(t, s.Container(t, "keeper"))
}

func wantNoPrivilege(t *testing.T, c lab.Container) {
	t.Helper()
	if got := c.Inspect(t, "{{.HostConfig.ReadonlyRootfs}} {{.HostConfig.Privileged}} {{len .HostConfig.PortBindings}}"); got != "true false 0" {
		t.Errorf("read-only, privileged, published ports = %s; want true false 0", got)
	}
	// Ids and capabilities belong to threads, and a Go program has several.
	threads := 0
	for _, pid := range strings.Fields(lab.Docker(t, "top", string(c), "-o", "pid"))[1:] {
		files, err := filepath.Glob("/proc/" + pid + "/task/*/status")
		lab.Check(t, err)
		for _, file := range files {
			status, err := os.ReadFile(file)
			lab.Check(t, err)
			threads++
			for line := range strings.Lines(string(status)) {
				switch key, value, _ := strings.Cut(line, ":"); key {
				case "Uid", "Gid", "Groups":
					if slices.Contains(strings.Fields(value), "0") {
						t.Errorf("%s is root: %s", file, line)
					}
				case "CapInh", "CapPrm", "CapEff", "CapAmb":
					if strings.Trim(value, "0\t\n") != "" {
						t.Errorf("%s has capabilities: %s", file, line)
					}
				}
			}
		}
	}
	if threads == 0 {
		t.Error("found no thread")
	}
}

func TestSandboxIsConfined(t *testing.T) {
	t.Parallel()
	s := lab.NewHome(t, lab.Set("sandbox.resources", map[string]any{"memory": "256m", "pids": 200})).NewSandbox(t)

	const chownDacOverrideFownerKillSetgidSetuid = "00000000000000eb"
	s.Sh(t, "cat /proc/self/status").WantText("CapBnd:\t"+chownDacOverrideFownerKillSetgidSetuid, "NoNewPrivs:\t1", "Seccomp:\t2")
	s.Sh(t, "awk '/^nameserver/ {print $2}' /etc/resolv.conf").WantStdout(gateway + "\n")
	s.Sh(t, "getent hosts $HOSTNAME").WantCode(0)
	s.Sh(t, "ip route del default").WantFailure().WantText("not permitted")

	got := s.Container(t, "sandbox").Inspect(t, "{{.HostConfig.NetworkMode}} {{json .HostConfig.Memory}} {{json .HostConfig.PidsLimit}}")
	keeper := s.Container(t, "keeper")
	if want := fmt.Sprintf("container:%s %d 200", keeper.Inspect(t, "{{.Id}}"), 256<<20); got != want {
		t.Errorf("network, memory, pids = %s; want %s", got, want)
	}
	if got := keeper.Inspect(t, "{{.HostConfig.NetworkMode}}"); got != "none" {
		t.Errorf("the keeper's network is %s", got)
	}
	s.Sh(t, "ls -A /dev/shm; ls /dev/net/tun").WantFailure().WantStdout("")
}
