"""A command that runs while its caller does other things."""

from __future__ import annotations

import os
import threading
from collections import deque
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager, suppress
from signal import Signals
from typing import TYPE_CHECKING, Any, AnyStr, Generic

from ._command import MAX_OUTPUT, Command
from ._io import IO
from ._models import Blocked, parse_all
from ._output import Capture, Decoder
from ._results import Chunk, Progress, Result, Stream
from ._source import Content
from ._wire import Duration, pause
from .errors import ClosedError, NotFoundError, SallyportError, StdinClosedError, WaitTimeoutError

if TYPE_CHECKING:
    from typing_extensions import Self

# While a loop iterates, the command waits once this much is unread. Otherwise it is not held up.
_READ_AHEAD = 1 << 20


class AsyncProcess(Generic[AnyStr]):
    """A running command, from `AsyncSandbox.start`. Leaving its `async with` block ends it.

    Its output is read in the background, and `async for` gives it as `Chunk`s. The last 16 MiB
    of each stream wait to be read. While a loop iterates, the command waits for it instead.
    """

    def __init__(self, command: Command, io: IO) -> None:
        self._command, self._io = command, io
        self._changed = io.monitor()
        self._guard = threading.Lock()  # for the next four
        self._unread = Capture(MAX_OUTPUT)
        self._decoder = Decoder(command.text)
        self._pieces: deque[tuple[Stream, AnyStr]] = deque()  # taken from _unread, and not yet given out
        self._reported: set[Blocked] = set()  # by polls
        self._iterating: list[object] = []  # the threads or tasks that are in a loop over the output
        self._waiting: list[object] = []  # those that wait for the command
        self._end: Result[AnyStr] | BaseException | None = None
        self._abandoned = False
        self._pid = os.getpid()
        self._pumping: object = None  # the thread or task that reads the output, and so runs the callbacks
        io.spawn(self._pump())

    @property
    def id(self) -> str:
        """Its id in the API."""
        return self._command.id

    @property
    def exit_code(self) -> int | None:
        """Its exit code, or None if it is not known to have ended."""
        return self._end.exit_code if isinstance(self._end, Result) else None

    def __repr__(self) -> str:
        return f"<process {self.id} exit_code={self.exit_code}>"

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        await self._abandon()

    async def __aiter__(self) -> AsyncIterator[Chunk[AnyStr]]:
        with self._among(self._iterating):
            while chunk := await self._next_chunk():
                yield chunk

    async def write(self, data: Content) -> None:
        """Appends to stdin, and waits while that is full. Raises `StdinClosedError` if nothing reads it any more."""
        with self._among(self._waiting):
            await self._command.write(data)

    async def close_stdin(self) -> None:
        """Ends the input."""
        with self._among(self._waiting), suppress(StdinClosedError):
            await self._command.write(b"", close=True)

    async def resize(self, rows: int, cols: int) -> None:
        """Changes the size of its terminal."""
        await self._command.control("resize", {"rows": rows, "cols": cols})

    async def signal(self, signal: str | int) -> None:
        """Sends its process group a signal, such as "INT" or `signal.SIGINT`."""
        name = signal if isinstance(signal, str) else Signals(signal).name  # numbers differ between systems
        await self._command.control("signal", {"signal": name.upper().removeprefix("SIG")}, repeatable=False)

    async def poll(self, wait: Duration = 0) -> Progress[AnyStr]:
        """Waits up to `wait` seconds for the end, and returns the output and refusals that are new."""
        with self._among(self._waiting):
            await self._changed.until(lambda: self._end, pause("wait", wait))
        status: dict[str, Any] = {}
        if not self._end:
            with suppress(NotFoundError):  # it has just ended, and been forgotten
                status = await self._command.control("stdin", {"yield_ms": 0})
        with self._guard:
            end = self._ended()
            blocked = end.blocked if end else parse_all(Blocked, status.get("blocked"))  # since the start
            new = [b for b in blocked if b not in self._reported]
            self._reported.update(new)
            left, self._pieces = self._pieces, deque()
            return Progress(
                **self._take_unread().fields(self._decoder, final=bool(end), before=left),
                exit_code=end.exit_code if end else None,
                timed_out=bool(end and end.timed_out),
                blocked=new,
                blocked_incomplete=end.blocked_incomplete if end else status.get("blocked_incomplete", False),
            )

    async def wait(self, timeout: Duration | None = None) -> Result[AnyStr]:
        """Waits for the end. The result has the output from the start, whether that was read or not.

        After `timeout` seconds it raises `WaitTimeoutError`, and the command runs on. Ctrl-C or
        the task's cancellation ends the command.
        """
        self._refuse_endless_wait()
        timeout = None if timeout is None else pause("timeout", timeout)
        try:
            with self._among(self._waiting):
                await self._changed.until(lambda: self._end, timeout)
        except BaseException:
            await self._abandon()
            raise
        if not (result := self._ended()):
            raise WaitTimeoutError(f"the command still runs after {timeout} seconds")
        return result

    async def cancel(self, grace: Duration = 0.25) -> Result[AnyStr]:
        """Sends SIGTERM to the command and what it started, and SIGKILL after `grace` seconds. Returns its result."""
        self._refuse_endless_wait()
        await self._stop(pause("grace", grace))
        return await self.wait()

    async def _stop(self, grace: float) -> None:
        if not self._end:
            with self._among(self._waiting), suppress(NotFoundError):
                await self._command.control("stop", {"grace_ms": round(grace * 1000)})

    async def _abandon(self) -> None:
        """Ends the command on the way out of a block, whose own error must not be hidden."""

        async def stop() -> None:
            self._abandoned = True
            self._changed.notify()
            with suppress(SallyportError):
                await self._stop(0.25)
                await self._changed.until(lambda: self._end, 5)

        if self._pid == os.getpid():  # a forked child leaves the block too
            await self._io.shielded(stop())

    def _refuse_endless_wait(self) -> None:
        if self._end:
            return
        if self._pid != os.getpid():
            raise ClosedError("a forked child cannot wait for its parent's command")
        if self._io.caller() is self._pumping:
            raise RuntimeError("an output callback cannot wait for its own command; to end that, use signal")

    async def _pump(self) -> None:
        self._pumping = self._io.caller()
        end: Result[Any] | BaseException = ClosedError("the event loop that read the command's output has ended")
        try:
            while piece := await self._command.receive():
                stream, data, lost = piece
                with self._guard:
                    self._unread.lose(stream, lost)
                    self._unread.add(stream, data)
                self._changed.notify()
                await self._changed.until(self._may_read_on)
            end = self._command.result()
        except Exception as error:
            end = error
        finally:
            try:
                await self._command.finish()
            finally:
                self._end = end
                self._changed.notify()

    async def _next_chunk(self) -> Chunk[AnyStr] | None:
        while True:
            with self._guard:
                ended = bool(self._end)
                if not self._pieces:
                    self._pieces.extend(self._take_unread().pieces(self._decoder, final=ended))
                chunk = Chunk(*self._pieces.popleft()) if self._pieces else None
            self._changed.notify()
            if chunk:
                return chunk
            if ended:
                self._ended()
                return None
            self._refuse_endless_wait()
            try:
                await self._changed.until(lambda: self._end or self._unread.size)
            except BaseException:
                await self._abandon()
                raise

    def _take_unread(self) -> Capture:
        unread, self._unread = self._unread, Capture(MAX_OUTPUT)
        return unread

    def _ended(self) -> Result[AnyStr] | None:
        """Returns the result if there is one, and raises what kept it from coming."""
        if isinstance(self._end, BaseException):
            raise self._end
        return self._end

    def _may_read_on(self) -> bool:
        # A loop whose own body waits for the command must not be waited for.
        # Nor must one whose thread or task is gone, as after wait_for(anext(chunks)), while anyone waits.
        paced = any(
            caller not in self._waiting and not (self._waiting and self._io.has_ended(caller))
            for caller in tuple(self._iterating)
        )
        return not paced or self._abandoned or self._unread.size < _READ_AHEAD

    @contextmanager
    def _among(self, callers: list[object]) -> Iterator[None]:
        callers.append(caller := self._io.caller())
        self._changed.notify()
        try:
            yield
        finally:
            callers.remove(caller)
            self._changed.notify()
