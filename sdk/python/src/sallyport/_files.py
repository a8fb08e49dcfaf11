"""A sandbox's files."""

from __future__ import annotations

import builtins
import os
import stat
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import IO as File
from typing import Any

from ._connection import Call, Connection
from ._io import T, drive
from ._models import FileInfo, Totals, parse, parse_all
from ._source import PIECE, Content, Data, reader, to_bytes
from ._wire import present, strings
from .errors import TooLargeError

Path = str | os.PathLike[str]

MAX_READ = 256 << 20
MAX_DOWNLOAD = 64 << 30
_MAX_LISTING = 10_000


class AsyncFiles:
    """The files of a sandbox, as `box.files`.

    A path may lead anywhere in the sandbox, and a relative one starts at /workspace. `user` is
    whose rights to use, and the default is the sandbox's user. Failures are `FileError`s, which
    are also Python's own, such as FileNotFoundError.
    """

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    async def read(self, path: Path, *, limit: int = MAX_READ, user: str | None = None) -> bytes:
        """Returns a file's content. Past `limit` bytes it stops, and raises `TooLargeError`."""
        reply = await self._connection.open(_stream("GET", "content", path, user))
        content = bytearray()
        try:
            while piece := await reply.read():
                content += piece
                if len(content) > limit:
                    raise TooLargeError(f"{os.fspath(path)!r} has more than {limit} bytes; raise limit, or download it")
        finally:
            await reply.close()
        return bytes(content)

    async def read_text(
        self,
        path: Path,
        *,
        encoding: str = "utf-8",
        errors: str = "strict",
        limit: int = MAX_READ,
        user: str | None = None,
    ) -> str:
        """Returns a file's text, with its line endings as they are."""
        return (await self.read(path, limit=limit, user=user)).decode(encoding, errors)

    async def write(
        self, path: Path, content: Content, *, mode: int | None = None, append: bool = False, user: str | None = None
    ) -> int:
        """Writes a file, making its parents, and returns the number of bytes. A file that exists keeps its mode."""
        whole = isinstance(content, Data) and len(content) <= PIECE
        body = to_bytes(content) if whole and isinstance(content, Data) else reader(content, self._connection.io)
        query = {"mode": _octal(mode), "append": append or None}
        call = _stream("PUT", "content", path, user, query, body=body, repeatable=whole and not append)
        return int((await self._connection.call(call))["bytes"])

    async def upload(self, local: Path, path: Path, *, exclude: Iterable[str] = (), user: str | None = None) -> Totals:
        """Copies a local file to `path`, or a folder's contents into it. Links within a folder stay links.

        A pattern in `exclude` matches names at any depth or, if it has a slash, paths from the folder,
        where ** spans directories.
        """
        from ._bulk import FileBody
        from ._pack import pack

        def upload(connection: Connection) -> Totals:
            files = AsyncFiles(connection)
            if os.path.isdir(local):
                return drive(files.write_tar(path, pack(os.fspath(local), strings(exclude)), user=user))
            with open(local, "rb") as file:
                found = os.fstat(file.fileno())
                mode = found.st_mode & 0o777
                if not stat.S_ISREG(found.st_mode) or found.st_size <= PIECE:  # in /proc and /sys a size means nothing
                    return Totals(entries=1, bytes=drive(files.write(path, file, mode=mode, user=user)))
                body = FileBody(file, found.st_size, connection.refuse_closed)
                call = _stream("PUT", "content", path, user, {"mode": _octal(mode)}, body=body, bulk=True)
                return Totals(entries=1, bytes=int(drive(connection.call(call))["bytes"]))

        return await self._blocking(upload)

    async def download(
        self,
        path: Path,
        local: Path,
        *,
        exclude: Iterable[str] = (),
        limit: int = MAX_DOWNLOAD,
        user: str | None = None,
    ) -> Totals:
        """Copies a file to `local`, or a folder's contents into it, up to `limit` bytes.

        Whatever the sandbox sends, nothing is written outside `local` and no file is left half
        written. Special files, and links that could lead outside, are skipped and counted.
        """
        from ._unpack import unpack, write_file

        target, info = os.fspath(local), await self.stat(path, user=user)
        if info.type == "directory":
            call = _stream("GET", "tar", path, user, {"follow": True, "contents": True, "exclude": strings(exclude)})
            return await self._receive(call, lambda pieces: unpack(pieces, target, limit))
        call = _stream("GET", "content", path, user)
        return await self._receive(call, lambda pieces: write_file(pieces, target, info.mode, limit))

    async def read_tar(
        self,
        path: Path,
        into: File[bytes],
        *,
        contents: bool = True,
        exclude: Iterable[str] = (),
        limit: int = MAX_DOWNLOAD,
        user: str | None = None,
    ) -> int:
        """Writes a tar of a folder's contents to an open file, and returns its size.

        Without `contents`, `path` itself is the top entry. The tar is as hostile as the sandbox.
        """

        def copy(pieces: Iterator[bytes]) -> int:
            size = 0
            for piece in pieces:
                if (size := size + len(piece)) > limit:
                    raise TooLargeError(f"the archive has more than {limit} bytes; raise limit if you expect that")
                into.write(piece)
            return size

        query = {"contents": contents or None, "exclude": strings(exclude)}
        return await self._receive(_stream("GET", "tar", path, user, query), copy)

    async def write_tar(self, path: Path, tar: Content, *, owners: bool = False, user: str | None = None) -> Totals:
        """Extracts a tar into the directory `path`, which is made if need be. `owners` keeps the archive's owners."""
        call = _stream("PUT", "tar", path, user, {"owners": owners or None}, body=reader(tar, self._connection.io))
        return parse(Totals, await self._connection.call(call))

    async def list(self, path: Path = ".", *, depth: int = 1, user: str | None = None) -> builtins.list[FileInfo]:
        """Returns a directory's entries, `depth` levels down. Past 10,000 it raises `TooLargeError`."""
        listing = await self._post("list", path, user, depth=depth, max_results=_MAX_LISTING)
        if listing.get("truncated"):
            raise TooLargeError(f"{os.fspath(path)!r} has too many entries to list; lower depth, or run find")
        return parse_all(FileInfo, listing.get("entries"))

    async def stat(self, path: Path, *, follow: bool = True, user: str | None = None) -> FileInfo:
        """Describes a file. Without `follow`, a link is described itself."""
        return parse(FileInfo, await self._post("stat", path, user, follow=follow))

    async def exists(self, path: Path, *, follow: bool = True, user: str | None = None) -> bool:
        """Reports whether there is anything at the path. Without `follow`, a broken link counts."""
        return bool((await self._post("exists", path, user, follow=follow))["exists"])

    async def mkdir(self, path: Path, *, mode: int | None = None, user: str | None = None) -> None:
        """Makes a directory and its parents, unless it exists."""
        await self._post("mkdir", path, user, mode=_octal(mode))

    async def remove(self, path: Path, *, recursive: bool = False, user: str | None = None) -> None:
        """Removes a file, a link or an empty directory, or with `recursive` any directory."""
        await self._post("delete", path, user, repeatable=False, recursive=recursive)

    async def rename(self, path: Path, to: Path, *, overwrite: bool = False, user: str | None = None) -> None:
        """Moves a file or directory to the path `to`, which must be free unless `overwrite` is set."""
        await self._post("rename", path, user, repeatable=False, to=os.fspath(to), overwrite=overwrite)

    async def _post(
        self, route: str, path: Path, user: str | None, *, repeatable: bool = True, **fields: Any
    ) -> dict[str, Any]:
        body = present(path=os.fspath(path), user=user, **fields)
        call = Call("POST", f"files/{route}", body, query={"reach": "sandbox"}, repeatable=repeatable)
        return await self._connection.call(call)

    async def _receive(self, call: Call, consume: Callable[[Iterator[bytes]], T]) -> T:
        """Gives a reply's body to blocking code."""

        def receive(connection: Connection) -> T:
            reply = drive(connection.open(replace(call, bulk=True)))
            try:
                return consume(iter(lambda: drive(reply.read()), b""))
            finally:
                drive(reply.close())

        return await self._blocking(receive)

    async def _blocking(self, transfer: Callable[[Connection], T]) -> T:
        """Runs a transfer that uses local files. Under asyncio it gets a thread, and a cancellation breaks it off."""
        twin = self._connection.twin()
        try:
            return await self._connection.io.offload(lambda: transfer(twin))
        finally:
            drive(twin.close())


def _stream(
    method: str, route: str, path: Path, user: str | None, query: dict[str, Any] | None = None, **rest: Any
) -> Call:
    query = {"reach": "sandbox", "path": os.fspath(path), "user": user, **(query or {})}
    return Call(method, f"files/{route}", query=query, timeout=600, **rest)


def _octal(mode: int | None) -> str | None:
    return None if mode is None else f"{mode:04o}"
