package e2e

import (
	"fmt"
	"slices"
	"syscall"
	"testing"

	"github.com/vishvananda/netlink"

	"sallyport/e2e/lab"
	"sallyport/e2e/lab/servers"
)

// Silence proves something only if the lab hears every probe that no sidecar stops.
func TestLabHearsEveryProbe(t *testing.T) {
	t.Parallel()
	h, bystander := lab.NewHost(t, "heard"), lab.NewHost(t, "bystander")
	plain := lab.NewNeighbour(t, lab.Network)

	wantThrough(t, plain, h.Addr, h, append(addressProbes, http2Probe)...)
	plain.Sh(t, "dig +short @%s A sub.%s", servers.Main, h).WantStdout(h.Addr.String() + "\n")
	h.WantEvent(t, servers.DNS, "A sub."+h.Name)
	plain.Sh(t, "dig +short +tcp @%s TXT %s", servers.Main, h).WantText(servers.TXT)
	h.WantEvent(t, servers.DNS, "TXT "+h.Name)
	bystander.WantSilence(t)
}

func TestLabIsClosed(t *testing.T) {
	t.Parallel()
	if lab.Shared(t) {
		if internal := lab.Docker(t, "network", "inspect", "--format", "{{.Internal}}", lab.Network); internal != "true" {
			t.Errorf("the lab's network has Internal = %s", internal)
		}
		return
	}
	if routes := lab.Routes(t); !slices.Equal(routes, []string{servers.Subnet.String()}) {
		t.Errorf("the lab's internet has routes to %q", routes)
	}
	routes, err := netlink.RouteList(nil, syscall.AF_INET)
	lab.Check(t, err)
	var gateways []string
	for _, route := range routes {
		if route.Gw != nil {
			gateways = append(gateways, route.Gw.String())
		}
	}
	if !slices.Equal(gateways, []string{servers.Main.String()}) {
		t.Errorf("the lab's machine has the gateways %q", gateways)
	}
	if resolver := readFile(t, "/etc/resolv.conf"); resolver != "nameserver "+servers.Main.String()+"\n" {
		t.Errorf("the lab's machine asks %q", resolver)
	}
}

func TestLauncherRunsAsAnOrdinaryUserOnTheDefaultUplink(t *testing.T) {
	t.Parallel()
	home := lab.NewHome(t)
	s := home.NewSandbox(t)
	if uid := procDir(fmt.Sprint("/proc/", home.DaemonPID(t))).status(t, "Uid"); uid == 0 {
		t.Error("the daemon is root")
	}
	want := "sallyport-uplink"
	if lab.Shared(t) {
		want = lab.Network
	}
	if got := s.Container(t, "sidecar").Inspect(t, "{{range $name, $_ := .NetworkSettings.Networks}}{{$name}}{{end}}"); got != want {
		t.Errorf("the sidecar is on %q, want %s", got, want)
	}
}

func TestLauncherWorksForRootToo(t *testing.T) {
	t.Parallel()
	allowed, unlisted := lab.NewHost(t, "allowed"), lab.NewHost(t, "unlisted")
	home := lab.NewHome(t, lab.AsRoot(t))
	work := home.Mkdir(t, "work")
	s := home.NewSandbox(t, "--allow", allowed.Name, "-v", work+":/work")

	s.Sh(t, "id -u | tee /work/user").WantStdout("0\n")
	if got := readFile(t, work, "user"); got != "0\n" {
		t.Errorf("the mount has %q", got)
	}
	wantThrough(t, s, allowed, allowed, httpProbe, tlsProbe)
	wantStopped(t, s, unlisted, httpProbe, tlsProbe, txtProbe)
	unlisted.WantSilence(t)
}
