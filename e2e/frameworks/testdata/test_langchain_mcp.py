"""langchain-mcp-adapters opens a session for every call, so only a named sandbox keeps its files."""

import os

import pytest
from langchain_mcp_adapters.client import MultiServerMCPClient


def over_stdio(name):
    return {"transport": "stdio", "command": "launcher", "args": ["mcp", "--sandbox", name], "env": dict(os.environ)}


def over_http(name):
    headers = {"Authorization": "Bearer " + os.environ["MCP_KEY"]}
    return {"transport": "streamable_http", "url": f"{os.environ['MCP_URL']}?sandbox={name}", "headers": headers}


async def tools(connection):
    return {tool.name: tool for tool in await MultiServerMCPClient({"sallyport": connection}).get_tools()}


@pytest.mark.parametrize("connect", [over_stdio, over_http])
async def test_a_file_is_written_and_then_read_in_a_named_sandbox(connect):
    name = connect.__name__.replace("_", "-")
    mine = await tools(connect(name))
    await mine["write_file"].ainvoke({"path": "note", "content": "kept between calls"})
    assert "kept between calls" in str(await mine["read_file"].ainvoke({"path": "note"}))

    other = await tools(connect(name + "-other"))
    assert "No such file" in str(await other["run_bash"].ainvoke({"command": "cat note"}))
