"""`IO` for asyncio."""

from __future__ import annotations

import asyncio
import inspect
import threading
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable, Coroutine
from concurrent.futures import Future
from typing import Any

import anyio
import httpx

from ._io import Read, T

_tasks: set[asyncio.Task[None]] = set()  # the loop itself refers to them only weakly


def _start(work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
    task = asyncio.create_task(work)
    _tasks.add(task)
    task.add_done_callback(_tasks.discard)
    return task


class _Monitor:
    def __init__(self) -> None:
        self._changed = asyncio.Event()

    def notify(self) -> None:
        self._changed.set()
        self._changed = asyncio.Event()

    async def until(self, ready: Callable[[], object], timeout: float | None = None) -> bool:
        with anyio.move_on_after(timeout):
            while not ready():
                await self._changed.wait()
        return bool(ready())


class _Transport:
    def __init__(self, **settings: Any) -> None:
        self._transport = httpx.AsyncHTTPTransport(**settings)

    async def send(self, request: httpx.Request) -> tuple[httpx.Response, Read]:
        response = await self._transport.handle_async_request(request)
        pieces = response.aiter_raw()

        async def read() -> bytes:
            return await anext(pieces, b"")

        return response, read

    async def body(self, read: Read) -> AsyncIterator[bytes]:
        while piece := await read():
            yield piece

    async def close(self) -> None:
        await self._transport.aclose()


class AsyncIO:
    """Waits on the running event loop."""

    transport = _Transport
    monitor = _Monitor
    lock = asyncio.Lock

    def scope(self) -> object:
        return asyncio.get_running_loop()

    def caller(self) -> object:
        return asyncio.current_task()

    def has_ended(self, caller: asyncio.Task[Any]) -> bool:
        return caller.done()

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    async def offload(self, work: Callable[[], T]) -> T:
        # Not the loop's executor: work that blocks for long would starve it, and hold up the loop's end.
        done: Future[T] = Future()

        def run() -> None:
            if done.set_running_or_notify_cancel():
                try:
                    done.set_result(work())
                except BaseException as error:
                    done.set_exception(error)

        threading.Thread(target=run, name="sallyport", daemon=True).start()
        return await asyncio.wrap_future(done)

    def spawn(self, work: Coroutine[Any, Any, None]) -> Callable[[], object]:
        return _start(work).cancel

    async def shielded(self, work: Coroutine[Any, Any, None]) -> None:
        # anyio's scopes cancel every await within them, and asyncio may cancel a second time.
        with anyio.CancelScope(shield=True):
            await asyncio.shield(_start(work))

    async def settle(self, value: Awaitable[T] | T) -> T:
        return await value if inspect.isawaitable(value) else value

    def read_async(self, source: AsyncIterable[T]) -> Callable[[], Awaitable[T | None]]:
        items = aiter(source)
        return lambda: anext(items, None)


def on_this_loop(callback: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """Wraps a callback for use from other threads. If it is async, it is awaited on the present loop."""
    loop = asyncio.get_running_loop()

    def call(argument: Any) -> Any:
        value = callback(argument)
        if not inspect.isawaitable(value):
            return value
        return asyncio.run_coroutine_threadsafe(AsyncIO().settle(value), loop).result()

    return call
