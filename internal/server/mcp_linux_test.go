package server_test

import (
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	et "sallyport/internal/egress/egresstest"
	"sallyport/internal/spec"
)

type withHeader string

func (h withHeader) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	name, value, _ := strings.Cut(string(h), ": ")
	r.Header.Set(name, value)
	return http.DefaultTransport.RoundTrip(r)
}

// host is the SDK's client.
type host struct {
	*sdk.ClientSession
	rig *workshop
}

type args = map[string]any

func (r *workshop) connect(key string) host { return r.connectTo("", key) }

func (r *workshop) connectTo(query, key string) host {
	r.Helper()
	transport := &sdk.StreamableClientTransport{Endpoint: r.clients.URL + "/mcp" + query, HTTPClient: &http.Client{Transport: withHeader(key)}}
	session, err := sdk.NewClient(&sdk.Implementation{Name: "test"}, nil).Connect(r.Context(), transport, nil)
	r.ok(err)
	r.Cleanup(func() { _ = session.Close() })
	return host{session, r}
}

// want calls a tool, and matches its text, which starts with "error: " if it failed.
func (h host) want(tool string, in args, pattern string) []string {
	h.rig.Helper()
	result, err := h.CallTool(h.rig.Context(), &sdk.CallToolParams{Name: tool, Arguments: in})
	h.rig.ok(err)
	var got string
	switch c := result.Content[0].(type) {
	case *sdk.TextContent:
		got = c.Text
	case *sdk.ImageContent:
		got = c.MIMEType + " " + string(c.Data)
	}
	if result.IsError {
		got = "error: " + got
	}
	match := regexp.MustCompile("(?s)^" + pattern + "$").FindStringSubmatch(got)
	if match == nil {
		h.rig.Fatalf("%s %v: got %q, want %s", tool, in, got, pattern)
	}
	return match
}

func TestMCPTools(t *testing.T) {
	r := newWorkshop(t, func(s *spec.Spec) {
		s.Config.Tools.OutputChars, s.Config.Tools.ReadChars, s.Config.Tools.ListingChars = 100, 120, 500
	})
	h := r.connect(asAlice)
	tools, err := h.ListTools(t.Context(), nil)
	if r.ok(err); len(tools.Tools) != 14 || len(r.Fleet.List()) > 0 {
		t.Fatalf("%d tools, and before any call the sandboxes %v", len(tools.Tools), r.Fleet.List())
	}
	h.want("run_bash", args{"command": "true"}, `\(no output\)`)
	h.want("run_bash", args{"command": "seq 1000 | tee long; exit 2"}, `1\n2\n.{1,40}characters cut.{1,40}1000\nExit code: 2`)
	h.want("run_bash", args{"comand": "true"}, `error: .*comand.*`)
	h.want("run_python", args{"code": "print(6 * 7)"}, `42\n`)
	h.want("exec", args{"command": "X=kept", "scope": "s"}, `\(no output\)`)
	h.want("exec", args{"command": "echo $X", "scope": "s"}, `kept\n`)

	h.want("write_file", args{"path": "d/a", "content": "\tone\n"}, `Bytes written: 5`)
	h.want("edit_file", args{"path": "d/a", "old_string": "one", "new_string": "two"}, `Replacements: 1`)
	h.want("edit_file", args{"path": "d/a", "old_string": "one", "new_string": ""}, `error: .*\(no_match\)`)
	h.want("apply_patch", args{"patch": "*** Begin Patch\n*** Add File: i\n+GIF89a\n*** End Patch"}, `create_file \S*i`)
	h.want("read_file", args{"path": "d/a"}, `\ttwo\n`)
	if cut := h.want("read_file", args{"path": "long", "start_line": 500}, `500\n501\n.*cut in line 5\d\d; the file has 3893 bytes.*`)[0]; len(cut) > 120 {
		t.Errorf("%d characters were read", len(cut))
	}
	h.want("read_file", args{"path": "/etc/passwd"}, `error: .*\(invalid_path\)`)
	h.want("list_dir", args{}, `\S+/d/\n\S+/d/a\n.*`)
	h.want("glob", args{"pattern": "*", "max_results": 1}, `\S+\n\[\.\.\. more exist.*`)
	h.want("grep", args{"pattern": "tw+o"}, `\S+/d/a:1:\ttwo`)
	h.want("view_image", args{"path": "i"}, `image/gif GIF89a\n`)
	h.want("run_bash", args{"command": `touch $'odd\nname' {100..200}`}, `.*`)
	h.want("glob", args{"pattern": "odd*"}, `\S+odd\\nname`)
	h.want("list_dir", args{}, `.{400,480}more characters cut\]`)

	process := h.want("exec", args{"command": "cat", "yield_ms": 0}, `.*process id (\w+)`)[1]
	id := r.Fleet.List()[0].ID()
	r.instance(id).Reaches(unlisted)
	r.instance(id).Reaches("denied.test:7000")
	h.want("write_stdin", args{"process_id": process}, `.*- unlisted.test:7000: it is not on the allowlist[^\n]*Wait for the user.*`+
		`- denied.test:7000: the deny rule[^\n]*do not wait.*`)
	h.want("stop_process", args{"process_id": process}, `.*Exit code: 143`)
	h.want("network_policy", args{}, `Mode: allowlist.*Waiting for the user: unlisted.test:7000\nAllowed[^\n]*listed.test:7000\nDenied: denied.test`)

	r.ok(r.Remove(id))
	h.want("read_file", args{"path": "d/a"}, `error: the sandbox has stopped or been removed.*`)
	h.want("read_file", args{"path": "d/a"}, `error: .*\(file_not_found\)`)
}

