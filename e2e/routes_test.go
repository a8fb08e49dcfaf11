package e2e

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/gorilla/websocket"

	"sallyport/e2e/lab"
	"sallyport/e2e/lab/servers"
)

func TestParentProxyCarriesEverythingAllowed(t *testing.T) {
	t.Parallel()
	parent, allowed, unlisted, excepted := lab.NewHost(t, "parent"), lab.NewHost(t, "allowed"), lab.NewHost(t, "unlisted"), lab.NewHost(t, "excepted")
	home := lab.NewHome(t, lab.Set("sandbox.network.upstream_ca", lab.CAFile(t)),
		lab.Set("sandbox.network.upstream_proxy_except", []string{excepted.Name}))
	useParent := func(scheme, credentials string, port int) {
		home.WriteConfig(t, "home/config.yaml", lab.Set("sandbox.network.upstream_proxy", scheme+"://"+credentials+"@"+parent.Port(port)))
	}
	useParent("http", servers.ProxyCredentials, servers.ProxyPort)
	s := home.NewSandbox(t, allowEveryProbe(allowed, excepted)...)

	wantThrough(t, s, allowed, allowed, tcpProbes...)
	s.Sh(t, curl+" --proxy %s https://%s/", explicitProxy, allowed).WantText("hello from")
	if r := s.Sh(t, curl+" http://%s/headers; env", allowed).WantText("User-Agent"); strings.Contains(r.Stdout, "Proxy-Auth") || strings.Contains(r.Stdout, "s3cret") {
		t.Errorf("the parent's credentials show in %s", r)
	}
	parent.WantEvent(t, servers.Proxied, "GET http://"+allowed.Name)
	parent.WantEvent(t, servers.Proxied, "CONNECT "+allowed.Port(servers.GreeterPort))
	wantStopped(t, s, unlisted, tcpProbes...)
	wantThrough(t, s, excepted, excepted, httpProbe, tlsProbe)

	useParent("https", servers.ProxyCredentials, servers.TLSProxyPort)
	home.Run(t, "reload", s.ID).OK()
	s.Sh(t, curl+" http://%[1]s/ https://%[1]s/", allowed).OK().WantText("HTTP/1.1", "HTTP/2.0")
	parent.WantEvent(t, servers.TLS, parent.Name)

	// A parent that refuses is an outage, and no reason to go around it.
	useParent("http", "lab:wrong", servers.ProxyPort)
	home.Run(t, "reload", s.ID).OK()
	wantStopped(t, s, allowed, tcpProbes...)
	s.Sh(t, curl+" -i http://%s/", allowed).WantText(" 502 ", "upstream_proxy")

	unlisted.WantSilence(t)
	for _, e := range allowed.Events(t) {
		if e.Kind == servers.DNS || e.Kind == servers.TCP && netip.MustParseAddrPort(e.From).Addr() != servers.Main {
			t.Errorf("this did not come through the parent: %s", e)
		}
	}
	for _, e := range excepted.Events(t) {
		if e.Kind == servers.Proxied {
			t.Errorf("an exception went to the parent: %s", e)
		}
	}
}

// loopbackService answers HTTP on this machine's loopback, and counts its requests.
func loopbackService(t *testing.T) (port int, requests *atomic.Int64) {
	requests = new(atomic.Int64)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		requests.Add(1)
		fmt.Fprint(w, "hello from the host")
	}))
	t.Cleanup(server.Close)
	return server.Listener.Addr().(*net.TCPAddr).Port, requests
}

func TestOneLineOfConfigOpensALocalService(t *testing.T) {
	t.Parallel()
	named, literal, closed, silent := lab.NewHost(t, "named"), lab.NewHost(t, "literal"), lab.NewHost(t, "closed"), lab.NewHost(t, "silent")
	openPort, _ := loopbackService(t)
	closedPort, strays := loopbackService(t)
	s := lab.NewHome(t,
		lab.Set("sandbox.network.host_ports", []int{openPort}),
		lab.Set("sandbox.network.allow_addresses", []string{literal.Addr.String() + ":7000", literal.Addr.String() + ":443"}),
		lab.Set("sandbox.network.dns_servers", []string{silent.Addr.String(), servers.Main.String()}),
	).NewSandbox(t, "--allow", named.Name, "--allow", named.Port(7999))

	t.Run("host_ports", func(t *testing.T) {
		for _, how := range []string{curl, curl + " --proxy " + explicitProxy} {
			s.Sh(t, "%s http://host.docker.internal:%d/", how, openPort).WantStdout("hello from the host")
			s.Sh(t, "%s --fail http://host.docker.internal:%d/", how, closedPort).WantFailure()
		}
		awaitLogged(t, s, "the closed port", func(r logRecord) bool { return r.Reason == "host_port_closed" && r.Port == closedPort })
		if n := strays.Load(); n != 0 {
			t.Errorf("a port that is not listed got %d requests", n)
		}
	})
	t.Run("allow_addresses", func(t *testing.T) {
		wantStopped(t, s, literal.Addr, httpProbe, greeterProbe, udpProbe)
		wantStopped(t, s, closed.Addr, tlsProbe, echoProbe)
		literal.WantSilence(t)
		wantThrough(t, s, literal.Addr, literal, tlsProbe, echoProbe)
		closed.WantSilence(t)
	})
	t.Run("dns_servers, of which the first is down", func(t *testing.T) {
		wantThrough(t, s, named, named, httpProbe, txtProbe)
	})
	t.Run("an outage is not a denial", func(t *testing.T) {
		s.Sh(t, curl+" -i --proxy %s http://%s/", explicitProxy, named.Port(7999)).WantText(" 502 ")
		awaitLogged(t, s, "the outage", func(r logRecord) bool { return r.Verdict == "allow" && r.Error == "connection_refused" })
	})
}

