"""One command, from its start to its exit: the protocol under `run` and `start`."""

from __future__ import annotations

import binascii
import json
import logging
import math
import os
import re
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypedDict

from ._connection import Call, Connection, Retry, is_transient
from ._io import Read
from ._models import Blocked, parse_all
from ._output import STREAMS, Capture, Decoder
from ._results import Result, Stream
from ._source import Content, Data, reader, to_bytes
from ._wire import Duration, present, refuse_unknown, seconds
from .errors import (
    BrokenError,
    InvalidRequestError,
    ProtocolError,
    SallyportError,
    SandboxNotFoundError,
    SandboxStoppedError,
    StdinClosedError,
    WaitTimeoutError,
    _from_reply,
)

if TYPE_CHECKING:
    from ._http import Reply

Cmd = str | Sequence[str | os.PathLike[str]]
"""A line for the sandbox's shell, or a program and its arguments."""

MAX_OUTPUT = 16 << 20
MAX_TIMEOUT = 30 * 24 * 3600
_MAX_INLINE_INPUT = 256 << 10  # up to this, input travels with the request that starts the command
_WORTH_FORGETTING = 1 << 20  # past this much output, a request to free the sandbox's copy pays
_SILENCE = 75.0  # a stream has a heartbeat every 30 seconds
_OVERTIME = 30.0
_SURROGATE = re.compile("[\ud800-\udfff]")

_log = logging.getLogger("sallyport")


class CommandOptions(TypedDict, total=False):
    """The keywords that `run` and `start` share."""

    input: Content | None
    """All of stdin, which is closed after it. It is sent while the output is read."""
    cwd: str | os.PathLike[str] | None
    env: Mapping[str, str] | None
    """Variables to add to the sandbox's."""
    user: str | None
    """USER or USER:GROUP, by name or number."""
    timeout: Duration | None
    """How long it may run. Then it is ended, and its result has `timed_out`."""
    max_output: int | None
    """How many bytes of each stream's end the result keeps. The default is 16 MiB. Callbacks get everything."""
    on_output: Callable[[Any], object] | None
    """Gets each piece of either stream as it arrives. If a callback raises, the command is ended."""
    on_stdout: Callable[[Any], object] | None
    on_stderr: Callable[[Any], object] | None
    pty: bool | tuple[int, int]
    """Run in a terminal, of (rows, columns) or 24 by 80. All output is then stdout."""
    reason: str | None
    """Why it needs the network. A person sees this with its prompts."""


