"""Holds a sandbox's stream of events open: that is its tie to this process, and how prompts arrive."""

from __future__ import annotations

import logging
import math
from dataclasses import replace
from typing import TYPE_CHECKING

from ._connection import Call, Connection, Retry, is_transient
from ._io import drive
from ._owner import OwnerLock
from ._prompts import Approver, OnPrompt
from .errors import BrokenError, ConflictError, DaemonError, SallyportError, SandboxNotFoundError

if TYPE_CHECKING:
    from ._http import Reply

_SILENCE = 60.0  # the daemon sends a ping every 20 seconds

_log = logging.getLogger("sallyport")


class Watch:
    """It has a thread of its own even under asyncio, so that a busy event loop cannot lose the sandbox."""

    def __init__(self, connection: Connection, *, instance: str, tie: bool, on_prompt: OnPrompt | None) -> None:
        self._connection = connection.twin()
        self._approver = Approver(self._connection, on_prompt) if on_prompt else None
        query = {"tie": tie or None, "approver": bool(on_prompt) or None}
        self._call = Call("GET", "events", query=query, timeout=_SILENCE)
        home = connection.endpoint.home
        self._lock = OwnerLock(home, instance) if tie and home else None

    def start(self) -> None:
        """Blocks until the sandbox is tied and its connections are held for `on_prompt`."""
        reply = drive(self._connection.open(self._call))
        self._connection.io.spawn(self._follow(reply))

    def stop(self) -> None:
        if self._lock:
            self._lock.release()
        drive(self._connection.close())

    async def _follow(self, first: Reply) -> None:
        retry = Retry(self._connection, patience=math.inf)
        error = await self._read(first, retry)
        while not self._connection.closed and not isinstance(error, SandboxNotFoundError):
            if isinstance(error, ConflictError) and self._call.query["tie"]:  # it has been untied
                self._call = replace(self._call, query={**self._call.query, "tie": None})
            elif not is_transient(error):
                _log.error("the sandbox is no longer tied to this process, or heard from: %s", error)
                return
            try:
                await retry.after(error)
            except DaemonError as failure:  # it would not start, but someone else may start it
                _log.warning("%s", failure)
                await self._connection.io.sleep(5)
            error = await self._read(None, retry)

    async def _read(self, reply: Reply | None, retry: Retry) -> SallyportError:
        """Follows one stream, and returns why it ended."""
        try:
            reply = reply or await self._connection.open_once(self._call)
            while event := await reply.event():
                retry.reset()
                if event.get("type") == "sandbox_removed":
                    return SandboxNotFoundError()
                if self._approver:
                    self._approver.handle(event)
            return BrokenError("the stream of events ended")
        except SallyportError as error:
            return error
        finally:
            if reply:
                await reply.close()
