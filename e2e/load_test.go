package e2e

import (
	_ "embed"
	"flag"
	"os"
	"strconv"
	"strings"
	"testing"

	"sallyport/e2e/lab"
	"sallyport/e2e/lab/servers"
)

func TestLargeBodiesCrossASmallMTU(t *testing.T) {
	t.Parallel()
	h := lab.NewHost(t, "large")
	s := lab.NewHome(t).NewSandbox(t, "--allow", h.Name)
	s.Container(t, "sidecar").WithNetAdmin(t).Sh(t, `ip link set $(ip -o route get %s | grep -oP 'dev \K\S+') mtu 1280`, h.Addr).OK()
	s.Sh(t, "cat /sys/class/net/eth0/mtu").WantStdout("1500\n")

	// The download feeds the upload, which is chunked and waits for a 100.
	const size = 300_000_000
	want := servers.Digest(servers.Noise(size))
	for scheme, port := range map[string]int{"http": 80, "https": 443} {
		s.Sh(t, "curl -sS --http1.1 %[1]s://%[2]s/noise/%[3]d | curl -sS --http1.1 -T - %[1]s://%[2]s/digest", scheme, h, size).WantStdout(want)
		awaitLogged(t, s, "the download", func(r logRecord) bool { return r.Port == port && r.BytesDown >= size })
		awaitLogged(t, s, "the upload", func(r logRecord) bool { return r.Port == port && r.BytesUp >= size })
	}
	if peak := sidecarProcess(t, s).status(t, "VmHWM"); peak > size/3/1024 {
		t.Errorf("the sidecar held %d KiB at its peak, so it does not stream", peak)
	}
}

// These replies have no length, so only the way they end tells whole from cut.
func TestKilledSidecarNeverLooksLikeACompleteBody(t *testing.T) {
	t.Parallel()
	h := lab.NewHost(t, "cut")
	s := lab.NewHome(t).NewSandbox(t, allowEveryProbe(h)...)
	container, sidecar := s.Container(t, "sandbox"), s.Container(t, "sidecar")

	var readers []*lab.Process
	for _, script := range []string{
		"curl -sSN --http1.0 http://%s/endless",
		"curl -sSN --http1.0 --proxy " + explicitProxy + " http://%s/endless",
		"curl -sSN --http1.0 --proxytunnel --proxy " + explicitProxy + " http://%s/endless",
		"exec 3<>/dev/tcp/%s/7000; echo .... >&3; cat <&3",
	} {
		reader := container.Start(t, script, h) // `launcher exec` would lose its own stream with the sidecar
		reader.Await("....")
		readers = append(readers, reader)
	}
	lab.Docker(t, "kill", string(sidecar))
	for _, reader := range readers {
		reader.Wait().WantFailure().WantText("reset by peer")
	}
}

// holdConnections opens as many as it can of 100, says how many, and keeps them until its input ends.
const holdConnections = `python3 -uc 'import socket, sys
held = []
for _ in range(100):
    try:
        c = socket.create_connection((sys.argv[1], 7000), 20)
        c.sendall(b"\0")
        if c.recv(1): held.append(c)
    except ConnectionError: pass
print("holding", len(held), "of 100")
sys.stdin.read()' %s`

func TestSandboxAtItsLimitsIsRefusedAndHarmsNoOther(t *testing.T) {
	t.Parallel()
	h := lab.NewHost(t, "busy")
	home := lab.NewHome(t, lab.Set("sandbox.network.limits", map[string]int{"connections": 20, "dns_rate": 10}))
	busy, other := home.NewSandbox(t, allowEveryProbe(h)...), home.NewSandbox(t, "--allow", h.Name)

	// A refusal that did not come at once would end the script in a timeout.
	holder := startIn(t, busy, holdConnections, h)
	holder.Await("holding 20 of 100")
	busy.Sh(t, curl+" -i http://%s/", h).WantText(" 429 ", "limits.connections")
	awaitLogged(t, busy, "a refused connection", func(r logRecord) bool { return r.Verdict == "deny" && r.Reason == "limit" })
	busy.Sh(t, "yes %s | head -n 500 | dig +tries=1 +noall +comments -f - | grep -c SERVFAIL", h).WantCode(0)
	lab.Eventually(t, "a record of a refused lookup", func() bool { return len(logged(t, busy, "--kind", "lookup")) > 0 })

	wantThrough(t, other, h, h, httpProbe, tlsProbe)
	if got := newAdmin(t, home).status("/v1/sandboxes/"+busy.ID+"/connections", nil); got != 200 {
		t.Errorf("the API answered %d", got)
	}
	if refused := logged(t, other, "--verdict", "deny"); len(refused) > 0 {
		t.Errorf("the other sandbox was refused: %+v", refused)
	}

	holder.Wait().OK()
	lab.Eventually(t, "room for a connection", func() bool { return busy.Sh(t, httpProbe.script, h).Code == 0 })
}

var churnConnections = flag.Int("churn", 500, "how many connections TestChurnLeavesNoDescriptor makes")

//go:embed testdata/churn.py
var churnScript string

func TestChurnLeavesNoDescriptor(t *testing.T) {
	t.Parallel()
	h, unlisted := lab.NewHost(t, "churn"), lab.NewHost(t, "unlisted")
	s := lab.NewHome(t).NewSandbox(t, allowEveryProbe(h)...)
	proxy := sidecarProcess(t, s)
	churn := s.Home.Start(t, "exec", s.ID, "--", "python3", "-uc", churnScript, strconv.Itoa(*churnConnections), h.Name, unlisted.Name, gateway)
	churn.Await("ready")
	baseline, memory := proxy.descriptors(t), proxy.status(t, "VmRSS")

	churn.Send("start\n")
	churn.Await("stalled")
	stalled := proxy.descriptors(t)
	if stalled <= baseline {
		t.Errorf("with connections stalled there are %d descriptors, and %d without", stalled, baseline)
	}
	churn.Send("let go\n")
	defer func() {
		t.Logf("%sdescriptors: %d before, %d with those stalled, %d after; memory: %d KiB before, %d KiB at its peak",
			churn.Wait().WantCode(0).Stdout, baseline, stalled, proxy.descriptors(t), memory, proxy.status(t, "VmHWM"))
	}()
	lab.Eventually(t, "the descriptors to return to their baseline", func() bool { return proxy.descriptors(t) <= baseline })
	unlisted.WantSilence(t)
}

// procDir is a process's directory under /proc.
type procDir string

func sidecarProcess(t *testing.T, s lab.Sandbox) procDir {
	t.Helper()
	return procDir("/proc/" + s.Container(t, "sidecar").Inspect(t, "{{.State.Pid}}"))
}

func (p procDir) descriptors(t *testing.T) int {
	t.Helper()
	entries, err := os.ReadDir(string(p) + "/fd")
	if os.IsPermission(err) {
		t.Skip("only root can count the sidecar's descriptors")
	}
	lab.Check(t, err)
	return len(entries)
}

// status returns the number that follows key in the process's status.
func (p procDir) status(t *testing.T, key string) int {
	t.Helper()
	status, err := os.ReadFile(string(p) + "/status")
	lab.Check(t, err)
	_, rest, _ := strings.Cut(string(status), key+":")
	n, err := strconv.Atoi(strings.Fields(rest)[0])
	lab.Check(t, err)
	return n
}
