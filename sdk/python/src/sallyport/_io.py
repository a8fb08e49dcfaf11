"""The one seam between blocking and asyncio code.

All of the SDK's logic is written once, as coroutines that wait only through an `IO`. Under
`AsyncIO` they are ordinary coroutines. Under `BlockingIO` each wait blocks the calling thread
instead, so the coroutine never suspends, and `drive` runs it to its end with no event loop.
"""

from __future__ import annotations

from collections.abc import AsyncIterable, Awaitable, Callable, Coroutine
from contextlib import AbstractAsyncContextManager
from typing import TYPE_CHECKING, Any, Protocol, TypeVar, cast

if TYPE_CHECKING:
    import httpx

T = TypeVar("T")

Read = Callable[[], Coroutine[Any, Any, bytes]]
"""Returns the next piece of a stream, and b"" at its end."""


def drive(coroutine: Coroutine[Any, Any, T]) -> T:
    """Runs a coroutine that waits only through `BlockingIO`."""
    try:
        coroutine.send(None)
    except StopIteration as stop:
        return cast("T", stop.value)
    coroutine.close()
    raise RuntimeError("a blocking call tried to use an event loop")


class Monitor(Protocol):
    """Lets some wait for a state that others change."""

    def notify(self) -> None:
        """Has those who wait look again."""

    async def until(self, ready: Callable[[], object], timeout: float | None = None) -> bool:
        """Waits for `ready` to be true, and reports whether it came to be in time."""


class Transport(Protocol):
    """One HTTP connection, which is made on first use. It heeds no proxy variable and follows no redirect."""

    async def send(self, request: httpx.Request) -> tuple[httpx.Response, Read]:
        """Returns the reply's head, and a reader of its body."""

    def body(self, read: Read) -> Any:
        """Returns a request's content that comes from `read`."""

    async def close(self) -> None: ...


class IO(Protocol):
    """Every way in which the SDK waits."""

    def transport(self, **settings: Any) -> Transport: ...

    def scope(self) -> object:
        """Returns what connections belong to: they cannot be used from another process or event loop."""

    def caller(self) -> object:
        """Returns the current thread or task."""

    def has_ended(self, caller: Any) -> bool:
        """Reports whether a thread or task that `caller` returned is gone."""

    def monitor(self) -> Monitor: ...

    def lock(self) -> AbstractAsyncContextManager[object]: ...

    async def sleep(self, seconds: float) -> None: ...

    async def offload(self, work: Callable[[], T]) -> T:
        """Runs blocking work. If the caller is cancelled, the work runs on."""

    def spawn(self, work: Coroutine[Any, Any, None]) -> Callable[[], object]:
        """Starts work that handles its own errors. The result cancels it, where that is possible."""

    async def shielded(self, work: Coroutine[Any, Any, None]) -> None:
        """Runs a clean-up to its end, though the caller is being cancelled."""

    async def settle(self, value: Awaitable[T] | T) -> T:
        """Returns the result of a user's callback, which may be async."""

    def read_async(self, source: AsyncIterable[T]) -> Callable[[], Awaitable[T | None]]:
        """Returns a reader of the items, which gives None at their end."""
