package release

import (
	"fmt"
	"syscall"
	"testing"

	"sallyport/e2e/lab"
	"sallyport/e2e/lab/servers"
	"sallyport/e2e/release/shape"
)

const proxyConfig = `sandbox:
  network:
    allow_domains: [allowed.test, "allowed.test:9", no-address.invalid]
    deny_domains: [denied.test]
    allow_private: [%s]
    dns_servers: [%s]
`

// proxyRequests earns as many reasons and errors as curl can. It takes the proxy's address and the lab's.
const proxyRequests = `get() { curl -sk -x "$0" "$@" | head -c 1; }
for scheme in http https; do
	for host in allowed.test allowed.test:9 no-address.invalid denied.test unlisted.test "$1" single host.docker.internal:9; do
		get "$scheme://$host/endless"
	done
done
get --connect-to ::allowed.test: https://other.test/`

func TestProxyAlone(t *testing.T) {
	t.Parallel()
	u, proxy := newUser(t), program(t, "egress-proxy")
	lab.Start(t, proxy, "version").Wait().OK().WantText("egress-proxy ")
	u.facts.Add("egress-proxy version", shape.Exists)

	// The lab's addresses are not public, so without allow_private there is one more reason to refuse.
	for flag, private := range map[string]string{"-c": servers.Subnet.String(), "--config": ""} {
		address := freeAddress()
		file := u.home.WriteFile(t, "proxy.yaml", fmt.Sprintf(proxyConfig, private, servers.Main))
		p := lab.Start(t, proxy, "serve", flag, file, "--listen", address)
		p.AwaitStderr(address)
		u.facts.Add("egress-proxy serve "+flag, takesValue)
		u.facts.Add("egress-proxy serve --listen", takesValue)
		lab.Start(t, lab.Need(t, "sh"), "-c", proxyRequests, address, servers.Main.String()).Wait()
		p.Signal(syscall.SIGTERM)
		u.printed("egress-proxy serve", p.Wait().OK().Stdout)
	}
	pin(t, "proxy.txt", u.facts)
}
