"""Holds a sandbox's stream of events open: that is its tie to this process, and how prompts arrive."""

from __future__ import annotations

import logging
import math
from typing import TYPE_CHECKING

from ._connection import Call, Connection, Retry, is_transient
from ._io import drive
from ._prompts import Approver, OnPrompt
from .errors import BrokenError, SallyportError, SandboxNotFoundError

if TYPE_CHECKING:
    from ._http import Reply

_SILENCE = 60.0  # the daemon sends a ping every 20 seconds

_log = logging.getLogger("sallyport")


class Watch:
    """It has a thread of its own even under asyncio, so that a busy event loop cannot lose the sandbox."""

    def __init__(self, connection: Connection, *, tie: bool, on_prompt: OnPrompt | None) -> None:
        self._connection = connection.twin()
        self._approver = Approver(self._connection, on_prompt) if on_prompt else None
        query = {"tie": tie or None, "approver": bool(on_prompt) or None}
        self._call = Call("GET", "events", query=query, timeout=_SILENCE)

    def start(self) -> None:
        """Blocks until the sandbox is tied and its connections are held for `on_prompt`."""
        reply = drive(self._connection.open(self._call))
        self._connection.io.spawn(self._follow(reply))

    def stop(self) -> None:
        drive(self._connection.close())

    async def _follow(self, reply: Reply | None) -> None:
        retry = Retry(self._connection, patience=math.inf)
        while not self._connection.closed:
            try:
                try:
                    await self._read(reply or await self._connection.open_once(self._call), retry)
                    return
                except SallyportError as error:
                    reply = None
                    if self._connection.closed or isinstance(error, SandboxNotFoundError):
                        return
                    if not is_transient(error):
                        _log.error("the sandbox is no longer tied to this process, or heard from: %s", error)
                        return
                    await retry.after(error)
            except SallyportError as error:  # the daemon would not start, but someone else may start it
                _log.warning("%s", error)
                await self._connection.io.sleep(5)

    async def _read(self, reply: Reply, retry: Retry) -> None:
        """Returns once the sandbox is gone."""
        try:
            while event := await reply.event():
                retry.reset()
                if event.get("type") == "sandbox_removed":
                    return
                if self._approver:
                    self._approver.handle(event)
            raise BrokenError("the stream of events ended")
        finally:
            await reply.close()
