"""Shows a local daemon that the process to which a sandbox is tied is still there.

A restart of the daemon breaks the tie's stream, and a suspended process cannot open another.
The kernel keeps its lock on a file in the home, which the next daemon looks at.
"""

from __future__ import annotations

import contextlib
import os


class OwnerLock:
    """If the lock cannot be had, only the stream holds the sandbox."""

    def __init__(self, home: str, instance: str) -> None:
        import fcntl  # wherever there is a local daemon

        self._path = os.path.join(home, "owners", os.path.basename(instance))
        self._held: list[int] = []
        with contextlib.suppress(OSError):
            os.makedirs(os.path.dirname(self._path), 0o700, exist_ok=True)
            file = os.open(self._path, os.O_CREAT | os.O_RDWR, 0o600)
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except OSError:
                os.close(file)
            else:
                self._held.append(file)

    def release(self) -> None:
        """Leaves the file, which the daemon deletes with the sandbox. It may be repeated, from any thread."""
        with contextlib.suppress(IndexError):
            os.close(self._held.pop())
