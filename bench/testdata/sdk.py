"""Usage: sdk.py WORK [ARG...]

Does one piece of work through the SDK, and prints its milliseconds and this process's peak memory in KiB.
"""

import re
import sys
import time
from pathlib import Path

from sallyport import Sandbox


def timed(work, times=1):
    began = time.perf_counter()
    for _ in range(times):
        work()
    return (time.perf_counter() - began) * 1000 / times


def start():
    """The first sandbox of a process, so the time includes finding the daemon."""
    began = time.perf_counter()
    with Sandbox() as box:
        box.run(["true"], check=True)
        return (time.perf_counter() - began) * 1000


def run(sandbox):
    with Sandbox.attach(sandbox) as box:
        return timed(lambda: box.run(["true"], check=True), times=20)


def upload(sandbox, source, target):
    with Sandbox.attach(sandbox) as box:
        return timed(lambda: box.files.upload(source, target))


def download(sandbox, source, target):
    with Sandbox.attach(sandbox) as box:
        return timed(lambda: box.files.download(source, target))


took = {work.__name__: work for work in (start, run, upload, download)}[sys.argv[1]](*sys.argv[2:])
print(took, re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])
