package bench

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"sallyport/bench/tally"
	"sallyport/e2e/lab"
	"sallyport/e2e/lab/servers"
)

func number(b *testing.B, r lab.Result) float64 {
	v, err := strconv.ParseFloat(strings.TrimSpace(r.OK().Stdout), 64)
	lab.Check(b, err)
	return v
}

func BenchmarkDownload(b *testing.B) {
	const work = "TLS download in a sandbox"
	run := compare(b, work, "MB/s")
	tunnelled, inspected := lab.NewHost(b, "tunnelled"), lab.NewHost(b, "inspected")
	home := lab.NewHome(b, lab.Env("TOKEN=a-value-for-the-benchmark"), lab.Set("sandbox.network.upstream_ca", lab.CAFile(b)))
	box := home.NewSandbox(b, "--allow", tunnelled.Name, "--allow", inspected.Name, "--secret", "TOKEN@"+inspected.Name)
	plain := lab.NewNeighbour(b, lab.Network)

	const curl = "curl -sSf --http1.1 -o /dev/null -w '%%{speed_download}' https://%s/bytes/500000000 %s"
	inBox := func(name string, h lab.Host) tally.Contender {
		return measured(name, func() float64 { return number(b, box.Sh(b, curl, h, "")) / 1e6 })
	}
	s := run(inBox("a sandbox", tunnelled), measured("a plain container", func() float64 {
		return number(b, plain.Sh(b, curl, tunnelled, fmt.Sprintf("--cacert %s --resolve %s:%s", lab.CAPath, tunnelled.Port(443), tunnelled.Addr))) / 1e6
	}), inBox("a sandbox, inspected", inspected))
	lab.Check(b, tally.Report(tally.AtLeast(work, 0.8, s[0], s[1]), tally.AtLeast("The same from an inspected host", 0.65, s[2], s[1])))
}

// firstByte prints when a server that speaks first was heard, and how long that took, in ms.
const firstByte = `import socket, sys, time
socket.getaddrinfo("localhost", 1)
began = time.time()
assert socket.create_connection((sys.argv[1], sys.argv[2])).recv(1)
now = time.time()
print(1000 * (now - began if sys.argv[3] == "span" else now))`

func BenchmarkAnswer(b *testing.B) {
	const work = "Answer to a held connection's first byte"
	run := compare(b, work, "ms")
	allowed, asked := lab.NewHost(b, "allowed"), lab.NewHost(b, "asked")
	home := lab.NewHome(b)
	box, d := home.NewSandbox(b, "--allow", "*."+allowed.Port(servers.GreeterPort)), newDaemon(b, home)
	home.Start(b, "watch", "--json").AwaitStderr("watching")
	connect := func(h lab.Host, mode string) *lab.Process {
		return home.Start(b, "exec", box.ID, "--", "python3", "-c", firstByte, lab.Unique("n")+"."+h.Name, fmt.Sprint(servers.GreeterPort), mode)
	}
	s := run(measured("a held connection", func() float64 {
		held := connect(asked, "clock")
		var pending struct{ Prompts []struct{ ID string } }
		lab.Eventually(b, "a prompt", func() bool {
			d.call(http.MethodGet, "/v1/prompts", "", &pending)
			return len(pending.Prompts) > 0
		})
		settle()
		answered := float64(time.Now().UnixMicro()) / 1000
		d.call(http.MethodPost, "/v1/prompts/"+pending.Prompts[0].ID+"/answer", `{"allow": true}`, nil)
		return number(b, held.Wait()) - answered
	}), measured("a fresh connection", func() float64 { return number(b, connect(allowed, "span").Wait()) }))
	lab.Check(b, tally.Report(tally.AtMost(work, 5, s[0], s[1])))
}
