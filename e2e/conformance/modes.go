package conformance

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"

	"sallyport/e2e/lab"
	"sallyport/e2e/lab/servers"
	"sallyport/internal/link"
)

const curl = "curl -sS --max-time 20"

// tcpWays each print "through" if they reach the name or address in $to.
var tcpWays = fmt.Sprintf(`
	%[1]s -f http://$to/ >/dev/null && echo through http
	%[1]s -fk https://$to/ >/dev/null && echo through tls
	%[1]s -f -x %[2]s:%[3]d http://$to/ >/dev/null && echo through explicit
	(exec 3<>/dev/tcp/$to/%[4]d && timeout 5 head -n 1 <&3 | grep -q 220) && echo through raw
	true`, curl, link.Gateway, link.ExplicitPort, servers.GreeterPort)

const everyWay = "through http\nthrough tls\nthrough explicit\nthrough raw\n"

var udpWay = fmt.Sprintf(`(exec 3<>/dev/udp/$to/%d && echo through udp >&3 && timeout 1 head -n 1 <&3); true`, servers.EchoPort)

// Modes takes one sandbox through the three network modes, with the built launcher.
func Modes(t *testing.T) {
	service := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "from the host") }))
	defer service.Close()
	port := service.Listener.Addr().(*net.TCPAddr).Port
	h := lab.NewHome(t, lab.Set("sandbox.network.host_ports", []int{port}))
	listed, unlisted := lab.NewHost(t, "listed"), lab.NewHost(t, "unlisted")
	s := h.NewSandbox(t, "--mode", "isolated", "--approval", "deny", "--allow", listed.Name, "--allow", listed.Port(servers.GreeterPort))
	try := func(t *testing.T, ways string, to any) lab.Result { return s.Sh(t, "to=%s; %s", to, ways).OK() }
	askHost := func(t *testing.T) lab.Result { return s.Sh(t, "%s http://host.docker.internal:%d/", curl, port) }

	t.Run("isolated", func(t *testing.T) {
		try(t, tcpWays, listed).WantStdout("")
		try(t, tcpWays+"\n"+udpWay, listed.Addr).WantStdout("")
		askHost(t).WantFailure()
		listed.WantSilence(t)
	})
	t.Run("allowlist", func(t *testing.T) {
		h.Run(t, "mode", s.ID, "allowlist").OK()
		try(t, tcpWays, listed).WantStdout(everyWay)
		askHost(t).WantStdout("from the host")
		try(t, tcpWays, unlisted).WantStdout("")
		try(t, tcpWays+"\n"+udpWay, unlisted.Addr).WantStdout("")
		s.Sh(t, "%s -H 'Host: %s' http://%s/", curl, unlisted, listed).WantText("name_mismatch")
		unlisted.WantSilence(t)
	})
	t.Run("open", func(t *testing.T) {
		h.Run(t, "mode", s.ID, "open").OK()
		s.Sh(t, "getent hosts %s", unlisted).WantText(unlisted.Addr.String())
		try(t, tcpWays, unlisted).WantStdout(everyWay)
		try(t, tcpWays, unlisted.Addr).WantStdout(everyWay)
		askHost(t).WantStdout("from the host")
		for _, own := range []string{"127.0.0.1", "[::ffff:127.0.0.1]", "0.0.0.0"} {
			s.Sh(t, "%s -g -x %s:%d -o /dev/null -w '%%{http_code}' http://%s:%d/", curl, link.Gateway, link.ExplicitPort, own, port).WantStdout("403")
		}
	})
	h.Run(t, "rm", s.ID).OK()
	h.WantNothingLeft(t)
}
