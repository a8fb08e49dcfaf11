"""Finds the mounts in a workspace. The framework empties it before a restore, and must spare them."""

from __future__ import annotations

import os
import posixpath
import re
from collections.abc import Iterable
from pathlib import Path

from .. import AsyncSandbox, Mount


async def mounts_below(root: str, box: AsyncSandbox, asked: Iterable[Mount]) -> set[Path]:
    """Returns the mount points below `root`, relative to it. Raises ValueError if `root` itself is mounted."""
    top = Path(posixpath.normpath(root))
    shown = (await box.info()).raw.get("mounts") or ()
    targets = [*(m.target for m in asked), *(m["container_path"] for m in shown)]
    points = [Path(posixpath.normpath(target)) for target in targets]
    for point in points:
        if top.is_relative_to(point):
            raise ValueError(
                f"the manifest's root is in the mount at {point}, whose files resuming would replace; "
                f"mount it elsewhere, such as at {top / 'project'}"
            )
    # The daemon does not list an image's own volumes.
    table = await box.run(["cat", "/proc/self/mountinfo"], cwd="/", text=False)
    for field in re.findall(rb"(?m)^(?:[^ \n]+ ){4}([^ \n]+)", table.stdout):
        points.append(Path(os.fsdecode(re.sub(rb"\\([0-3][0-7]{2})", lambda m: bytes([int(m[1], 8)]), field))))
    return {point.relative_to(top) for point in points if top in point.parents}
