"""A SandboxAgent that takes two turns. Its sandbox is deleted between them, and its files come back.

It needs the package with its extra `openai-agents`. Run it as: python agent.py MODEL
"""

import asyncio
import sys
from pathlib import Path

from agents import RunConfig, Runner
from agents.sandbox import LocalSnapshotSpec, Manifest, SandboxAgent, SandboxRunConfig
from agents.sandbox.entries import File

from sallyport.openai_agents import SallyportSandboxClient


async def main(model):
    agent = SandboxAgent(name="coder", model=model)
    client = SallyportSandboxClient("python:3.13-slim", presets=["pypi"], approval="deny")
    manifest = Manifest(entries={"area.py": File(content=b"print(6 + 7)\n")})
    snapshot = LocalSnapshotSpec(base_path=Path.cwd() / "snapshots")

    async with await client.create(manifest=manifest, snapshot=snapshot) as session:
        config = RunConfig(sandbox=SandboxRunConfig(session=session))
        await Runner.run(agent, "area.py should print the area of a 6 by 7 rectangle. Mend it.", run_config=config)

    config = RunConfig(sandbox=SandboxRunConfig(client=client, session_state=session.state))
    result = await Runner.run(agent, "What does area.py print?", run_config=config)
    print(result.final_output)


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1]))
