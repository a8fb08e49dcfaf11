"""What a command leaves behind."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, AnyStr, Generic, Literal

from ._models import Blocked
from .errors import CommandError

Stream = Literal["stdout", "stderr"]

_NEXT_STEP = {
    "waiting": "The user has been asked. Try again once they have answered.",
    "allowed": "It has been allowed since. Try again.",
    "refused": "No prompt is waiting, so do not wait. If you need it, tell the user why.",
}


@dataclass(frozen=True)
class Chunk(Generic[AnyStr]):
    """A piece of output as it arrived. It need not be a whole line."""

    stream: Stream
    data: AnyStr


@dataclass(frozen=True, kw_only=True)
class Outcome(Generic[AnyStr]):
    """What `Result` and `Progress` share.

    Attributes:
        output: Both streams, in the order of their arrival.
        stdout_dropped: How many bytes are missing from `stdout`, whose end is what is kept.
        stderr_dropped: The same for `stderr`.
        blocked: What the policy stopped meanwhile, in any process of the sandbox.
        blocked_incomplete: Whether `blocked` may lack some.
    """

    stdout: AnyStr
    stderr: AnyStr
    output: AnyStr = field(repr=False)
    stdout_dropped: int = field(default=0, repr=False)
    stderr_dropped: int = field(default=0, repr=False)
    timed_out: bool = False
    blocked: Sequence[Blocked] = ()
    blocked_incomplete: bool = field(default=False, repr=False)

    @property
    def truncated(self) -> bool:
        """Whether some output is missing."""
        return bool(self.stdout_dropped or self.stderr_dropped)

    def blocked_text(self) -> str:
        """Tells a model what was blocked, why, and whether to wait. It is "" if nothing was."""
        lines = ["The sandbox's network policy blocked these while the command ran:"] if self.blocked else []
        lines += (
            f"- {_destination(b)}: {b.detail} ({b.reason}). {_NEXT_STEP.get(b.state, '')}".rstrip()
            for b in self.blocked
        )
        if self.blocked_incomplete:
            lines.append("[The list of what was blocked may be incomplete.]")
        return "\n".join(lines)


@dataclass(frozen=True, kw_only=True)
class Result(Outcome[AnyStr]):
    """A command that has ended. `exit_code` is 128+n after signal n, and `duration` is in seconds."""

    exit_code: int
    duration: float = field(default=0.0, repr=False)

    @property
    def ok(self) -> bool:
        """Whether it ended in time, with exit code 0."""
        return self.exit_code == 0 and not self.timed_out

    def check(self) -> Result[AnyStr]:
        """Returns the result if it is `ok`, and otherwise raises `CommandError`."""
        if not self.ok:
            raise _failure(self)
        return self


@dataclass(frozen=True, kw_only=True)
class Progress(Outcome[AnyStr]):
    """What a process has done since it was last polled. `exit_code` is None while it runs."""

    exit_code: int | None


def _failure(result: Result[Any]) -> CommandError:
    # The command may hold credentials, so it is left out. repr keeps the output from driving a terminal.
    lines = ["the command timed out" if result.timed_out else f"the command ended with exit code {result.exit_code}"]
    if result.output:
        lines.append(f"Its output ends with {result.output[-500:]!r}")
    error = CommandError("\n".join([*lines, result.blocked_text()]).rstrip())
    error.result = result
    return error


def _destination(b: Blocked) -> str:
    if not b.host or not b.port:
        return b.host or "some traffic"
    address = f"[{b.host}]:{b.port}" if ":" in b.host else f"{b.host}:{b.port}"
    return f"{b.method} {address}{b.path}" if b.method else address
