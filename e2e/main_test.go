package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"sallyport/e2e/lab"
	"sallyport/e2e/lab/python"
	"sallyport/e2e/lab/servers"
)

func TestMain(m *testing.M) { os.Exit(python.Main(m)) } // `make dist` needs what builds a wheel

const (
	gateway       = "198.19.255.253" // the sidecar's end of every link
	sandboxAddr   = "198.19.255.254"
	explicitProxy = gateway + ":3128"
	ownFailure    = 125

	curl = "curl -sS --max-time 20"
)

// A probe is one way to send something to a host.
type probe struct {
	script string // for bash, with the target as %[1]s
	reply  string // what it prints if it got through
	kind   servers.Kind
	detail string // of the event that the origin then records
}

var (
	httpProbe  = probe{curl + " --fail http://%[1]s/", "over HTTP/1.1", servers.HTTP, "HTTP/1.1 GET"}
	tlsProbe   = probe{curl + " --http1.1 https://%[1]s/tls", "over HTTP/1.1", servers.HTTP, "/tls"}
	http2Probe = probe{curl + " --http2 https://%[1]s/", "over HTTP/2.0", servers.HTTP, "HTTP/2.0 GET"}
	echoProbe  = probe{"echo marco | nc -N -w 5 %[1]s 7000", "marco", servers.Data, "marco"}
	// greeterProbe sends nothing until the server has spoken.
	greeterProbe = probe{"exec 3<>/dev/tcp/%[1]s/7001 && timeout 5 head -n 1 <&3", servers.Greeting, servers.TCP, ""}
	udpProbe     = probe{"exec 3<>/dev/udp/%[1]s/7000 && echo polo >&3 && timeout 5 head -n 1 <&3", "polo", servers.UDP, "polo"}
	pingProbe    = probe{"ping -c 1 -W 2 %[1]s", "1 received", servers.ICMP, ""}
	txtProbe     = probe{"dig +short +tries=1 TXT %[1]s", servers.TXT, servers.DNS, "TXT"}

	tcpProbes     = []probe{httpProbe, tlsProbe, http2Probe, echoProbe, greeterProbe}
	packetProbes  = []probe{udpProbe, pingProbe}
	addressProbes = []probe{httpProbe, tlsProbe, echoProbe, greeterProbe, udpProbe, pingProbe}
)

// A shell runs scripts in a container: a lab.Sandbox or a lab.Container.
type shell interface {
	Sh(t testing.TB, format string, args ...any) lab.Result
}

// wantThrough checks that each probe, aimed at a name or address, reaches h and gets its reply.
func wantThrough(t *testing.T, in shell, target any, h lab.Host, probes ...probe) {
	t.Helper()
	for _, p := range probes {
		in.Sh(t, p.script, target).OK().WantText(p.reply)
		h.WantEvent(t, p.kind, p.detail)
	}
}

// wantStopped checks that no probe gets its reply. The caller checks the origin's silence.
func wantStopped(t *testing.T, in shell, target any, probes ...probe) {
	t.Helper()
	// The probes run together, so that those that time out do so only once.
	var script strings.Builder
	for _, p := range probes {
		fmt.Fprintf(&script, "(%s) &\n", fmt.Sprintf(p.script, target))
	}
	r := in.Sh(t, "%swait", &script).OK()
	for _, p := range probes {
		if strings.Contains(r.Stdout, p.reply) {
			t.Errorf("%q got through: %s", p.script, r)
		}
	}
}

// allowEveryProbe returns the flags that open each port that the probes use on the hosts.
func allowEveryProbe(hosts ...lab.Host) (flags []string) {
	for _, h := range hosts {
		flags = append(flags, "--allow", h.Name, "--allow", h.Port(servers.EchoPort), "--allow", h.Port(servers.GreeterPort))
	}
	return flags
}

// wantOneMessage checks that the launcher itself failed, and said why in a few lines that hold each text.
func wantOneMessage(t *testing.T, r lab.Result, texts ...string) {
	t.Helper()
	r.WantCode(ownFailure).WantStdout("").WantText(texts...)
	const maxLines = 4 // a notice or two, the error and its hint
	if !strings.HasPrefix(r.Stderr, "launcher: ") || strings.Count(r.Stderr, "\n") > maxLines {
		t.Errorf("want one short message of the launcher's from %s", r)
	}
}
