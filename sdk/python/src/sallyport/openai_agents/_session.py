"""One session's sandbox: its commands, files, ports and snapshots."""

from __future__ import annotations

import asyncio
import io
import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, Literal, cast

from agents.sandbox import ExecResult, ExposedPortEndpoint, User
from agents.sandbox.errors import (
    ExecTimeoutError,
    ExecTransportError,
    ExposedPortUnavailableError,
    WorkspaceArchiveReadError,
    WorkspaceArchiveWriteError,
    WorkspaceReadNotFoundError,
)
from agents.sandbox.session import BaseSandboxSession, SandboxSessionState
from agents.sandbox.session.pty_types import PtyExecUpdate

from .. import AsyncClient, AsyncSandbox, CommandOptions, Forward, SandboxOptions
from .._adapter import BAD_COMMAND, exit_code_for, paragraphs
from .._command import MAX_TIMEOUT
from ..errors import ClosedError, PathNotFoundError, SallyportError, SandboxUnavailableError
from ._mounts import mounts_below
from ._shells import Shells


class SallyportSandboxSessionState(SandboxSessionState):
    """What resuming needs. The sandbox is named after `session_id`, so a state can lead to no other."""

    type: Literal["sallyport"] = "sallyport"

    @property
    def sandbox_id(self) -> str:
        """The sandbox's name, for `Sandbox.attach` and the command line."""
        return f"agents-{self.session_id.hex}"


