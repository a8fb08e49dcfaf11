"""What the SDK raises. Each class stands for one or a few of the API's error codes.

A mistake in the arguments that is seen before any request is a plain TypeError or ValueError.
One in text that a model may have written, such as a command, is an `InvalidRequestError`.
"""

from __future__ import annotations

import errno
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

if TYPE_CHECKING:
    from ._results import Result


class SallyportError(Exception):
    """The base of all the SDK's errors, and the class of a code that it does not know.

    Attributes:
        code: The API's stable word for the cause, or "" if the daemon did not report it.
        status: The HTTP status, or None if there was no reply.
        path: The file that it is about, if any.
        variables: The config file's variables that have no value.
    """

    codes: ClassVar[tuple[str, ...]] = ()

    code: str = ""
    status: int | None = None
    path: str | None = None
    variables: Sequence[str] = ()

    def __str__(self) -> str:
        return str(self.args[0]) if self.args else ""


class DaemonError(SallyportError):
    """The daemon could not be started or reached, or did not answer in time."""


class NotSentError(DaemonError):
    """No connection could be made, so the request had no effect."""


class BrokenError(DaemonError):
    """The connection broke or fell silent, so the request may or may not have had its effect."""


class ProtocolError(SallyportError):
    """A reply made no sense."""

    codes = ("bad_reply",)


class ClosedError(SallyportError):
    """The object was used after `close`, or before it had a sandbox."""


class InvalidRequestError(SallyportError, ValueError):
    """The daemon refused an argument, or it cannot be sent."""

    codes = ("invalid_request",)


class VariableUnsetError(SallyportError):
    """The config file uses a variable that is not set."""

    codes = ("variable_unset",)


class UnauthorizedError(SallyportError):
    """The key is missing or wrong."""

    codes = ("unauthorized",)


class ForbiddenError(SallyportError):
    """The caller may not do this."""

    codes = ("forbidden",)


class PolicyWidenedError(ForbiddenError):
    """The request asks for more than the template or the sandbox has."""

    codes = ("policy_widened",)


class UnsupportedError(SallyportError):
    """The daemon, the runtime or the sandbox's agent cannot do this."""

    codes = ("unsupported",)


class NotFoundError(SallyportError):
    """There is no such snapshot, template, process or prompt."""

    codes: ClassVar[tuple[str, ...]] = (
        "not_found",
        "snapshot_not_found",
        "template_not_found",
        "unknown_process",
        "prompt_not_found",
    )


class ConflictError(SallyportError):
    """The request does not fit the present state."""

    codes: ClassVar[tuple[str, ...]] = ("conflict", "busy", "process_differs", "prompt_answered", "prompt_changed")


class SandboxExistsError(ConflictError):
    """The id is taken, by someone else's sandbox or by one with other settings."""

    codes = ("sandbox_exists", "sandbox_differs")


class SandboxUnavailableError(SallyportError):
    """The sandbox is gone, stopped or out of reach. Its subclasses say which."""


class SandboxNotFoundError(SandboxUnavailableError, NotFoundError):
    """The sandbox does not exist, or no longer does."""

    codes = ("sandbox_not_found", "sandbox_removed")


class SandboxStoppedError(SandboxUnavailableError):
    """The sandbox exists, but does not run."""

    codes = ("sandbox_stopped",)


class SandboxUnreachableError(SandboxUnavailableError):
    """The daemon has no contact with the sandbox."""

    codes = ("sandbox_unreachable", "end_unconfirmed")


class ImageUnavailableError(SallyportError):
    """The engine neither has the image nor can pull it."""

    codes = ("image_unavailable",)


class CapacityError(SallyportError):
    """A limit on sandboxes, requests, processes or snapshots is reached."""

    codes = ("no_capacity", "too_many_requests", "too_many_processes", "snapshot_quota")


class TooLargeError(SallyportError):
    """A request, a file or a folder is over its limit."""

    codes = ("too_large",)


class CannotStartError(SallyportError):
    """The command's user, directory, shell or program does not exist."""

    codes = ("cannot_start",)


class WaitTimeoutError(SallyportError, TimeoutError):
    """The time to wait for a command has passed."""


class CommandError(SallyportError):
    """A command that was run with `check=True` failed or timed out. `result` has its output."""

    result: Result[Any]


class _SystemError(SallyportError, OSError):
    """An error that has a counterpart among Python's own."""

    _errno: ClassVar[int] = errno.EIO

    def __init__(self, *args: object) -> None:
        super().__init__(*args)
        self.errno = self._errno


class StdinClosedError(_SystemError, BrokenPipeError):
    """The command has ended, or its stdin is closed."""

    codes, _errno = ("stdin_closed",), errno.EPIPE


class ProgramNotFoundError(CannotStartError, _SystemError, FileNotFoundError):
    """The first of a list of arguments names no program. A shell would exit with 127."""

    codes, _errno = ("program_not_found",), errno.ENOENT


class ProgramNotExecutableError(CannotStartError, _SystemError, PermissionError):
    """The first of a list of arguments cannot be run. A shell would exit with 126."""

    codes, _errno = ("program_not_executable",), errno.EACCES


class FileError(_SystemError):
    """A file operation failed. The subclasses are also the builtin errors for their causes."""

    codes: ClassVar[tuple[str, ...]] = ("io_error", "not_a_file", "invalid_archive")


class InvalidPathError(FileError):
    """The path is malformed."""

    codes, _errno = ("invalid_path",), errno.EINVAL


class PathNotFoundError(FileError, FileNotFoundError):
    """There is nothing at the path."""

    codes, _errno = ("file_not_found",), errno.ENOENT


class PathExistsError(FileError, FileExistsError):
    """There is already something at the path."""

    codes, _errno = ("already_exists",), errno.EEXIST


class PathPermissionError(FileError, PermissionError):
    """The user may not do this to the path, or its file system is read-only."""

    codes, _errno = ("permission_denied", "read_only"), errno.EACCES


class PathIsDirectoryError(FileError, IsADirectoryError):
    """The path is a directory."""

    codes, _errno = ("is_directory",), errno.EISDIR


class PathNotDirectoryError(FileError, NotADirectoryError):
    """The path, or one of its parents, is not a directory."""

    codes, _errno = ("not_a_directory",), errno.ENOTDIR


class DirectoryNotEmptyError(FileError):
    """The directory has entries."""

    codes, _errno = ("not_empty",), errno.ENOTEMPTY


class NoSpaceError(FileError):
    """The sandbox's disk is full."""

    codes, _errno = ("no_space",), errno.ENOSPC


_BY_CODE = {
    code: cls
    for cls in list(globals().values())
    if isinstance(cls, type) and issubclass(cls, SallyportError)
    for code in vars(cls).get("codes", ())
}


def _from_reply(status: int | None, body: Mapping[str, Any]) -> SallyportError:
    """Returns the error for the JSON body of a failed request."""
    code = str(body.get("code") or "")
    error = _BY_CODE.get(code, SallyportError)(body.get("error") or f"the daemon replied with status {status}")
    error.code, error.status, error.path = code, status, body.get("path")
    error.variables = tuple(body.get("variables") or ())
    return error
