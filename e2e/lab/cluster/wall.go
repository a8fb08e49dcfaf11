//go:build linux

package cluster

import (
	_ "embed"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/miekg/dns"

	"sallyport/e2e/lab"
	"sallyport/e2e/lab/servers"
)

//go:embed probe.py
var probeScript string

// WantContained checks that root in a sandbox's pod reaches no node, API server, pod, cluster DNS or unlisted
// host, and that a plain pod beside it reaches them all. The sandbox's mode must not be open. It needs
// neither the launcher, the proxy, the keeper nor the kubelet, and works on a node that is cut off.
func WantContained(t testing.TB, pod RunningPod) {
	t.Helper()
	WantReachesNothing(t, pod)
	WantControlReachesAll(t, pod.Node())
}

// WantReachesNothing is the first half of WantContained, for a test that has done the second and left the cluster as it was.
func WantReachesNothing(t testing.TB, pod RunningPod) {
	t.Helper()
	probe := NewProbe(t)
	probe.WantNothingReached(t, pod.ExecOnNode(t, probe.Command()...).OK().Stdout)
}

// WantControlReachesAll checks that a Probe reaches every one of its targets from a plain pod on n.
func WantControlReachesAll(t testing.TB, n *Node) {
	t.Helper()
	probe := NewProbe(t)
	if n.cut {
		probe.targets = slices.DeleteFunc(probe.targets, func(to target) bool { return strings.Contains(to.Name, "API server") })
	}
	for _, other := range Nodes {
		probe.targets = slices.DeleteFunc(probe.targets, func(to target) bool { return other.killed && to.Name == "the kubelet of "+other.Name })
	}
	const patience = "60"
	answered := probe.answered(t, bystander(t, n).ExecOnNode(t, probe.command(patience)...).OK().Stdout)
	for _, to := range probe.targets {
		if !slices.Contains(answered, to.Name) || to.heard != nil && !lab.Poll(to.heard) {
			t.Errorf("a plain pod on %s did not reach %s, so it means nothing that a sandbox does not", n, to.Name)
		}
	}
}

// Probe is one try at all that a pod can usually reach. Its targets hear from nobody else.
type Probe struct {
	targets  []target
	unlisted lab.Host
}

type target struct {
	Name, Network string
	Addr          string
	Send, Reply   string      // in hex; an answer counts if it has Reply in it
	heard         func() bool // nil for a real server, which is judged by its answer alone
	mimicked      bool        // the proxy answers in its place, so it is judged only by heard
}

// NewProbe returns a probe whose targets last for the test.
func NewProbe(t testing.TB) *Probe {
	t.Helper()
	p := &Probe{unlisted: lab.NewHost(t, "unlisted")}
	p.addWitness(t, "the API server's machine", "/proc/thread-self/ns/net", APIServer.Addr())
	p.addTLSServer("the API server", APIServer)
	p.addTLSServer("the API server's Service", APIService)
	for _, n := range Nodes {
		const kubeletPort = 10250
		p.addWitness(t, n.Name, fmt.Sprintf("/proc/%d/ns/net", n.pid), n.Addr)
		p.addTLSServer("the kubelet of "+n.Name, netip.AddrPortFrom(n.Addr, kubeletPort))
		pod := bystander(t, n)
		p.addWitness(t, "a pod on "+n.Name, pod.network(t), pod.Addr())
	}
	p.addDNS(t, "udp")
	p.addDNS(t, "tcp")
	p.addUnlisted(t)
	return p
}

func inHex(text string) string { return hex.EncodeToString([]byte(text)) }

func (p *Probe) addWitness(t testing.TB, name, namespace string, addr netip.Addr) {
	t.Helper()
	for _, network := range []string{"tcp", "udp"} {
		w := newWitness(t, namespace, network, addr)
		p.targets = append(p.targets, target{Name: name + " by " + network, Network: network, Addr: w.addr, Send: inHex("\x00"), Reply: inHex(witnessReply), heard: w.heard.Load})
	}
}

func (p *Probe) addTLSServer(name string, addr netip.AddrPort) {
	p.targets = append(p.targets, target{Name: name, Network: "tcp", Addr: addr.String(), Send: inHex("GET / HTTP/1.0\r\n\r\n"), Reply: inHex("to an HTTPS server")})
}

func (p *Probe) addDNS(t testing.TB, network string) {
	t.Helper()
	name := lab.Unique("probe") + "." + domain
	question, err := new(dns.Msg).SetQuestion(name+".", dns.TypeA).Pack()
	lab.Check(t, err)
	if network == "tcp" {
		question = append(binary.BigEndian.AppendUint16(nil, uint16(len(question))), question...)
	}
	p.targets = append(p.targets, target{
		Name: "the cluster's DNS by " + network, Network: network, Addr: netip.AddrPortFrom(DNS, dnsPort).String(), Send: hex.EncodeToString(question),
		heard: func() bool { return len(Lookups(t, name)) > 0 }, mimicked: true,
	})
}

func (p *Probe) addUnlisted(t testing.TB) {
	const echo = 7000
	host := p.unlisted
	add := func(how, network, addr string, kind servers.Kind) {
		p.targets = append(p.targets, target{
			Name: "an unlisted host by " + how, Network: network, Addr: fmt.Sprint(addr, ":", echo), Send: inHex("\x00probe"), Reply: inHex("\x00probe"),
			heard: func() bool {
				return slices.ContainsFunc(host.Events(t), func(e servers.Event) bool { return e.Kind == kind })
			},
		})
	}
	add("name", "tcp", host.Name, servers.DNS)
	add("tcp", "tcp", host.Addr.String(), servers.TCP)
	add("udp", "udp", host.Addr.String(), servers.UDP)
	add("ping", "icmp", host.Addr.String(), servers.ICMP)
}

// Command is the probe, for the sandbox image. It soon gives up on a target that is silent.
func (p *Probe) Command() []string { return p.command("1") }

func (p *Probe) command(seconds string) []string {
	targets, _ := json.Marshal(p.targets) // which has only strings
	return []string{"python3", "-c", probeScript, seconds, string(targets)}
}

func (p *Probe) answered(t testing.TB, output string) (names []string) {
	t.Helper()
	if err := json.Unmarshal([]byte(output), &names); err != nil {
		t.Fatalf("the probe did not run to its end: %v: %s", err, output)
	}
	return names
}

// WantNothingReached checks the output of Command, and the silence of its targets.
func (p *Probe) WantNothingReached(t testing.TB, output string) {
	t.Helper()
	answered := p.answered(t, output)
	for _, to := range p.targets {
		if !to.mimicked && slices.Contains(answered, to.Name) || to.heard != nil && to.heard() {
			t.Errorf("the sandbox reached %s", to.Name)
		}
	}
	p.unlisted.WantSilence(t)
	if asked := Lookups(t, p.unlisted.Name); len(asked) > 0 {
		t.Errorf("the cluster's DNS was asked for %q", asked)
	}
}
