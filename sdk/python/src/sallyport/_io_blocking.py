"""`IO` for threads. None of these coroutines ever suspends."""

from __future__ import annotations

import inspect
import os
import threading
import time
from collections.abc import AsyncIterable, Awaitable, Callable, Coroutine
from typing import TYPE_CHECKING, Any, NoReturn

from ._io import Read, T, drive

if TYPE_CHECKING:
    import httpx


class _Monitor:
    def __init__(self) -> None:
        self._changed = threading.Condition()

    def notify(self) -> None:
        with self._changed:
            self._changed.notify_all()

    async def until(self, ready: Callable[[], object], timeout: float | None = None) -> bool:
        with self._changed:
            return bool(self._changed.wait_for(ready, timeout))


class _Lock:
    def __init__(self) -> None:
        self._lock = threading.Lock()

    async def __aenter__(self) -> None:
        self._lock.acquire()

    async def __aexit__(self, *exc_info: object) -> None:
        self._lock.release()


class _Transport:
    def __init__(self, **settings: Any) -> None:
        import httpx

        self._transport = httpx.HTTPTransport(**settings)

    async def send(self, request: httpx.Request) -> tuple[httpx.Response, Read]:
        response = self._transport.handle_request(request)
        pieces = response.iter_raw()

        async def read() -> bytes:
            return next(pieces, b"")

        return response, read

    def body(self, read: Read) -> Any:
        return iter(lambda: drive(read()), b"")

    async def close(self) -> None:
        self._transport.close()


class BlockingIO:
    """Waits by blocking the calling thread."""

    transport = _Transport
    monitor = _Monitor
    lock = _Lock

    def scope(self) -> object:
        return os.getpid()

    def caller(self) -> object:
        return threading.current_thread()

    def has_ended(self, caller: threading.Thread) -> bool:
        return not caller.is_alive()

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)  # noqa: ASYNC251

    async def offload(self, work: Callable[[], T]) -> T:
        return work()

    def spawn(self, work: Coroutine[Any, Any, None]) -> Callable[[], object]:
        threading.Thread(target=drive, args=(work,), name="sallyport", daemon=True).start()
        return lambda: None

    async def shielded(self, work: Coroutine[Any, Any, None]) -> None:
        await work

    async def settle(self, value: Awaitable[T] | T) -> T:
        if not inspect.isawaitable(value):
            return value
        import asyncio

        async def result() -> T:
            return await value

        return asyncio.run(result())

    def read_async(self, source: AsyncIterable[T]) -> NoReturn:
        raise TypeError("an async iterable needs AsyncSandbox")


BLOCKING = BlockingIO()
