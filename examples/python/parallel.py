"""Tries several solutions at once, each in its own sandbox with no network."""

import asyncio

from sallyport import AsyncSandbox

SOLUTIONS = {
    "right": "def double(n): return 2 * n",
    "wrong": "def double(n): return n * n",
    "broken": "def double(n) return",
}


async def grade(name: str, code: str) -> str:
    async with AsyncSandbox("python:3.13-slim", mode="isolated", memory="256m") as box:
        await box.files.write("solution.py", code)
        result = await box.run(["python", "-c", "from solution import *; assert double(3) == 6"], timeout=30)
        return f"{name}: {'passed' if result.ok else 'failed'}"


async def main() -> None:
    print(*await asyncio.gather(*(grade(name, code) for name, code in SOLUTIONS.items())), sep="\n")


asyncio.run(main())
