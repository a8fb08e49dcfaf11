"""These tests need the lab: e2e/frameworks/sdk_test.go runs them, and names its hosts in the environment."""

import asyncio
import inspect
import os
import threading

import pytest

from sallyport import AsyncFiles, AsyncProcess, AsyncSandbox, Sandbox

if "LAB_HOST_A" not in os.environ:
    raise pytest.UsageError("these tests run only in the lab; use `make test-frameworks`")


class OnLoop:
    """Gives an async object the blocking one's manners, so that one test covers both."""

    def __init__(self, target, loop):
        self._target, self._loop = target, loop

    def _wrap(self, value):
        if inspect.isawaitable(value):
            awaitable = value

            async def result():
                return await awaitable

            value = asyncio.run_coroutine_threadsafe(result(), self._loop).result()
        return OnLoop(value, self._loop) if isinstance(value, (AsyncSandbox, AsyncFiles, AsyncProcess)) else value

    def __getattr__(self, name):
        value = getattr(self._target, name)
        return (lambda *args, **kwargs: self._wrap(value(*args, **kwargs))) if callable(value) else self._wrap(value)

    def __enter__(self):
        return self._wrap(self._target.__aenter__())

    def __exit__(self, *exc_info):
        self._wrap(self._target.__aexit__(*exc_info))

    def __iter__(self):
        items = aiter(self._target)
        while item := self._wrap(anext(items, None)):
            yield item


@pytest.fixture(scope="session", params=["blocking", "async"])
def make(request):
    """Makes a Sandbox, or an AsyncSandbox that looks like one."""
    if request.param == "blocking":
        yield Sandbox
        return
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()
    yield OnLoop(AsyncSandbox, loop).create
    loop.call_soon_threadsafe(loop.stop)


@pytest.fixture(scope="session")
def box(make):
    """A sandbox that the tests share. It may reach LAB_HOST_A alone."""
    with make(allow=[os.environ["LAB_HOST_A"]], approval="deny", env={"SHARED": "yes"}) as box:
        yield box
