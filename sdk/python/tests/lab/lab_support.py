"""What the lab's tests share."""

import os
import time

HOST_A, HOST_B, HOST_SILENT = (os.environ[f"LAB_HOST_{name}"] for name in ("A", "B", "SILENT"))


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it did not come to pass"
        time.sleep(0.05)


def runs(box, marker):
    """Reports whether a process of the sandbox has this in its command line."""
    return marker in box.run(["ps", "-eo", "args"], check=True).stdout


def fetch(box, host):
    return box.run(["curl", "-sS", f"https://{host}/"])
