package client_test

import (
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"strings"
	"testing"

	"sallyport/client"
	"sallyport/internal/adminsock"
	"sallyport/internal/agentproto"
	"sallyport/internal/config"
	"sallyport/internal/guest/agenttest"
	"sallyport/internal/home"
	"sallyport/internal/sandbox/sandboxtest"
	"sallyport/internal/server"
	"sallyport/internal/store/snapshot"
)

// unlisted is a destination that exists, and that no rule allows.
const unlisted = "unlisted.test:7000"

// rig is the real server on a fake runtime, with a client on each of its listeners. All
// its sandboxes share one real agent.
type rig struct {
	local, admin, keyed  *client.Client // keyed is the client "ci"
	adminURL, adminToken string
	home                 home.Dir
	// connect makes a sandbox connect to unlisted. Its result waits, and says whether that worked.
	connect func(instance string) (worked func() bool)
}

func newRig(t *testing.T) *rig {
	t.Parallel()
	w := sandboxtest.New(t)
	agent := agenttest.Start(t, agentproto.Defaults{})
	w.Runtime.Serve(func(*sandboxtest.Instance, uint16) http.Handler {
		return &httputil.ReverseProxy{Transport: agent, FlushInterval: -1, Rewrite: func(p *httputil.ProxyRequest) { p.SetURL(must(url.Parse(agent.URL))) }}
	})
	const key = "the-key-of-the-client-ci"
	s := server.New(server.Options{
		Backend: w.Backend, Snapshots: snapshot.New(w.Home.Snapshots()), Token: must(server.LoadToken(w.Home.Token())),
		Config: config.Launcher{Clients: []config.Client{{Name: "ci", Key: key}}},
	})
	socket := &httptest.Server{Listener: must(adminsock.Listen(w.Home)), Config: &http.Server{Handler: s.Socket()}}
	socket.Start()
	network, clients := httptest.NewServer(s.Network()), httptest.NewServer(s.ForClients())
	for _, each := range []*httptest.Server{socket, network, clients} {
		t.Cleanup(each.Close)
	}
	token := strings.TrimSpace(string(must(os.ReadFile(w.Home.Token()))))
	return &rig{
		local:      client.ForHome(string(w.Home)),
		admin:      must(client.New(network.URL, token)),
		keyed:      must(client.New(clients.URL+"/", key)),
		adminURL:   network.URL,
		adminToken: token,
		home:       w.Home,
		connect:    func(instance string) func() bool { return w.Runtime.Instance(instance).Connect(unlisted).Works },
	}
}
