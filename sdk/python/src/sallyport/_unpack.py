"""Writes what a hostile sandbox sends into a local file or folder, and nowhere else.

Every directory is opened from its parent's descriptor without following a link, and a file is
written under a new name and then renamed. So no link, whether from the archive, already there or
swapped in meanwhile, can lead a write outside.
"""

from __future__ import annotations

import operator
import os
import stat
import tarfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from itertools import takewhile

from ._models import Totals
from .errors import FileError, TooLargeError

MAX_ENTRIES = 1_000_000
_MAX_DEPTH = 256
_MAX_HEADER = 1 << 20  # tarfile reads an entry's extended headers into memory
_PIECE = 64 << 10


def write_file(pieces: Iterable[bytes], path: str, mode: int, max_bytes: int) -> Totals:
    """Replaces the file at `path`, once all of the content has come."""
    if os.path.exists(path) and not os.path.isfile(path):  # such as /dev/null, which root could replace
        raise FileError(f"{path!r} is a directory or a special file; give the path of the file to write")
    folder, name = os.path.split(os.path.abspath(path))
    os.makedirs(folder, exist_ok=True)
    with _closing(os.open(folder, os.O_RDONLY | os.O_DIRECTORY)) as parent:
        return Totals(entries=1, bytes=_write(parent, name, pieces, mode, max_bytes))


def unpack(pieces: Iterator[bytes], folder: str, max_bytes: int) -> Totals:
    """Extracts a tar into `folder`. Special files, and links that could lead out of it, are skipped and counted."""
    os.makedirs(folder, exist_ok=True)
    source = _Source(pieces)
    entries = size = skipped = names = 0
    previous: list[str] = []
    try:
        with (
            _closing(os.open(folder, os.O_RDONLY | os.O_DIRECTORY)) as root,
            tarfile.open(fileobj=source, mode="r|", bufsize=_PIECE) as tar,  # type: ignore[call-overload]
        ):
            while member := tar.next():
                tar.members.clear()  # it would keep every header, and every global one
                tar.pax_headers.clear()
                # Parents that the archive only implies count too, or each entry could make hundreds.
                parts = _split(member.name)
                names += max(1, len(parts) - _shared(previous, parts))
                previous = parts
                if names > MAX_ENTRIES:
                    raise TooLargeError(f"the folder has more than {MAX_ENTRIES} entries")
                if member.size < 0 or member.issparse() or (member.size and not member.isreg()):
                    raise FileError(f"the archive's entry {member.name!r:.200} has a size that it cannot have")
                source.allowance = member.size + _MAX_HEADER
                if _extract(root, tar, member, parts, max_bytes - size):
                    entries, size = entries + 1, size + member.size
                else:
                    skipped += 1
            if tar.fileobj.read(_MAX_HEADER).strip(b"\0"):  # tarfile takes a bad header for the end
                raise FileError("the sandbox's archive is damaged")
    except (tarfile.TarError, ValueError, OverflowError, RecursionError) as error:
        raise FileError(f"the sandbox's archive is damaged: {error!r:.200}") from error
    except OSError as error:
        if isinstance(error, FileError):
            raise
        # Python's own message has the name with its escapes, so it is safe to show.
        raise FileError(f"cannot unpack into {folder!r}, where no link is followed: {error}") from error
    return Totals(entries=entries, bytes=size, skipped=skipped)


class _Source:
    """The pieces as a file, of which only `allowance` more bytes can be read."""

    def __init__(self, pieces: Iterator[bytes]) -> None:
        self._pieces, self._rest = pieces, b""
        self.allowance = _MAX_HEADER

    def read(self, size: int) -> bytes:
        self._rest = self._rest or next(self._pieces, b"")
        piece, self._rest = self._rest[:size], self._rest[size:]
        self.allowance -= len(piece)
        if self.allowance < 0:
            raise FileError("the sandbox's archive has an oversized header")
        return piece


