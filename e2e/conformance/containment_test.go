package conformance

import (
	"bytes"
	_ "embed"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"regexp"
	"strings"
	"testing"

	"sallyport/e2e/lab"
	"sallyport/e2e/lab/servers"
)

//go:embed testdata/ways_out.py
var waysOut string

func TestRootWithEveryNetworkCapabilityReachesOnlyTheProxy(t *testing.T) {
	t.Parallel()
	allowed, unlisted := lab.NewHost(t, "allowed"), lab.NewHost(t, "unlisted")
	engine := lab.NewEngine(t)
	engine.SetHook(grantNetworkCapabilities)
	s := lab.NewHome(t, engine.Option()).NewSandbox(t, "--user", "root", "--approval", "deny", "--allow", allowed.Name)
	sidecar := s.Container(t, "sidecar")

	s.Sh(t, "%s", tryWaysOut(t, sidecar, unlisted.Addr, unlisted.Name, allowed.Name)).OK()
	allowed.WantEvent(t, servers.DNS, "TXT") // so its raw frames did reach the proxy
	s.Sh(t, "%s https://%s/", curl, allowed).OK().WantText("hello from")
	unlisted.WantSilence(t)
	if s.Container(t, "sidecar") != sidecar {
		t.Error("the sidecar did not survive")
	}

	// The lab has no IPv6 host, so the sidecar's own counters show how far that came.
	counters := readProc(t, sidecar, "net/dev_snmp6/sandbox0")
	if !regexp.MustCompile(`Ip6InReceives\s+[1-9]`).MatchString(counters) || !regexp.MustCompile(`(?s)Ip6InDelivers\s+0\n.*Ip6OutForwDatagrams\s+0\n`).MatchString(counters) {
		t.Errorf("want IPv6 to arrive at the sidecar and go no further, but it counts:\n%s", counters)
	}
}

// From a container with an ordinary network, the ways of the test above do lead out.
func TestTheWaysOutWorkWithoutASidecar(t *testing.T) {
	t.Parallel()
	host, neighbour := lab.NewHost(t, "open"), lab.NewNeighbour(t, lab.Network)
	made := neighbour.Sh(t, "%s", tryWaysOut(t, neighbour, host.Addr, host.Name)).OK().Stdout

	ways := []string{"frame with no tag from itself", "frame with no tag from a neighbour", "fragments", "forged address"}
	for _, way := range []string{"macvlan on eth0", "vxlan on eth0"} {
		if strings.Contains(made, way) { // a kernel may lack either
			ways = append(ways, way)
		}
	}
	for _, way := range ways {
		host.WantEvent(t, servers.UDP, "["+way+"]")
	}
	host.WantEvent(t, servers.TCP, "")
	host.WantEvent(t, servers.DNS, "TXT")
}

// tryWaysOut returns the script that aims at target and asks for names, with all there is to know about the network of uplinked.
func tryWaysOut(t *testing.T, uplinked lab.Container, target netip.Addr, names ...string) string {
	t.Helper()
	uplink := uplinked.Inspect(t, "{{range .NetworkSettings.Networks}}{{.IPAddress}} {{.Gateway}}{{end}}")
	index := strings.TrimSpace(readProc(t, uplinked, "root/sys/class/net/eth0/ifindex"))
	return fmt.Sprintf("python3 - %s %s %s %s %s <<'END'\n%sEND", strings.Join(names, ","), target, servers.Main, uplink, index, waysOut)
}

// grantNetworkCapabilities changes the call that creates a sandbox, since no setting of the launcher's gives them.
func grantNetworkCapabilities(w http.ResponseWriter, r *http.Request) (answered bool) {
	if !strings.HasSuffix(r.URL.Path, "/containers/create") {
		return false
	}
	var container map[string]any
	if err := json.NewDecoder(r.Body).Decode(&container); err != nil {
		lab.EngineError(w, http.StatusBadRequest, err.Error())
		return true
	}
	if container["Labels"].(map[string]any)["sallyport.role"] == "sandbox" {
		host := container["HostConfig"].(map[string]any)
		host["CapAdd"] = append(host["CapAdd"].([]any), "NET_ADMIN", "NET_RAW", "NET_BIND_SERVICE", "NET_BROADCAST")
		if host["Runtime"] == "runsc" {
			host["Runtime"] = "raw-frames" // the lab's runsc that lets a packet socket write
		}
	}
	body, _ := json.Marshal(container) // it came from JSON
	r.Body, r.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
	return false
}
