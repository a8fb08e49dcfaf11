"""A blocking connection for one large file, on http.client. httpx would copy each byte three times more."""

from __future__ import annotations

import errno
import http.client
import os
import socket
import ssl
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import BinaryIO, NoReturn

import httpx

from ._io import Read
from ._source import PIECE

_STRIDE = 4 * PIECE
# These are no ConnectionError. macOS gives the last two for a peer that is closing.
_LINK_LOST = (errno.EHOSTUNREACH, errno.EHOSTDOWN, errno.ENETUNREACH, errno.ENETDOWN, errno.ENOTCONN, errno.EPROTOTYPE)


@dataclass(frozen=True)
class FileBody(httpx.SyncByteStream):
    """The first `size` bytes of a regular file. `check` is called between pieces, and may raise."""

    file: BinaryIO
    size: int
    check: Callable[[], None]

    def send(self, to: socket.socket) -> None:
        offset = 0
        while offset < self.size:
            self.check()
            count = min(self.size - offset, _STRIDE)
            if sys.platform == "linux" and not isinstance(to, ssl.SSLSocket):
                self.file.seek(offset)  # sendfile's fallback does not seek to an offset of 0
                sent = to.sendfile(self.file, offset, count)
            else:  # where that fallback would send 8 KiB at a time
                piece = os.pread(self.file.fileno(), min(count, PIECE), offset)
                to.sendall(piece)
                sent = len(piece)
            if not sent:
                raise OSError(f"{self.file.name} became shorter while it was read")
            offset += sent


class BulkTransport:
    """A `Transport` for a single request, whose body is a `FileBody` or nothing. It raises httpx's errors."""

    def __init__(self, verify: ssl.SSLContext, uds: str | None = None) -> None:
        self._tls, self._uds = verify, uds
        self._socket: socket.socket | None = None
        self._response: http.client.HTTPResponse | None = None

    async def send(self, request: httpx.Request) -> tuple[httpx.Response, Read]:
        url, timeouts = request.url, request.extensions["timeout"]
        with _raising(httpx.ConnectError):
            link = self._connect(url, timeouts["connect"])
        link.settimeout(timeouts["read"])
        connection = http.client.HTTPConnection(url.host, 0)
        connection.sock = link
        body = request.stream if isinstance(request.stream, FileBody) else None
        headers = {**request.headers, "host": url.netloc.decode(), "content-length": str(body.size if body else 0)}
        with _raising(httpx.WriteError):
            connection.request(request.method, url.raw_path.decode(), headers=headers)
        try:
            if body:
                body.send(link)
        except TimeoutError as error:
            raise httpx.WriteTimeout(str(error)) from error
        except (ConnectionError, ssl.SSLError):
            pass  # a daemon that stops reading may have said why
        except OSError as error:
            if error.errno not in _LINK_LOST:  # it is the local file's
                raise
        with _raising(httpx.ReadError):
            response = self._response = connection.getresponse()

        async def read() -> bytes:
            with _raising(httpx.ReadError):
                piece = response.read(PIECE)
            if not piece and response.length:  # http.client would pass this as the end
                raise httpx.ReadError(f"{response.length} bytes are missing")
            return piece

        return httpx.Response(response.status, extensions={"network_stream": self}), read

    def _connect(self, url: httpx.URL, timeout: float) -> socket.socket:
        if self._uds:
            self._socket = socket.socket(socket.AF_UNIX)
            self._socket.settimeout(timeout)
            self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _STRIDE)  # TCP grows its own
            self._socket.connect(self._uds)
            return self._socket
        host, secure = url.raw_host.decode(), url.scheme == "https"
        self._socket = socket.create_connection((host, url.port or (443 if secure else 80)), timeout)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if secure:
            self._socket = self._tls.wrap_socket(self._socket, server_hostname=host)
        return self._socket

    def get_extra_info(self, name: str) -> socket.socket | None:
        """Is that of httpx's network streams."""
        return self._socket if name == "socket" else None

    def body(self, read: Read) -> NoReturn:
        raise TypeError("a bulk request's body must be a file")

    async def close(self) -> None:
        for opened in (self._response, self._socket):
            if opened:
                opened.close()


@contextmanager
def _raising(kind: type[httpx.TransportError]) -> Iterator[None]:
    """Turns any failure of a connection into `kind`."""
    try:
        yield
    except (OSError, http.client.HTTPException) as error:
        raise kind(str(error) or type(error).__name__) from error