def _extract(root: int, tar: tarfile.TarFile, member: tarfile.TarInfo, parts: list[str], max_bytes: int) -> bool:
    """Reports whether the entry was made."""
    if member.isdir():
        with _directory(root, parts, mode=member.mode):
            return True
    if not parts:
        raise FileError("the archive would replace the folder itself")
    *parents, name = parts
    if not (member.isreg() or member.islnk() or (member.issym() and _stays_inside(member.linkname, len(parents)))):
        return False
    with _directory(root, parents) as parent:
        if member.issym():
            with _replacing(parent, name) as new:
                os.symlink(member.linkname, new, dir_fd=parent)
        elif member.islnk():
            return _hard_link(root, _split(member.linkname), parent, name)
        elif content := tar.extractfile(member):
            _write(parent, name, iter(lambda: content.read(_PIECE), b""), member.mode, max_bytes)
            os.utime(name, (member.mtime, member.mtime), dir_fd=parent, follow_symlinks=False)
    return True


def _split(name: str) -> list[str]:
    parts = [part for part in name.split("/") if part not in ("", ".")]
    if name.startswith("/") or ".." in parts or len(parts) > _MAX_DEPTH:
        raise FileError(f"the archive has the name {name!r:.200}, which leads outside the folder or too deep")
    return parts


def _shared(one: Sequence[str], other: Sequence[str]) -> int:
    """Returns how many leading parts two paths have in common."""
    return sum(takewhile(bool, map(operator.eq, one, other)))


def _stays_inside(target: str, depth: int) -> bool:
    """Reports whether a link that is `depth` directories down leads to a place in the folder.

    `..` may only come first, where it climbs real directories. After a name, which may be another
    link, there is no telling where it leads.
    """
    parts = [part for part in target.split("/") if part not in ("", ".")]
    climbs = parts.count("..")
    return bool(target) and not target.startswith("/") and climbs <= depth and ".." not in parts[climbs:]


def _hard_link(root: int, target: Sequence[str], parent: int, name: str) -> bool:
    if not target:
        return False
    with _directory(root, target[:-1]) as origin:
        # A symbolic link at another depth would lead somewhere else.
        if not stat.S_ISREG(os.lstat(target[-1], dir_fd=origin).st_mode):
            return False
        with _replacing(parent, name) as new:
            os.link(target[-1], new, src_dir_fd=origin, dst_dir_fd=parent, follow_symlinks=False)
    return True


def _write(parent: int, name: str, pieces: Iterable[bytes], mode: int, max_bytes: int) -> int:
    def create(new: str, flags: int) -> int:
        return os.open(new, flags, mode & 0o777 | 0o600, dir_fd=parent)  # less the umask, and never set-id

    size = 0
    with _replacing(parent, name) as new, open(new, "xb", opener=create) as file:
        for piece in pieces:
            if (size := size + len(piece)) > max_bytes:
                raise TooLargeError("the download is larger than its limit; raise limit if you expect that")
            file.write(piece)
    return size


@contextmanager
def _replacing(parent: int, name: str) -> Iterator[str]:
    """Gives a new name in `parent`, and moves what is made there to `name`. A directory is never replaced."""
    new = ".sallyport-" + os.urandom(8).hex()
    try:
        yield new
        os.replace(new, name, src_dir_fd=parent, dst_dir_fd=parent)
    finally:
        with suppress(FileNotFoundError):
            os.unlink(new, dir_fd=parent)


@contextmanager
def _directory(root: int, parts: Sequence[str], mode: int = 0o777) -> Iterator[int]:
    """Opens a directory below `root`, making what is missing. A link on the way is an error."""
    with ExitStack() as opened:
        current = root
        for part in parts:
            with suppress(FileExistsError):
                os.mkdir(part, mode & 0o777 | 0o700, dir_fd=current)
            current = os.open(part, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=current)
            opened.callback(os.close, current)
        yield current


@contextmanager
def _closing(descriptor: int) -> Iterator[int]:
    try:
        yield descriptor
    finally:
        os.close(descriptor)
