package frameworks

import (
	"encoding/json"
	"net"
	"testing"

	"sallyport/e2e/lab"
	"sallyport/e2e/lab/python"
)

// mcpHome returns a Home whose daemon serves MCP to a key. Its programs find that in MCP_URL and MCP_KEY,
// a host that sandboxes may reach in ALLOWED, and one that they may not in UNLISTED.
func mcpHome(t *testing.T, set string) python.Home {
	t.Helper()
	const key = "a-made-up-key-for-mcp"
	free, err := net.Listen("tcp4", "127.0.0.1:0")
	lab.Check(t, err)
	lab.Check(t, free.Close())
	allowed, unlisted := lab.NewHost(t, "allowed"), lab.NewHost(t, "unlisted")
	t.Cleanup(func() { unlisted.WantSilence(t) })
	home := python.NewHomeWith(t, set,
		lab.Env("MCP_URL=http://"+free.Addr().String()+"/mcp", "MCP_KEY="+key, "ALLOWED="+allowed.Name, "UNLISTED="+unlisted.Name),
		lab.Set("sandbox.network.allow_domains", allowed.Name), lab.Set("launcher.clients_listen", free.Addr().String()),
		lab.Set("launcher.clients", []map[string]string{{"name": "host", "key": key}}))
	home.List(t)
	return home
}

func awaitNoSandbox(t *testing.T, home python.Home) {
	t.Helper()
	lab.Eventually(t, "the sessions' sandboxes to go", func() bool { return len(home.List(t)) == 0 })
}

func TestPythonMCPClient(t *testing.T) {
	t.Parallel()
	for version, set := range map[string]string{"1": "frameworks", "2": "mcp2"} {
		t.Run(version, func(t *testing.T) {
			t.Parallel()
			home := mcpHome(t, set)
			home.Script(t, "e2e/frameworks/testdata/mcp_client.py").OK().WantStdout("mcp " + version + " over stdio\nmcp " + version + " over http\n")
			awaitNoSandbox(t, home)
		})
	}
}

func TestTypeScriptMCPClient(t *testing.T) {
	t.Parallel()
	node := lab.Need(t, "/usr/bin/node")
	for _, version := range []string{"1", "2"} {
		t.Run(version, func(t *testing.T) {
			t.Parallel()
			home := mcpHome(t, "build")
			script := python.Source(t, "e2e/frameworks/testdata/mcp_client.cjs")
			home.RunProgram(t, "env", "NODE_PATH="+mcpClients(t)+"/node_modules", node, script, version).OK().WantStdout("over stdio\nover http\n")
			awaitNoSandbox(t, home)
		})
	}
}

func TestLangChainMCPAdapters(t *testing.T) {
	t.Parallel()
	mcpHome(t, "frameworks").Pytest(t, "e2e/frameworks/testdata/test_langchain_mcp.py")
}

func TestAgentSandboxClient(t *testing.T) {
	t.Parallel()
	home := python.NewHome(t)
	var relay struct{ URL string }
	lab.Check(t, json.Unmarshal([]byte(home.Run(t, "url", "--json", home.NewSandbox(t).ID).OK().Stdout), &relay))
	home.WriteFile(t, "relay", relay.URL)
	home.Pytest(t, "e2e/frameworks/testdata/test_agent_sandbox.py")
}