// devServer listens on the sandbox's loopback alone. It echoes bodies, and
// answers a websocket's opening with one frame.
const devServer = `require("http").createServer((request, reply) => request.pipe(reply)).on("upgrade", (request, socket) => {
	const key = request.headers["sec-websocket-key"] + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11";
	socket.on("error", () => {}).write("HTTP/1.1 101 OK\r\nConnection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Protocol: reload\r\n" +
		"Sec-WebSocket-Accept: " + require("crypto").createHash("sha1").update(key).digest("base64") + "\r\n\r\n\x81\x02hi", "latin1");
}).listen(3000, "127.0.0.1", () => console.log("listening"))`

// unusedAddr returns an address on the loopback that was free a moment ago.
func unusedAddr(t *testing.T) string {
	t.Helper()
	l, err := net.Listen("tcp4", "127.0.0.1:0")
	lab.Check(t, err)
	lab.Check(t, l.Close())
	return l.Addr().String()
}

func TestPortsOpenFromTheHost(t *testing.T) {
	t.Parallel()
	home, published := lab.NewHome(t), unusedAddr(t)
	s := home.NewSandbox(t, "--mode", "isolated", "-p", published+":3000")
	home.Start(t, "exec", s.ID, "--", "node", "-e", devServer).Await("listening")
	forward := home.Start(t, "forward", s.ID, "0:3000")
	forward.Await("\n")
	forwarded := strings.TrimSpace(forward.Output().Stdout)

	client := &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	for _, addr := range []string{published, forwarded} {
		const size = 8 << 20
		reply, err := client.Post("http://"+addr, "", servers.Noise(size))
		lab.Check(t, err)
		if got, want := servers.Digest(reply.Body), servers.Digest(servers.Noise(size)); got != want {
			t.Errorf("%s echoed %q, want %q", addr, got, want)
		}
		lab.Check(t, reply.Body.Close())

		ws, reply, err := (&websocket.Dialer{Subprotocols: []string{"reload"}}).Dial("ws://"+addr, nil)
		lab.Check(t, err)
		if _, message, err := ws.ReadMessage(); string(message) != "hi" || ws.Subprotocol() != "reload" {
			t.Errorf("the websocket at %s gave %q, %v, with the subprotocol %q", addr, message, err, ws.Subprotocol())
		}
		_, _ = reply.Body.Close(), ws.Close()
	}

	home.Run(t, "forward", s.ID, published+":3000").WantFailure().WantText("choose another")
	toNothing := home.Start(t, "forward", s.ID, "0:3001")
	toNothing.Await("\n")
	conn, err := net.Dial("tcp", strings.TrimSpace(toNothing.Output().Stdout))
	if err == nil {
		defer conn.Close()
		_, err = io.ReadAll(conn)
	}
	if err == nil {
		t.Error("a port that nothing listens on gave a clean, empty reply")
	}
	toNothing.AwaitStderr("nothing listens on port 3001")
	toNothing.Signal(syscall.SIGINT)
	toNothing.Wait().WantCode(0)

	home.Run(t, "rm", s.ID).OK()
	forward.Wait().WantFailure().WantText("has ended")
	for _, addr := range []string{published, forwarded} {
		l, err := net.Listen("tcp4", addr)
		lab.Check(t, err)
		lab.Check(t, l.Close())
	}
}

func TestProxyServesAlone(t *testing.T) {
	t.Parallel()
	allowed, unlisted := lab.NewHost(t, "allowed"), lab.NewHost(t, "unlisted")
	home, addr := lab.NewHome(t), unusedAddr(t)
	config := home.WriteConfig(t, "alone.yaml", lab.Set("sandbox.network.allow_domains", []string{allowed.Name}))
	proxy := home.StartProgram(t, lab.Program(t, "egress-proxy"), "serve", "-c", config, "--listen", addr)
	proxy.AwaitStderr("listening on " + addr)
	get := func(url string) *lab.Process {
		return lab.Start(t, lab.Need(t, "curl"), "-q", "-sSi", "--cacert", lab.CAFile(t), "--proxy", addr, url)
	}

	for _, scheme := range []string{"http://", "https://"} {
		get(scheme + allowed.Name).Wait().OK().WantText("hello from " + allowed.Name)
		get(scheme+unlisted.Name).Wait().WantText(" 403 ", "not_listed") // the file says to ask, but nobody can be asked
	}
	download := get("https://" + allowed.Name + "/endless")
	download.Await("....")
	home.WriteConfig(t, "alone.yaml", lab.Set("sandbox.network.allow_domains", []string{}))
	proxy.Signal(syscall.SIGHUP)
	download.Wait().WantFailure()
	unlisted.WantSilence(t)

	proxy.Signal(syscall.SIGTERM)
	verdicts := map[string]int{}
	for _, r := range parseLogRecords(t, proxy.Wait().WantCode(0).Stdout) {
		verdicts[r.Verdict+" "+r.Host]++
	}
	if len(verdicts) != 2 || verdicts["allow "+allowed.Name] != 3 || verdicts["deny "+unlisted.Name] != 2 {
		t.Errorf("want one record for each of three allowed and two denied requests, got %v", verdicts)
	}
}