class Command:
    """A command under an id of our choice, so that any request about it can be repeated.

    One thread or task calls `open`, `receive` and `finish`. Any may call the rest.
    """

    def __init__(self, connection: Connection, cmd: Cmd, options: CommandOptions, *, text: bool, close: bool) -> None:
        """`close` says what becomes of stdin if there is no input."""
        refuse_unknown(options, CommandOptions)
        self.id = "py-" + os.urandom(12).hex()
        self.text = text
        self._connection, self._io, self._options = connection, connection.io, options
        self._request = {"process_id": self.id, **_exec_request(cmd, options)}

        self._written: int | None = 0  # None if it has to be asked for
        self._writing = self._io.lock()
        self._input: Read | None = None
        self._input_error: Exception | None = None
        self._cancel_feeding: Callable[[], object] = lambda: None
        content = options.get("input")
        if content is None:
            self._request["close_stdin"] = close
        elif isinstance(content, Data) and len(content) <= _MAX_INLINE_INPUT:
            self._request.update(input=binascii.b2a_base64(to_bytes(content), newline=False).decode(), close_stdin=True)
            self._written = None
        else:
            self._input = reader(content, self._io)

        limit = options.get("max_output")
        if limit is not None and limit < 0:
            raise ValueError(f"max_output must not be negative, and is {limit}")
        self._capture = Capture(MAX_OUTPUT if limit is None else limit)
        self._decoder = Decoder(text)
        self._offsets = dict.fromkeys(STREAMS, 0)
        self._reply: Reply | None = None
        self._retry = Retry(connection)
        self._sent = self._started = False
        self._time_left = self._request.get("timeout_ms", math.inf) / 1000 + _OVERTIME
        self._exit: dict[str, Any] | None = None

    async def open(self) -> None:
        """Starts the command. Whatever comes of that, `finish` must follow."""
        self._sent = True
        try:
            while (await self._next_event()).get("type") != "start":
                pass
        except SallyportError as error:
            self._sent = error.status is None or error.status >= 500
            raise
        self._started = True
        if self._input:
            self._cancel_feeding = self._io.spawn(self._feed(self._input))

    async def receive(self) -> tuple[Stream, bytes, int] | None:
        """Returns the next output, with how many bytes were lost before it, or None after the exit."""
        while self._exit is None:
            event = await self._next_event()
            if (stream := event.get("type")) in STREAMS:
                data = _output_of(event)
                end = event.get(f"{stream}_offset", self._offsets[stream] + len(data))
                lost, self._offsets[stream] = max(0, end - len(data) - self._offsets[stream]), end
                self._capture.lose(stream, lost)
                self._capture.add(stream, data)
                await self._report(stream, data)
                return stream, data, lost
            if stream == "exit":
                await self._exited(event)
        if self._input_error:
            raise self._input_error
        return None

    def result(self) -> Result[Any]:
        """Returns the result, once `receive` has returned None."""
        if self._exit is None or not isinstance(self._exit.get("exit_code"), int):
            raise ProtocolError("the command ended without an exit code")
        return Result(
            **self._capture.fields(Decoder(self.text), final=True),
            exit_code=self._exit["exit_code"],
            timed_out=self._exit.get("timed_out", False),
            duration=self._exit.get("wall_time_ms", 0) / 1000,
            blocked=parse_all(Blocked, self._exit.get("blocked")),
            blocked_incomplete=self._exit.get("blocked_incomplete", False),
        )

    async def finish(self) -> None:
        """Frees the connection, and kills the command unless it has ended."""
        self._cancel_feeding()
        try:
            if (self._exit is None and self._sent) or sum(self._offsets.values()) > _WORTH_FORGETTING:
                await self._io.shielded(self.kill())
        finally:
            await self._hang_up()

    async def kill(self) -> None:
        """Ends the command and has the sandbox forget it. A failure is logged, so as to hide no other."""
        call = Call("DELETE", f"processes/{self.id}", repeatable=True, timeout=10, patience=5, cleanup=True)
        # If its start was not confirmed, this request may overtake that one.
        for pause in (0,) if self._started else (0, 0.1, 0.4):
            await self._io.sleep(pause)
            try:
                await self._connection.call(call)
            except SallyportError as error:
                if error.code == "unknown_process":
                    continue
                if not isinstance(error, (SandboxNotFoundError, SandboxStoppedError)):
                    _log.warning("a command may still be running: %s", error)
            return

    async def write(self, content: Content, *, close: bool = False) -> None:
        """Appends to stdin. Each piece names its offset, so one that is sent again is not written twice."""
        async with self._writing:
            await self._write_all(reader(content, self._io), close=close)

    async def control(self, action: str, body: Mapping[str, Any], *, repeatable: bool = True) -> dict[str, Any]:
        """Posts to one of the process's routes."""
        return await self._connection.call(Call("POST", f"processes/{self.id}/{action}", body, repeatable=repeatable))

    async def _write_all(self, read: Read, *, close: bool) -> None:
        call = Call("PUT", f"processes/{self.id}/stdin", repeatable=True, timeout=None)
        if self._written is None:
            self._written = int((await self._connection.call(replace(call, body=b"")))["stdin_offset"])
        while piece := await read():
            offset, self._written = self._written, None  # if this is interrupted, any part of it may have arrived
            await self._connection.call(replace(call, query={"offset": offset}, body=piece))
            self._written = offset + len(piece)
        if close:
            with suppress(StdinClosedError):
                await self._connection.call(replace(call, query={"offset": self._written, "close": True}, body=b""))

    async def _feed(self, read: Read) -> None:
        try:
            async with self._writing:
                await self._write_all(read, close=True)
        except StdinClosedError:
            pass  # a command need not read all of its input
        except Exception as error:
            if self._exit is None:
                # Closing stdin would have the command take half of its input for the whole.
                self._input_error = error
                await self.kill()

    async def _report(self, stream: Stream, data: bytes, *, final: bool = False) -> None:
        own = self._options.get("on_stdout") if stream == "stdout" else self._options.get("on_stderr")
        callbacks = [callback for callback in (own, self._options.get("on_output")) if callback]
        if callbacks and (piece := self._decoder.decode(stream, data, final=final)):
            for callback in callbacks:
                await self._io.settle(callback(piece))

    async def _exited(self, event: dict[str, Any]) -> None:
        self._exit = event
        if self._reply:
            with suppress(BrokenError):
                await self._reply.read()  # the body's end, after which the connection can be used again
        for stream in STREAMS:
            self._capture.lose(stream, max(0, event.get(f"{stream}_offset", 0) - self._offsets[stream]))
            await self._report(stream, b"", final=True)

    async def _next_event(self) -> dict[str, Any]:
        """Returns the stream's next event, and resumes the stream if it has broken."""
        while True:
            try:
                return await self._read_event()
            except SallyportError as error:
                await self._hang_up()
                if self._input_error:
                    raise self._input_error from None
                if not is_transient(error) and error.code != "too_many_processes":  # one may soon end
                    raise
                await self._retry.after(error)

    async def _read_event(self) -> dict[str, Any]:
        if self._time_left < 0:
            raise WaitTimeoutError("the sandbox has not ended the command at its timeout")
        if self._reply is None:
            self._reply = await self._connection.open_once(self._stream_call())
        began = time.monotonic()
        try:
            event = await self._reply.event()
        finally:
            self._time_left -= time.monotonic() - began  # what the caller spends on the output does not count
        if event is None:
            raise BrokenError("the command's stream ended early")
        if event.get("type") == "error":
            raise _from_reply(None, event)
        if event.get("type") != "start":
            self._retry.reset()
        return event

    def _stream_call(self) -> Call:
        if not self._started:
            return Call("POST", "exec/stream", self._request, timeout=_SILENCE)
        offsets = {f"{stream}_offset": offset for stream, offset in self._offsets.items()}
        return Call("GET", f"processes/{self.id}/stream", query=offsets, timeout=_SILENCE)

    async def _hang_up(self) -> None:
        reply, self._reply = self._reply, None
        if reply:
            await reply.close()


