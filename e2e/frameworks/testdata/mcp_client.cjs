// Usage: mcp_client.cjs 1|2
// Uses a sandbox through that major version of the official TypeScript MCP client, over stdio and HTTP.
const assert = require("node:assert/strict");

const modules = {
  1: ["sdk/client/index.js", "sdk/client/stdio.js", "sdk/client/streamableHttp.js"],
  2: ["client", "client/stdio"],
}[process.argv[2]].map((name) => require(`@modelcontextprotocol/${name}`));
const { Client, StdioClientTransport, StreamableHTTPClientTransport } = Object.assign({}, ...modules);
const { env } = process;

async function use(name, transport) {
  const client = new Client({ name: "test", version: "1" });
  await client.connect(transport);
  const call = async (tool, args, fails = false) => {
    const result = await client.callTool({ name: tool, arguments: args });
    assert.equal(Boolean(result.isError), fails, JSON.stringify(result));
    return result.content[0].text;
  };

  assert.ok((await client.listTools()).tools.some((tool) => tool.name === "run_bash"));
  await call("write_file", { path: "note", content: "héllo\n" });
  assert.match(await call("run_bash", { command: "tr a-z A-Z <note", reason: null }), /HéLLO/);
  assert.match(await call("read_file", { path: "note" }), /héllo/);
  assert.match(await call("read_file", { path: "missing" }, true), /missing/);
  assert.match(await call("run_bash", { command: `curl -sS https://${env.ALLOWED}` }), /hello from/);
  assert.match(await call("run_bash", { command: `curl -sS https://${env.UNLISTED}` }), /not on the allowlist/);
  await transport.terminateSession?.(); // close alone leaves an HTTP session open
  await client.close();
  console.log("over", name);
}

(async () => {
  await use("stdio", new StdioClientTransport({ command: "launcher", args: ["mcp"], env }));
  const requestInit = { headers: { Authorization: `Bearer ${env.MCP_KEY}` } };
  await use("http", new StreamableHTTPClientTransport(new URL(env.MCP_URL), { requestInit }));
})();
