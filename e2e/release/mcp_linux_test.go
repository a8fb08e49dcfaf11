package release

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"

	"sallyport/e2e/lab"
	"sallyport/e2e/release/shape"
)

// The messages are written out, so that they stay those of a host from the time of the release.
const (
	mcpInitialize  = `{"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}}`
	mcpInitialized = `{"jsonrpc": "2.0", "method": "notifications/initialized"}`
	mcpListTools   = `{"jsonrpc": "2.0", "id": 2, "method": "tools/list"}`
)

func TestMCP(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.serve()

	p := u.start("mcp")
	p.Send(mcpInitialize + "\n")
	p.Await("\n")
	p.Send(mcpInitialized + "\n" + mcpListTools + "\n")
	lab.Eventually(t, "the tools", func() bool { return strings.Count(p.Output().Stdout, "\n") > 1 })
	u.addTools("launcher mcp", decodeAll(t, p.Wait().OK().Stdout)[1])

	c := u.client.with("Accept", "application/json, text/event-stream").quiet()
	reply, place := c.open(200, "POST /mcp", mcpInitialize)
	c.read(reply, place)
	c = c.with("Mcp-Session-Id", reply.Header.Get("Mcp-Session-Id"))
	c.text(202, "POST /mcp", mcpInitialized)
	rpc := func(message string) any {
		text := c.text(200, "POST /mcp", message)
		return decode(t, text[max(0, strings.Index(text, "{")):]) // past the head of a server-sent event
	}
	u.addTools("/mcp", rpc(mcpListTools))
	for _, call := range [][2]string{
		{"write_file", `{"path": "a.gif", "content": "GIF89a"}`},
		{"view_image", `{"path": "a.gif"}`},
		{"read_file", `{"path": "a.gif"}`},
		{"read_file", `{"path": "missing"}`},
		{"run_bash", `{"command": "true"}`},
		{"network_policy", `{}`},
	} {
		result := rpc(`{"jsonrpc": "2.0", "id": 3, "method": "tools/call", "params": {"name": "` + call[0] + `", "arguments": ` + call[1] + `}}`)
		u.facts.AddReply("/mcp "+call[0]+" result", field[any](t, result, "result"))
	}
	stream, _ := c.open(200, "GET /mcp", "")
	lab.Check(t, stream.Body.Close())
	c.text(204, "DELETE /mcp", "")
	for _, method := range []string{"POST", "GET", "DELETE"} {
		u.facts.Add(method+" /mcp", shape.Exists)
	}
	pin(t, "mcp.txt", u.facts)
}

// addTools adds the names and arguments in a reply to tools/list.
func (u *user) addTools(server string, reply any) {
	u.t.Helper()
	for _, tool := range field[[]any](u.t, reply, "result", "tools") {
		text, err := json.Marshal(field[any](u.t, tool, "inputSchema"))
		lab.Check(u.t, err)
		var schema openapi3.Schema
		lab.Check(u.t, json.Unmarshal(text, &schema))
		u.facts.AddRequestSchema(server+" "+field[string](u.t, tool, "name"), &schema)
	}
}