def _output_of(event: Mapping[str, Any]) -> bytes:
    try:
        return binascii.a2b_base64(event.get("data", ""))
    except ValueError as error:
        raise ProtocolError(f"the command's output is not base64: {error}") from error


def _exec_request(cmd: Cmd, options: CommandOptions) -> dict[str, Any]:
    if not cmd:
        raise InvalidRequestError("the command is empty")
    cwd, timeout, pty = options.get("cwd"), options.get("timeout"), options.get("pty")
    rows, cols = pty if isinstance(pty, tuple) else (None, None)
    request = present(
        command=cmd if isinstance(cmd, str) else None,
        args=None if isinstance(cmd, str) else [os.fsdecode(arg) for arg in cmd],
        dir=None if cwd is None else os.fspath(cwd),
        env=dict(options.get("env") or {}) or None,
        user=options.get("user"),
        timeout_ms=None if timeout is None else math.ceil(seconds("timeout", timeout) * 1000),
        terminal=bool(pty) or None,
        rows=rows,
        cols=cols,
        reason=options.get("reason"),
        encoding="base64",
        max_output_bytes=MAX_OUTPUT,  # a resumed stream can go back this far, past whatever was on its way
    )
    if _SURROGATE.search(json.dumps(request, ensure_ascii=False)):  # the daemon would make U+FFFD of it
        raise InvalidRequestError(
            "the command, its directory or a variable has a lone surrogate, which is not UTF-8; "
            "pass other bytes as input"
        )
    return request