class SallyportSandboxSession(BaseSandboxSession):
    """A session of `SallyportSandboxClient`. `shutdown` removes its sandbox, unless the client has `keep`."""

    state: SallyportSandboxSessionState

    def __init__(self, state: SallyportSandboxSessionState, image: str | None, options: SandboxOptions) -> None:
        self.state = state
        self._image, self._options = image, options
        self._opened: AsyncSandbox | None = None
        self._env: dict[str, str] = {}
        self._cwd = "/"  # until the workspace exists
        self._started = False
        self._mounts: set[Path] = set()
        self._shells = Shells()
        self._forwards: dict[int, Forward] = {}

    @property
    def _box(self) -> AsyncSandbox:
        if self._opened is None:
            raise ClosedError("the session has been shut down; start or resume it")
        return self._opened

    async def start(self) -> None:
        self._started = False
        try:
            await super().start()
        except asyncio.CancelledError:  # which the framework does not count as a failure
            await self._after_start_failed()
            raise

    async def _ensure_backend_started(self) -> None:
        self._env = await self.state.manifest.environment.resolve()
        if self._opened and not await self._is_up():
            await self._shutdown_backend()
        if self._opened is None:
            options: SandboxOptions = {**self._options, "id": self.state.sandbox_id}
            self._opened = await AsyncSandbox.create(self._image, **options)
            if self._opened.created:
                self.state.workspace_root_ready = False
            self._set_start_state_preserved(self.state.workspace_root_ready)

    async def _prepare_backend_workspace(self) -> None:
        self._mounts = await mounts_below(self.state.manifest.root, self._box, self._options.get("mounts") or ())
        await self._box.files.mkdir(self.state.manifest.root)
        self._cwd = self.state.manifest.root

    async def _after_start(self) -> None:
        self._started = True
        self._set_start_state_preserved(True)  # for a second start

    async def _after_start_failed(self) -> None:
        # Nobody leaves a block that was not entered.
        if self._opened and self._opened.created and not self.state.workspace_root_ready:
            with suppress(SallyportError):
                await self._delete()

    async def _shutdown_backend(self) -> None:
        box, self._opened, self._cwd, self._forwards = self._opened, None, "/", {}
        if box:
            await (box.close() if self._options.get("keep") else box.remove())

    async def _delete(self) -> None:
        await self.shutdown()
        if self._options.get("keep"):
            o = self._options
            await AsyncClient(url=o.get("url"), key=o.get("key"), home=o.get("home")).remove(self.state.sandbox_id)

    async def running(self) -> bool:
        # The runner starts a session that it is given only if this is false.
        return self._cwd == self.state.manifest.root and self.state.workspace_root_ready and await self._is_up()

    async def _is_up(self) -> bool:
        try:
            return (await self._box.info()).state == "running"
        except (ClosedError, SandboxUnavailableError):
            return False

    async def exec(
        self,
        *command: str | Path,
        timeout: float | None = None,
        shell: bool | list[str] = True,
        user: str | User | None = None,
    ) -> ExecResult:
        """Runs a command as `user`, with no need for sudo. With a `shell`, what was blocked ends its stderr."""
        args = self._prepare_exec_command(*command, shell=shell, user=None)
        with _as_exec_errors(args):
            try:
                result = await self._box.run(args, text=False, **self._command_options(timeout, user))
            except BAD_COMMAND as error:
                return ExecResult(stdout=b"", stderr=str(error).encode(), exit_code=exit_code_for(error))
        if result.timed_out:
            raise ExecTimeoutError(command=args, timeout_s=timeout, context={"blocked": result.blocked_text()})
        # The framework's own commands, whose output it parses, have no shell.
        notes = paragraphs("[Earlier output was dropped.]" * result.truncated, result.blocked_text() if shell else "")
        stderr = b"\n".join(filter(None, [result.stderr, notes.encode()]))
        return ExecResult(stdout=result.stdout, stderr=stderr, exit_code=result.exit_code)

    async def _exec_internal(self, *command: str | Path, timeout: float | None = None) -> ExecResult:
        return await self.exec(*command, timeout=timeout, shell=False)

    def _command_options(self, timeout: float | None, user: str | User | None) -> CommandOptions:
        return {"cwd": self._cwd, "env": self._env, "user": _name(user), "timeout": timeout or MAX_TIMEOUT}

    def supports_pty(self) -> bool:
        return True

    async def pty_exec_start(
        self,
        *command: str | Path,
        timeout: float | None = None,
        shell: bool | list[str] = True,
        user: str | User | None = None,
        tty: bool = False,
        yield_time_s: float | None = None,
        max_output_tokens: int | None = None,
    ) -> PtyExecUpdate:
        args = self._prepare_exec_command(*command, shell=shell, user=None)
        options: CommandOptions = {**self._command_options(timeout, user), "pty": tty, "input": None if tty else b""}
        with _as_exec_errors(args):
            try:
                process = await self._box.start(args, **options)
            except BAD_COMMAND as error:
                return PtyExecUpdate(None, str(error).encode(), exit_code_for(error), None)
            return await self._shells.add(process, tty=tty, wait=yield_time_s, max_tokens=max_output_tokens)

    async def pty_write_stdin(
        self, *, session_id: int, chars: str, yield_time_s: float | None = None, max_output_tokens: int | None = None
    ) -> PtyExecUpdate:
        with _as_exec_errors(["write_stdin"]):
            return await self._shells.write(session_id, chars, wait=yield_time_s, max_tokens=max_output_tokens)

    async def pty_terminate_all(self) -> None:
        await self._shells.end_all()

    async def _validate_path_access(self, path: Path | str, *, for_write: bool = False) -> Path:
        return await self._validate_remote_path_access(path, for_write=for_write)

    async def read(self, path: Path, *, user: str | User | None = None) -> io.IOBase:
        checked = await self._validate_path_access(path)
        with _as_read_errors(path):
            return io.BytesIO(await self._box.files.read(checked, user=_name(user)))

    async def write(self, path: Path, data: io.IOBase, *, user: str | User | None = None) -> None:
        checked = await self._validate_path_access(path, for_write=True)
        with _as_write_errors(path):
            await self._box.files.write(checked, cast(IO[bytes], data), user=_name(user))

    def _persist_workspace_skip_relpaths(self) -> set[Path]:
        return super()._persist_workspace_skip_relpaths() | self._mounts

    def _workspace_resume_mount_skip_relpaths(self) -> set[Path]:
        return super()._workspace_resume_mount_skip_relpaths() | self._mounts

    async def _restore_snapshot_into_workspace_on_resume(self) -> None:
        self.state.workspace_root_ready = False  # so that, if this fails, the next start restores again
        await super()._restore_snapshot_into_workspace_on_resume()

    async def _persist_snapshot(self) -> None:
        # The framework also stops a session that has not started. Half a workspace must not replace the snapshot.
        if self._started:
            await super()._persist_snapshot()

    async def persist_workspace(self) -> io.IOBase:
        root = Path(self.state.manifest.root)
        exclude = ["/" + re.sub(r"[\\*?\[\]{}]", r"\\\g<0>", str(p)) for p in self._persist_workspace_skip_relpaths()]
        with ExitStack() as on_error, _as_read_errors(root):
            archive = on_error.enter_context(tempfile.TemporaryFile())
            await self._box.files.read_tar(root, archive, exclude=exclude)
            archive.seek(0)
            on_error.pop_all()
        return cast(io.IOBase, archive)

    async def hydrate_workspace(self, data: io.IOBase) -> None:
        root = Path(self.state.manifest.root)
        as_root = (await self.exec("id", "-u", shell=False)).stdout == b"0\n"  # nobody else can give files away
        with _as_write_errors(root):
            await self._box.files.write_tar(root, cast(IO[bytes], data), owners=as_root)

    async def _resolve_exposed_port(self, port: int) -> ExposedPortEndpoint:
        try:
            forward = self._forwards[port] = self._forwards.get(port) or await self._box.forward(port)
        except SallyportError as error:
            ports = self.state.exposed_ports
            raise ExposedPortUnavailableError(
                port=port, exposed_ports=ports, reason="backend_unavailable", cause=error
            ) from error
        return ExposedPortEndpoint(forward.host, forward.port)


def _name(user: str | User | None) -> str | None:
    return user.name if isinstance(user, User) else user


@contextmanager
def _as_exec_errors(args: Sequence[str]) -> Iterator[None]:
    try:
        yield
    except SallyportError as error:
        raise ExecTransportError(command=args, message=str(error), cause=error) from error


@contextmanager
def _as_read_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except PathNotFoundError as error:
        raise WorkspaceReadNotFoundError(path=path, cause=error) from error
    except SallyportError as error:
        raise WorkspaceArchiveReadError(path=path, context={"reason": str(error)}, cause=error) from error


@contextmanager
def _as_write_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except SallyportError as error:
        raise WorkspaceArchiveWriteError(path=path, message=str(error), cause=error) from error
