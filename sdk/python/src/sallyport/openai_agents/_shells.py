"""The commands of the model's shell tools, which may outlast the call that started them."""

from __future__ import annotations

import time
from contextlib import suppress
from dataclasses import dataclass

from agents.sandbox.errors import PtySessionNotFoundError
from agents.sandbox.session import pty_types
from agents.sandbox.session.pty_types import PtyExecUpdate

from .. import AsyncProcess
from .._adapter import paragraphs
from ..errors import SallyportError, StdinClosedError

# A sandbox runs 64 commands at once, and file tools need some of those.
MAX_SHELLS = 48


@dataclass
class _Shell:
    process: AsyncProcess[str]
    tty: bool
    last_used: float


class Shells:
    """A session's commands, by the numbers that the model knows them by."""

    def __init__(self) -> None:
        self._shells: dict[int, _Shell] = {}

    async def add(
        self, process: AsyncProcess[str], *, tty: bool, wait: float | None, max_tokens: int | None
    ) -> PtyExecUpdate:
        """Takes over a command, and returns its first output. Past MAX_SHELLS, a long unused one is ended."""
        number = pty_types.allocate_pty_process_id(set(self._shells))
        self._shells[number] = _Shell(process, tty, time.monotonic())
        try:
            if len(self._shells) > MAX_SHELLS:
                uses = [(n, s.last_used, s.process.exit_code is not None) for n, s in self._shells.items()]
                if (unused := pty_types.process_id_to_prune_from_meta(uses)) is not None:
                    await self._end(unused)
            wait_ms = pty_types.clamp_pty_yield_time_ms(10_000 if wait is None else int(wait * 1000))
            return await self._collect(number, process, wait_ms, max_tokens)
        except BaseException:
            await self._end(number)  # nobody has learnt its number
            raise

    async def write(self, number: int, chars: str, *, wait: float | None, max_tokens: int | None) -> PtyExecUpdate:
        """Types into a command, and returns its new output."""
        if not (shell := self._shells.get(number)):
            raise PtySessionNotFoundError(session_id=number)
        shell.last_used = time.monotonic()
        if chars:
            if not shell.tty:
                raise RuntimeError("stdin is not available for this process")  # the tool looks for these words
            with suppress(StdinClosedError):
                await shell.process.write(chars)
        wait_ms = pty_types.resolve_pty_write_yield_time_ms(
            yield_time_ms=250 if wait is None else int(wait * 1000), input_empty=not chars
        )
        return await self._collect(number, shell.process, wait_ms, max_tokens)

    async def end_all(self) -> None:
        while self._shells:
            await self._end(next(iter(self._shells)))

    async def _collect(
        self, number: int, process: AsyncProcess[str], wait_ms: int, max_tokens: int | None
    ) -> PtyExecUpdate:
        progress = await process.poll(wait_ms / 1000)
        if progress.exit_code is not None:
            self._shells.pop(number, None)
        output, tokens = pty_types.truncate_text_by_tokens(progress.output, max_tokens)
        dropped = "[Earlier output was dropped.]" if progress.truncated else ""
        timed_out = "The command timed out, and was ended." if progress.timed_out else ""
        return PtyExecUpdate(
            process_id=number if progress.exit_code is None else None,
            output=paragraphs(dropped, output, timed_out, progress.blocked_text()).encode(),
            exit_code=progress.exit_code,
            original_token_count=tokens,
        )

    async def _end(self, number: int) -> None:
        if shell := self._shells.pop(number, None):
            with suppress(SallyportError):  # such as that its sandbox is gone
                await shell.process.cancel()
