"""A local folder as a stream of tar."""

from __future__ import annotations

import os
import stat
import tarfile
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase

from ._source import PIECE


def pack(folder: str, exclude: Sequence[str] = ()) -> Iterator[bytes]:
    """Yields a tar of the folder's contents, in pieces of about PIECE. Links are not followed."""
    piece = bytearray()
    for part in _entries(folder, "", exclude):
        piece += part
        if len(piece) >= PIECE:
            yield bytes(piece)
            piece.clear()
    yield bytes(piece) + bytes(2 * tarfile.BLOCKSIZE)


def _entries(folder: str, prefix: str, exclude: Sequence[str]) -> Iterator[bytes]:
    with os.scandir(folder) as scan:
        entries = sorted(scan, key=lambda entry: entry.name)
    for entry in entries:
        header = tarfile.TarInfo(prefix + entry.name)
        if any(_matches(header.name.split("/"), _segments(pattern)) for pattern in exclude):
            continue
        found = entry.stat(follow_symlinks=False)
        header.mode, header.mtime = found.st_mode & 0o777, int(found.st_mtime)
        if stat.S_ISDIR(found.st_mode):
            header.type = tarfile.DIRTYPE
            yield header.tobuf()
            yield from _entries(entry.path, header.name + "/", exclude)
        elif stat.S_ISLNK(found.st_mode):
            header.type, header.linkname = tarfile.SYMTYPE, os.readlink(entry.path)
            yield header.tobuf()
        elif stat.S_ISREG(found.st_mode):
            header.size = found.st_size
            yield header.tobuf()
            yield from _content(entry.path, header.size)


def _segments(pattern: str) -> list[str]:
    segments = [segment for segment in pattern.split("/") if segment not in ("", ".")]
    return segments if "/" in pattern.rstrip("/") else ["**", *segments]


def _matches(path: Sequence[str], pattern: Sequence[str]) -> bool:
    if not pattern:
        return not path
    if pattern[0] == "**":
        return any(_matches(path[skipped:], pattern[1:]) for skipped in range(len(path) + 1))
    return bool(path) and fnmatchcase(path[0], pattern[0]) and _matches(path[1:], pattern[1:])


def _content(path: str, size: int) -> Iterator[bytes]:
    with open(path, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NOFOLLOW)) as file:
        left = size
        while left:
            if not (piece := file.read(min(left, PIECE))):
                raise OSError(f"{path} became shorter while it was read")
            left -= len(piece)
            yield piece
    yield bytes(-size % tarfile.BLOCKSIZE)
