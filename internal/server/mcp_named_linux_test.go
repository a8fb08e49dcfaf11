package server_test

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"sallyport/api"
	et "sallyport/internal/egress/egresstest"
	"sallyport/internal/sandbox/sandboxtest"
	"sallyport/internal/server/mcp"
)

func TestMCPSessionsShareANamedSandbox(t *testing.T) {
	r := newWorkshop(t)
	first := r.connectTo("?sandbox=work", asAlice)
	first.want("write_file", args{"path": "a", "content": "kept"}, `Bytes.*`)
	r.ok(first.Close())
	second := r.connectTo("?sandbox=work", asAlice)
	second.want("read_file", args{"path": "a", "start_line": nil}, `kept`)
	r.connectTo("?sandbox=work", asBob).want("read_file", args{"path": "a"}, `error: .*the id work is taken.*`)
	r.connect(asAlice).want("read_file", args{"path": "a"}, `error: .*file_not_found.*`)
	for _, query := range []string{"?sandbox=", "?sandbox=..", "?sandbox=a/b"} {
		r.ask(400, "POST /mcp"+query, initialize, asAlice)
	}
	r.ask(400, "POST /mcp?sandbox=other", ping, asAlice, "Mcp-Session-Id: "+second.ID())

	r.ok(r.Remove("work"))
	second.want("read_file", args{"path": "a"}, `error: the sandbox has stopped or been removed.*makes an empty one.*`)
	second.want("run_bash", args{"command": "true"}, `\(no output\)`)
	r.ok(second.Close())
	if info := r.Get("work").Info(); info.State != api.StateRunning || info.Foreground || info.Client != "alice" {
		t.Errorf("after its sessions it is %+v", info)
	}
}

// fill opens sessions that listen, as the official clients do, until the key has n more.
func (r *workshop) fill(n int) (ids []string) {
	for i := range n {
		id := r.want(200, fmt.Sprint("session ", i), r.raw("POST", "", initialize, asAlice)).Header.Get("Mcp-Session-Id")
		r.listen(id)
		ids = append(ids, id)
	}
	return ids
}

// listen opens a session's stream.
func (r *workshop) listen(id string) (leave func()) {
	req, err := http.NewRequestWithContext(r.Context(), http.MethodGet, r.clients.URL+"/mcp", nil)
	r.ok(err)
	req.Header = headerOf([]string{asAlice, "Mcp-Session-Id: " + id, "Accept: text/event-stream"})
	resp, err := http.DefaultTransport.RoundTrip(req) //nolint:bodyclose // the test's end closes it
	if r.ok(err); resp.StatusCode != http.StatusOK {
		r.Fatalf("the stream got %d", resp.StatusCode)
	}
	return func() { _ = resp.Body.Close() }
}

func TestMCPSessionsInUseAreBounded(t *testing.T) {
	r := newWorkshop(t)
	r.connect(asAlice)
	r.raw("POST", "", ping, asAlice) // neither this nor the SDK's probing takes a place
	ids := r.fill(mcp.MaxSessions - 1)
	r.want(429, "one more", r.raw("POST", "", initialize, asAlice))
	r.want(200, "another key's", r.raw("POST", "", initialize, asBob))
	r.want(204, "an end", r.raw("DELETE", ids[0], "", asAlice))
	r.want(200, "its place", r.raw("POST", "", initialize, asAlice))
}

func TestIdleMCPSessionsMakeRoomAndKeepTheirSandboxes(t *testing.T) {
	r := newWorkshop(t)
	open := func() string { return r.raw("POST", "", initialize, asAlice).Header.Get("Mcp-Session-Id") }
	call := func(id, command string) {
		params := sdk.CallToolParams{Name: "exec", Arguments: args{"command": command, "yield_ms": 500}}
		r.want(200, command, r.raw("POST", id, `{"jsonrpc": "2.0", "id": 3, "method": "tools/call", "params": `+asJSON(params)+`}`, asAlice))
	}
	busy, silent, left, unused := open(), open(), open(), open()
	leaveBusy, leave := r.listen(busy), r.listen(left)
	call(busy, "touch running; sleep 600")
	et.Eventually(t, "the command runs", func() bool { _, err := os.Stat(r.in(r.Fleet.List()[0].ID(), "running")); return err == nil })
	call(silent, "true")
	call(left, "true")
	leaveBusy()
	leave()
	r.fill(mcp.MaxSessions - 3)

	for range 3 {
		var next string
		et.Eventually(t, "the hosts are seen to have left", func() bool { next = open(); return next != "" })
		r.listen(next)
	}
	r.want(404, "the session that had no sandbox", r.raw("POST", unused, ping, asAlice))
	r.want(429, "one more", r.raw("POST", "", initialize, asAlice))
	for _, id := range []string{busy, silent, left} {
		r.want(200, "a session with a sandbox", r.raw("POST", id, ping, asAlice))
	}
	if kept := len(r.Fleet.List()); kept != 3 {
		t.Errorf("%d of their sandboxes are left", kept)
	}
}

func TestClaimsThatOutlastTheirMCPSessionsAreBounded(t *testing.T) {
	r := newWorkshop(t)
	pulling := make(chan struct{}, mcp.MaxSessions+1)
	r.Runtime.Before(sandboxtest.Create, func(ctx context.Context, _ string) error {
		pulling <- struct{}{}
		<-ctx.Done()
		return ctx.Err()
	})
	for i := range mcp.MaxSessions {
		host := r.connectTo(fmt.Sprint("?sandbox=n", i), asAlice)
		go host.CallTool(t.Context(), &sdk.CallToolParams{Name: "read_file", Arguments: args{"path": "a"}}) //nolint:errcheck // its session ends first
		<-pulling
		r.want(204, "its end", r.raw("DELETE", host.ID(), "", asAlice))
	}
	r.connectTo("?sandbox=more", asAlice).want("read_file", args{"path": "a"}, `error: .*waiting for 64 named sandboxes.*`)
}
