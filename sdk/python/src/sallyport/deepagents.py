"""A sandbox as a backend for deepagents: `create_deep_agent(backend=SallyportSandbox(box))`."""

from __future__ import annotations

import asyncio
import functools
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Concatenate, ParamSpec, TypeVar

from deepagents.backends.protocol import ExecuteResponse, FileDownloadResponse, FileUploadResponse
from deepagents.backends.sandbox import BaseSandbox

from . import Result, Sandbox
from ._adapter import BAD_COMMAND, exit_code_for, paragraphs
from ._command import MAX_TIMEOUT
from .errors import FileError, InvalidRequestError, SallyportError, TooLargeError

__all__ = ["SallyportSandbox"]

_P = ParamSpec("_P")
_T = TypeVar("_T")

_FILE_ERRORS = (FileError, InvalidRequestError, TooLargeError)
_FILE_ERROR_NAMES = {
    "file_not_found": "file_not_found",
    "permission_denied": "permission_denied",
    "read_only": "permission_denied",
    "is_directory": "is_directory",
    "invalid_path": "invalid_path",
    "not_a_directory": "invalid_path",
}

# deepagents' file tools parse what `execute` returns. A refusal that another process meets
# meanwhile must not be added to that.
_in_file_tool = ContextVar("sallyport_in_file_tool", default=False)


@contextmanager
def _as_file_tool() -> Iterator[None]:
    token = _in_file_tool.set(True)
    try:
        yield
    finally:
        _in_file_tool.reset(token)


def _file_tool(method: Callable[Concatenate[Any, _P], _T]) -> Callable[Concatenate[Any, _P], _T]:
    return _as_file_tool()(method)


def _async_file_tool(
    method: Callable[Concatenate[Any, _P], Awaitable[_T]],
) -> Callable[Concatenate[Any, _P], Coroutine[Any, Any, _T]]:
    @functools.wraps(method)
    async def call(self: Any, /, *args: _P.args, **kwargs: _P.kwargs) -> _T:
        with _as_file_tool():
            return await method(self, *args, **kwargs)

    return call


class SallyportSandbox(BaseSandbox):
    """Runs an agent's commands and file tools in `box`, whose image needs `python3`. The caller closes `box`.

    Args:
        timeout: Seconds for a command that names none. 0 is no limit.
    """

    def __init__(self, box: Sandbox, *, timeout: int = 600) -> None:
        if not isinstance(box, Sandbox):
            raise TypeError(f"expected a Sandbox, which serves async agents too, and not {type(box).__name__}")
        self.box = box
        self._timeout = timeout

    @property
    def id(self) -> str:
        return self.box.id

    def execute(self, command: str, *, timeout: int | None = None) -> ExecuteResponse:
        """Runs a shell command. What the policy blocked follows its output."""
        try:
            return _response(self.box.run(command or ":", timeout=self._time_limit(timeout)))
        except BAD_COMMAND as error:
            return ExecuteResponse(str(error), exit_code_for(error))

    async def aexecute(self, command: str, *, timeout: int | None = None) -> ExecuteResponse:
        """Is `execute`, and ends the command if the task is cancelled."""
        threads = ThreadPoolExecutor(2)  # in a shared pool, the cancellation could queue behind the waits
        started = threads.submit(lambda: self.box.start(command or ":", input=b"", timeout=self._time_limit(timeout)))
        try:
            return _response(await asyncio.wrap_future(threads.submit(lambda: started.result().wait())))
        except BAD_COMMAND as error:
            return ExecuteResponse(str(error), exit_code_for(error))
        except asyncio.CancelledError:
            threads.submit(lambda: started.result().cancel())
            raise
        finally:
            threads.shutdown(wait=False)

    def upload_files(self, files: list[tuple[str, bytes]]) -> list[FileUploadResponse]:
        return [self._upload(path, content) for path, content in files]

    def download_files(self, paths: list[str]) -> list[FileDownloadResponse]:
        return [self._download(path) for path in paths]

    ls, als = _file_tool(BaseSandbox.ls), _async_file_tool(BaseSandbox.als)
    read, aread = _file_tool(BaseSandbox.read), _async_file_tool(BaseSandbox.aread)
    write, awrite = _file_tool(BaseSandbox.write), _async_file_tool(BaseSandbox.awrite)
    edit, aedit = _file_tool(BaseSandbox.edit), _async_file_tool(BaseSandbox.aedit)
    grep, agrep = _file_tool(BaseSandbox.grep), _async_file_tool(BaseSandbox.agrep)
    glob, aglob = _file_tool(BaseSandbox.glob), _async_file_tool(BaseSandbox.aglob)
    delete = _file_tool(BaseSandbox.delete)

    def _time_limit(self, timeout: int | None) -> int:
        return (self._timeout if timeout is None else timeout) or MAX_TIMEOUT

    def _upload(self, path: str, content: bytes) -> FileUploadResponse:
        if not path.startswith("/"):
            return FileUploadResponse(path, error="invalid_path")
        try:
            self.box.files.write(path, content)
        except _FILE_ERRORS as error:
            return FileUploadResponse(path, error=_describe(error))
        return FileUploadResponse(path)

    def _download(self, path: str) -> FileDownloadResponse:
        if not path.startswith("/"):
            return FileDownloadResponse(path, error="invalid_path")
        try:
            return FileDownloadResponse(path, content=self.box.files.read(path))
        except _FILE_ERRORS as error:
            return FileDownloadResponse(path, error=_describe(error))


def _response(result: Result[str]) -> ExecuteResponse:
    timed_out = "The command timed out, and was ended." if result.timed_out else ""
    blocked = "" if _in_file_tool.get() else result.blocked_text()
    exit_code = 124 if result.timed_out else result.exit_code
    return ExecuteResponse(paragraphs(result.output, timed_out, blocked), exit_code, result.truncated)


def _describe(error: SallyportError) -> str:
    return _FILE_ERROR_NAMES.get(error.code, str(error))
