package server_test

import (
	"encoding/json"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/gorilla/websocket"

	"sallyport/api"
	"sallyport/internal/backend"
	"sallyport/internal/config"
	et "sallyport/internal/egress/egresstest"
	"sallyport/internal/localapi"
	"sallyport/internal/sandbox"
	"sallyport/internal/sandbox/sandboxtest"
	"sallyport/internal/server"
	"sallyport/internal/store/snapshot"
)

const (
	listed     = "listed.test:7000"
	unlisted   = "unlisted.test:7000"
	publicHost = "sandboxes.example.test"
	clientKey  = "the-key-of-the-client-ci"
)

// rig is a server with all its listeners on the loopback.
type rig struct {
	*testing.T
	*sandboxtest.World
	server                   *server.Server
	network, socket, clients *httptest.Server
}

func newRig(t *testing.T) *rig {
	t.Parallel()
	r := &rig{T: t, World: sandboxtest.New(t, func(o *backend.Options) {
		o.Ports.ServeRelay = func(l net.Listener, _ *sandbox.Sandbox) io.Closer { return l }
	})}
	token, err := server.LoadToken(r.Home.Token())
	r.ok(err)
	r.server = server.New(server.Options{
		Backend: r.Backend, Snapshots: snapshot.New(r.Home.Snapshots()), Token: token, Daemon: localapi.Daemon{URL: "https://" + publicHost},
		Site:   server.Site{ListenHost: "127.0.0.1", PublicURL: &url.URL{Scheme: "https", Host: publicHost}},
		Config: config.Launcher{Clients: []config.Client{{Name: "ci", Key: clientKey}, {Name: "unset"}}},
		Stop:   func() { t.Error("the daemon was told to stop") },
	})
	r.network, r.socket = httptest.NewServer(r.server.Network()), httptest.NewServer(r.server.Socket())
	r.clients = httptest.NewServer(r.server.ForClients())
	t.Cleanup(r.clients.Close)
	t.Cleanup(r.network.Close)
	t.Cleanup(r.socket.Close)
	return r
}

func (r *rig) ok(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) token() string {
	stored, err := os.ReadFile(r.Home.Token())
	r.ok(err)
	return strings.TrimSpace(string(stored))
}

func (r *rig) bearer() string { return "Authorization: Bearer " + r.token() }

func headerOf(lines []string) http.Header {
	h := http.Header{}
	for _, line := range lines {
		name, value, _ := strings.Cut(line, ": ")
		h.Add(name, value)
	}
	return h
}

type response struct {
	*http.Response
	body string
}

// send makes a request, whose line is its method and path.
func (r *rig) send(to *httptest.Server, line, body string, headers ...string) response {
	r.Helper()
	return r.sendTo(to.Client().Transport, to.URL, line, body, headers...)
}

func (r *rig) sendTo(via http.RoundTripper, base, line, body string, headers ...string) response {
	r.Helper()
	method, path, _ := strings.Cut(line, " ")
	req, err := http.NewRequestWithContext(r.Context(), method, base+path, strings.NewReader(body))
	r.ok(err)
	req.Header = headerOf(headers)
	req.Host = req.Header.Get("Host")
	resp, err := via.RoundTrip(req)
	r.ok(err)
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	r.ok(err)
	return response{resp, string(text)}
}

// call is send to the network listener with the token, and wants a status.
func (r *rig) call(status int, line, body string) response {
	r.Helper()
	resp := r.send(r.network, line, body, r.bearer())
	if resp.StatusCode != status {
		r.Fatalf("%s %.100s: got %d %.300s, want %d", line, body, resp.StatusCode, resp.body, status)
	}
	return resp
}

func (r *rig) decode(resp response, into any) {
	r.Helper()
	r.ok(json.Unmarshal([]byte(resp.body), into))
}

// approver is a websocket, and the events that it has read.
type approver struct {
	*websocket.Conn
	rig  *rig
	seen []map[string]any
}

// dial returns an approver, or else the status of the refusal.
func (r *rig) dial(query string, headers ...string) (*approver, int) {
	r.Helper()
	conn, resp, err := new(websocket.Dialer).Dial("ws"+strings.TrimPrefix(r.network.URL, "http")+"/v1/events"+query, headerOf(headers))
	if resp == nil {
		r.Fatal(err)
	}
	defer resp.Body.Close()
	if err != nil {
		return nil, resp.StatusCode
	}
	r.Cleanup(func() { _ = conn.Close() })
	_ = conn.SetReadDeadline(time.Now().Add(2 * et.Patience))
	return &approver{Conn: conn, rig: r}, resp.StatusCode
}

// attend connects an approver, and reads the present state.
func (r *rig) attend() *approver {
	r.Helper()
	a, status := r.dial("", r.bearer())
	if a == nil {
		r.Fatalf("the websocket is refused with %d", status)
	}
	a.await(api.EventReady)
	return a
}

// await reads up to the next event of a type.
func (a *approver) await(kind api.EventType) map[string]any {
	a.rig.Helper()
	_ = a.SetReadDeadline(time.Now().Add(2 * et.Patience))
	for {
		var event map[string]any
		if err := a.ReadJSON(&event); err != nil {
			a.rig.Fatalf("waiting for %s: %v", kind, err)
		}
		if a.seen = append(a.seen, event); event["type"] == string(kind) {
			return event
		}
	}
}

// say sends a message, and returns the error of its result.
func (a *approver) say(message string) string {
	a.rig.Helper()
	a.rig.ok(a.WriteMessage(websocket.TextMessage, []byte(message)))
	failure, _ := a.await(api.EventResult)["error"].(string)
	return failure
}
