"""Whatever a caller gives as input or as a file's content, read in pieces."""

from __future__ import annotations

import sys
from collections.abc import AsyncIterable, Awaitable, Callable, Iterable
from typing import IO as File
from typing import Any

from ._io import IO, Read
from .errors import InvalidRequestError

PIECE = 256 << 10  # about a socket's buffer: httpcore copies the rest of a piece after each partial write

Data = str | bytes | bytearray | memoryview
Content = Data | File[bytes] | File[str] | Iterable[str | bytes] | AsyncIterable[str | bytes]
"""Text (sent as UTF-8), bytes, an open file, or an iterable of pieces. An async iterable needs `AsyncSandbox`."""


def to_bytes(data: Data) -> bytes:
    if isinstance(data, str):
        try:
            return data.encode()
        except UnicodeEncodeError as error:
            raise InvalidRequestError("the text has a lone surrogate, which is not UTF-8; give bytes") from error
    if not isinstance(data, (bytes, bytearray, memoryview)):  # bytes(3) would be three zeros
        raise TypeError(f"expected str or bytes, not {type(data).__name__}")
    return bytes(data)


def reader(content: Content, io: IO) -> Read:
    """Returns a reader that gives at most PIECE bytes at a time, and each as soon as there is one."""
    rest = memoryview(to_bytes(content) if isinstance(content, Data) else b"")
    next_item = None if isinstance(content, Data) else _items(content, io)

    async def read() -> bytes:
        nonlocal rest
        while not rest and next_item and (item := await next_item()) is not None:
            rest = memoryview(to_bytes(item))
        piece, rest = rest[:PIECE], rest[PIECE:]
        return bytes(piece)

    return read


def _items(content: Any, io: IO) -> Callable[[], Awaitable[Data | None]]:
    if isinstance(content, AsyncIterable):
        return io.read_async(content)
    if hasattr(content, "read"):
        read = getattr(content, "read1", content.read)  # read1 does not wait for a pipe to fill a piece

        # The thread may still be reading sys.stdin.buffer at exit. Python would abort if it then
        # freed sys.stdin, which closes that buffer, so the thread keeps a reference.
        def read_piece(_stdin: object = sys.stdin) -> Data | None:
            return read(PIECE) or None

        return lambda: io.offload(read_piece)
    if not isinstance(content, Iterable):
        raise TypeError(f"expected str, bytes, an open file or an iterable of pieces, not {type(content).__name__}")
    items = map(to_bytes, content)
    return lambda: io.offload(lambda: next(items, None))
