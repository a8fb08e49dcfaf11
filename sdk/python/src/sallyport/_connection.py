"""Requests to a daemon that ride out its restart."""

from __future__ import annotations

import json
import time
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from ._endpoint import Endpoint, start_daemon
from ._io import IO, Read
from ._io_blocking import BLOCKING
from ._wire import HiddenBytes, query_string, segment
from .errors import (
    BrokenError,
    ClosedError,
    NotSentError,
    ProtocolError,
    SallyportError,
    UnsupportedError,
    _from_reply,
)

if TYPE_CHECKING:
    from ._bulk import FileBody
    from ._http import Reply

API_LEVEL = 2
PATIENCE = 60.0
"""How many seconds a call waits for a daemon or a sandbox to come back."""
_MANAGER_DELAY = 2.0  # a service manager has the first chance to restart a daemon


@dataclass(frozen=True)
class Call:
    """A request, and how to treat its failure."""

    method: str
    path: str
    json: Mapping[str, Any] | None = field(default=None, repr=False)
    query: Mapping[str, Any] = field(default_factory=dict)
    body: bytes | Read | FileBody | None = field(default=None, repr=False)
    headers: Mapping[str, str] = field(default_factory=dict)
    repeatable: bool = False
    """Doing it twice is the same as once, as it is for any GET."""
    timeout: float | None = 120.0
    """The longest silence, in seconds."""
    patience: float = PATIENCE
    cleanup: bool = False
    """It is sent even after `close`."""
    bulk: bool = False
    """It goes by `BulkTransport`, which blocks, and which a `FileBody` needs."""


class Retry:
    """Paces the attempts at one thing, until patience runs out."""

    def __init__(self, connection: Connection, patience: float = PATIENCE) -> None:
        self._connection, self._patience = connection, patience
        self._since: float | None = None

    def reset(self) -> None:
        """Notes that there was progress."""
        self._since = None

    async def after(self, error: SallyportError) -> None:
        """Returns when it is time for another attempt, or raises the error."""
        self._since = self._since or time.monotonic()
        waited = time.monotonic() - self._since
        if waited >= self._patience:
            raise error
        if isinstance(error, NotSentError) and waited >= _MANAGER_DELAY:
            await self._connection.start_daemon()
        await self._connection.io.sleep(min(0.02 + waited / 4, 0.5))


def is_transient(error: SallyportError) -> bool:
    """Reports whether the daemon is busy, or it or its link to the sandbox is restarting."""
    from_gateway = not error.code and error.status in (502, 503, 504)
    lost = isinstance(error, (NotSentError, BrokenError))
    return lost or from_gateway or error.code in ("sandbox_unreachable", "unavailable", "too_many_requests")


class Connection:
    """The way to a daemon or, once it is bound, to one instance of a sandbox there."""

    def __init__(self, endpoint: Endpoint, io: IO) -> None:
        from ._http import Pool  # httpx takes longer to import than all the rest

        self.endpoint, self.io = endpoint, io
        self.closed = False
        self._pool = Pool(endpoint, io)
        self._prefix = ""
        self._instance: str | None = None

    def bind(self, sandbox_id: str, instance: str) -> None:
        """Has relative paths lead to this sandbox, and never to a later one with its id."""
        self._prefix, self._instance = f"/v1/sandboxes/{segment(sandbox_id)}", instance

    def twin(self, io: IO = BLOCKING) -> Connection:
        """Returns a connection to the same place for another thread, which must close it."""
        self.refuse_closed()
        twin = Connection(self.endpoint, io)
        twin._prefix, twin._instance = self._prefix, self._instance
        return twin

    async def greet(self) -> None:
        """Makes sure of a daemon that is new enough. A local one is started, or replaced, if need be."""
        if self.endpoint.home:
            try:
                if await self._level() >= API_LEVEL:
                    return
            except (NotSentError, BrokenError):
                pass
            await self.start_daemon()
        if await self._level() < API_LEVEL:
            raise UnsupportedError(f"the daemon at {self.endpoint} is older than this package; upgrade its launcher")

    async def _level(self) -> int:
        try:
            return int((await self.call(Call("GET", "/v1/version", timeout=30, patience=0))).get("api_level", 1))
        except SallyportError as error:
            if error.status == 404:
                return 1
            raise

    async def start_daemon(self) -> None:
        """Starts the daemon, if it is a local one."""
        if home := self.endpoint.home:
            await self.io.offload(lambda: start_daemon(home))

    async def call(self, call: Call) -> dict[str, Any]:
        """Returns the JSON of a successful reply."""
        return (await self.exchange(call))[1]

    async def exchange(self, call: Call) -> tuple[int, dict[str, Any]]:
        """Returns the status and the JSON of a successful reply."""
        retry = Retry(self, call.patience)
        while True:
            try:
                reply = await self.open_once(call)
                try:
                    return reply.status, await reply.json()
                finally:
                    await reply.close()
            except SallyportError as error:
                await self._before_repeating(call, error, retry)

    async def open(self, call: Call) -> Reply:
        """Returns a successful reply, whose body is yet to be read."""
        retry = Retry(self, call.patience)
        while True:
            try:
                return await self.open_once(call)
            except SallyportError as error:
                await self._before_repeating(call, error, retry)

    async def _before_repeating(self, call: Call, error: SallyportError, retry: Retry) -> None:
        repeatable = call.repeatable or call.method == "GET"
        turned_away = error.code == "too_many_requests" and not callable(call.body)
        if not (isinstance(error, NotSentError) or turned_away or (repeatable and is_transient(error))):
            raise error
        await retry.after(error)

    async def open_once(self, call: Call) -> Reply:
        """Is `open` with a single attempt."""
        if not call.cleanup:
            self.refuse_closed()
        if not call.path.startswith("/"):
            path = f"{self._prefix}/{call.path}".rstrip("/")
            call = replace(call, path=path, query={**call.query, "instance": self._instance})
        target = f"{call.path}?{query_string(call.query)}".removesuffix("?")
        headers, body = call.headers, call.body
        if call.json is not None:
            headers = {**headers, "Content-Type": "application/json"}
            body = HiddenBytes(json.dumps(call.json, allow_nan=False).encode())
        elif callable(body):
            body = self._until_closed(body)
        reply = await self._pool.send(call.method, target, headers, body, call.timeout, bulk=call.bulk)
        try:
            if not call.cleanup:  # a close in the meantime could not yet break this reply off
                self.refuse_closed()
            if reply.status >= 300:
                raise await _error_of(reply)
        except BaseException:
            await reply.close()
            raise
        return reply

    def _until_closed(self, read: Read) -> Read:
        async def checked() -> bytes:
            piece = await read()
            self.refuse_closed()
            return piece

        return checked

    def refuse_closed(self) -> None:
        """Raises `ClosedError` after `abort` or `close`."""
        if self.closed:
            raise ClosedError("the sandbox has been closed; use it within its 'with' block")

    def abort(self) -> None:
        """Makes the calls that are under way fail, and later ones too. Any thread may call it."""
        self.closed = True
        self._pool.abort()

    async def close(self) -> None:
        self.closed = True
        await self._pool.close()


async def _error_of(reply: Reply) -> SallyportError:
    try:
        return _from_reply(reply.status, await reply.json())
    except ProtocolError:  # from something in front of the daemon
        return _from_reply(reply.status, {})