// raw sends one message as a host that is not the SDK's.
func (r *workshop) raw(method, session, message, key string) response {
	r.Helper()
	return r.send(r.clients, method+" /mcp", message, key, "Mcp-Session-Id: "+session,
		"Content-Type: application/json", "Accept: application/json, text/event-stream")
}

const (
	initialize = `{"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}}}`
	ping       = `{"jsonrpc": "2.0", "id": 2, "method": "ping"}`
)

func TestMCPSessionsAreTheirKeys(t *testing.T) {
	r := newWorkshop(t)
	first, second := r.connect(asAlice), r.connect(asAlice)
	first.want("write_file", args{"path": "a", "content": "a"}, `Bytes.*`)
	second.want("read_file", args{"path": "a"}, `error: .*file_not_found.*`)
	for _, method := range []string{"POST", "GET", "DELETE"} {
		r.want(404, method, r.raw(method, first.ID(), ping, asBob))
		r.want(401, method, r.raw(method, first.ID(), ping, r.bearer()))
	}
	r.call(403, "POST /mcp", initialize)
	first.want("read_file", args{"path": "a"}, `a`)

	// A session's end does not wait for its command.
	running := r.in(r.Fleet.List()[0].ID(), "running")
	go first.CallTool(t.Context(), &sdk.CallToolParams{Name: "run_bash", Arguments: args{"command": "touch running; sleep 600"}}) //nolint:errcheck // it is cut short
	et.Eventually(t, "the command runs", func() bool { _, err := os.Stat(running); return err == nil })
	r.want(204, "the end", r.raw("DELETE", first.ID(), "", asAlice))
	r.ok(second.Close())
	if left := r.Fleet.List(); len(left) > 0 {
		t.Errorf("left: %+v", left)
	}
}

func TestIdleMCPSessionEndsWithItsSandbox(t *testing.T) {
	r := newWorkshop(t)
	r.server.Config.Capacity.IdleTimeout = 2 * time.Second
	h := r.connect(asAlice)
	unused, marker := r.connect(asAlice), filepath.Join(t.TempDir(), "outlasted")
	h.want("exec", args{"command": "sleep 4; touch " + marker, "yield_ms": 1}, `(?s).*`)
	et.Eventually(t, "the sandbox is removed", func() bool { return len(r.Fleet.List()) == 0 })
	if _, err := os.Stat(marker); err != nil {
		t.Errorf("the sandbox went while its command ran: %v", err)
	}
	et.Eventually(t, "the session, which goes after its sandbox, has ended", func() bool { return r.raw("POST", h.ID(), ping, asAlice).StatusCode == 404 })
	r.want(404, "the session that called no tool", r.raw("POST", unused.ID(), ping, asAlice))
}
