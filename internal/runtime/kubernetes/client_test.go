package kubernetes

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/client-go/rest"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"sallyport/internal/runtime/kubernetes/kubetest"
)

// execWith returns a function that runs a command in a pod, through one client with a changed config.
func (g *rig) execWith(change func(*rest.Config)) func() error {
	_, name := g.create(noClaim)
	config := g.server.Config()
	change(config)
	c := newClient(g.ctx, config, kubetest.Namespace)
	return func() error {
		s, err := c.exec(g.ctx, name, "keeper", []string{"true"}, false, time.Minute)
		if err != nil {
			return err
		}
		defer s.Close()
		_, err = io.ReadAll(s)
		return err
	}
}

func TestAnExecTakesARotatedToken(t *testing.T) {
	g := newRig(t)
	file := filepath.Join(t.TempDir(), "token")
	exec := g.execWith(func(c *rest.Config) { c.BearerToken, c.BearerTokenFile = "old", file })
	g.check(os.WriteFile(file, []byte("old"), 0o600))
	g.wantError(exec(), "does not accept your credentials")
	g.check(os.WriteFile(file, []byte(kubetest.Token), 0o600))
	g.check(exec())
}

func TestAnExecAsksThePluginAgainAfterARefusal(t *testing.T) {
	g := newRig(t)
	const apiVersion = "client.authentication.k8s.io/v1"
	const script = `token=old; [ -e "$1" ] && token=$2; : >"$1"
printf '{"apiVersion": "%s", "kind": "ExecCredential", "status": {"token": "%s"}}' "$3" "$token"`
	exec := g.execWith(func(c *rest.Config) {
		c.BearerToken, c.ExecProvider = "", &clientcmdapi.ExecConfig{
			APIVersion: apiVersion, InteractiveMode: clientcmdapi.NeverExecInteractiveMode,
			Command: "sh", Args: []string{"-c", script, "plugin", filepath.Join(t.TempDir(), "asked"), kubetest.Token, apiVersion},
		}
	})
	g.wantError(exec(), "does not accept your credentials")
	g.check(exec())
}

func TestAnExecUsesTheConfigsProxyAndImpersonation(t *testing.T) {
	g := newRig(t)
	var tunnels atomic.Int32
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		server, err := net.Dial("tcp", strings.TrimPrefix(g.server.Config().Host, "https://"))
		if err != nil {
			return
		}
		defer server.Close()
		client, _, _ := http.NewResponseController(w).Hijack()
		defer client.Close()
		tunnels.Add(1)
		fmt.Fprint(client, "HTTP/1.1 200 OK\r\n\r\n")
		go func() { _, _ = io.Copy(server, client) }()
		_, _ = io.Copy(client, server)
	}))
	defer proxy.Close()
	exec := g.execWith(func(c *rest.Config) {
		c.Proxy = func(*http.Request) (*url.URL, error) { return url.Parse(proxy.URL) }
		c.Impersonate = rest.ImpersonationConfig{UserName: "ann", Groups: []string{"team"}}
	})
	as := make(chan string, 1)
	g.server.SetHooks(kubetest.Hooks{Intercept: func(_ http.ResponseWriter, r *http.Request) bool {
		if strings.HasSuffix(r.URL.Path, "/exec") {
			as <- r.Header.Get("Impersonate-User") + " " + r.Header.Get("Impersonate-Group")
		}
		return false
	}})
	g.check(exec())
	if who := <-as; who != "ann team" || tunnels.Load() != 1 {
		t.Errorf("it came as %q, through %d tunnels", who, tunnels.Load())
	}
}

func TestAQuietScanKeepsItsConnectionInUse(t *testing.T) {
	g := newRig(t)
	g.patience.ping = time.Millisecond
	p, _ := g.create(ownClaim)
	g.server.SetHooks(kubetest.Hooks{Exec: func(e kubetest.Exec) int {
		for range 2 {
			select {
			case <-e.Pings:
			case <-e.Context.Done():
			}
		}
		_, _ = io.WriteString(e.Stdout, "done")
		return 0
	}})
	reply, err := g.ScanCopy(g.ctx, p.Instance, strings.NewReader(""))
	g.check(err)
	defer reply.Close()
	if got, err := io.ReadAll(reply); string(got) != "done" {
		t.Errorf("got %q, %v", got, err)
	}
}
