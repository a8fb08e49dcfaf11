"""Uses a sandbox through the official Python MCP client, of either major version, over stdio and HTTP."""

import asyncio
import os
from contextlib import asynccontextmanager
from importlib.metadata import version

import mcp
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared._httpx_utils import create_mcp_http_client

MAJOR = version("mcp").partition(".")[0]


@asynccontextmanager
async def connect(transport):
    if MAJOR == "1":
        async with transport as (read, write, *_), mcp.ClientSession(read, write) as session:
            await session.initialize()
            yield session
    else:
        async with mcp.Client(transport) as client:  # it tries the sessionless protocol first
            yield client


async def use(client):
    async def call(tool, *, fails=False, **arguments):
        result = (await client.call_tool(tool, arguments)).model_dump(by_alias=True)
        assert bool(result["isError"]) == fails, result
        return result["content"][0]["text"]

    assert {"run_bash", "read_file", "write_file"} <= {tool.name for tool in (await client.list_tools()).tools}
    await call("write_file", path="note", content="héllo\n")
    assert "HéLLO" in await call("run_bash", command="tr a-z A-Z <note", reason=None)
    assert "héllo" in await call("read_file", path="note")
    assert "missing" in await call("read_file", path="missing", fails=True)
    assert "hello from" in await call("run_bash", command="curl -sS https://" + os.environ["ALLOWED"])
    assert "not on the allowlist" in await call("run_bash", command="curl -sS https://" + os.environ["UNLISTED"])


async def main():
    launcher = mcp.StdioServerParameters(command="launcher", args=["mcp"], env=dict(os.environ))
    async with create_mcp_http_client(headers={"Authorization": "Bearer " + os.environ["MCP_KEY"]}) as http:
        for name, transport in (
            ("stdio", stdio_client(launcher)),
            ("http", streamable_http_client(os.environ["MCP_URL"], http_client=http)),
        ):
            async with connect(transport) as client:
                await use(client)
            print("mcp", MAJOR, "over", name)


asyncio.run(main())
