"""Sandboxes whose only way out is a proxy that you control.

from sallyport import Sandbox

with Sandbox("python:3.13-slim", presets=["pypi"]) as box:
    print(box.run("pip download requests").output)
"""

from ._client import AsyncClient
from ._command import CommandOptions
from ._files import AsyncFiles
from ._forward import Forward
from ._models import Blocked, FileInfo, Grant, Policy, Prompt, Record, SandboxInfo, Snapshot, Template, Totals
from ._options import ConnectOptions, Mount, SandboxOptions
from ._process import AsyncProcess
from ._prompts import Answer, OnPrompt
from ._results import Chunk, Outcome, Progress, Result
from ._sandbox import AsyncSandbox
from ._secret import Secret
from ._sync import Client, Files, Process, Sandbox
from .errors import (
    BrokenError,
    CannotStartError,
    CapacityError,
    ClosedError,
    CommandError,
    ConflictError,
    DaemonError,
    DirectoryNotEmptyError,
    FileError,
    ForbiddenError,
    ImageUnavailableError,
    InvalidPathError,
    InvalidRequestError,
    NoSpaceError,
    NotFoundError,
    NotSentError,
    PathExistsError,
    PathIsDirectoryError,
    PathNotDirectoryError,
    PathNotFoundError,
    PathPermissionError,
    PolicyWidenedError,
    ProgramNotExecutableError,
    ProgramNotFoundError,
    ProtocolError,
    SallyportError,
    SandboxExistsError,
    SandboxNotFoundError,
    SandboxStoppedError,
    SandboxUnavailableError,
    SandboxUnreachableError,
    StdinClosedError,
    TooLargeError,
    UnauthorizedError,
    UnsupportedError,
    VariableUnsetError,
    WaitTimeoutError,
)

__all__ = [
    "Answer",
    "AsyncClient",
    "AsyncFiles",
    "AsyncProcess",
    "AsyncSandbox",
    "Blocked",
    "BrokenError",
    "CannotStartError",
    "CapacityError",
    "Chunk",
    "Client",
    "ClosedError",
    "CommandError",
    "CommandOptions",
    "ConflictError",
    "ConnectOptions",
    "DaemonError",
    "DirectoryNotEmptyError",
    "FileError",
    "FileInfo",
    "Files",
    "ForbiddenError",
    "Forward",
    "Grant",
    "ImageUnavailableError",
    "InvalidPathError",
    "InvalidRequestError",
    "Mount",
    "NoSpaceError",
    "NotFoundError",
    "NotSentError",
    "OnPrompt",
    "Outcome",
    "PathExistsError",
    "PathIsDirectoryError",
    "PathNotDirectoryError",
    "PathNotFoundError",
    "PathPermissionError",
    "Policy",
    "PolicyWidenedError",
    "Process",
    "ProgramNotExecutableError",
    "ProgramNotFoundError",
    "Progress",
    "Prompt",
    "ProtocolError",
    "Record",
    "Result",
    "SallyportError",
    "Sandbox",
    "SandboxExistsError",
    "SandboxInfo",
    "SandboxNotFoundError",
    "SandboxOptions",
    "SandboxStoppedError",
    "SandboxUnavailableError",
    "SandboxUnreachableError",
    "Secret",
    "Snapshot",
    "StdinClosedError",
    "Template",
    "TooLargeError",
    "Totals",
    "UnauthorizedError",
    "UnsupportedError",
    "VariableUnsetError",
    "WaitTimeoutError",
]
