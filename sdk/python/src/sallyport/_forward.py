"""A port on this machine's loopback that leads to one in the sandbox."""

from __future__ import annotations

import socket
from typing import TYPE_CHECKING

from ._connection import Connection
from .errors import SallyportError

if TYPE_CHECKING:
    from typing_extensions import Self


class Forward:
    """A local endpoint for a port in the sandbox, from `forward`. It ends with its block, `close`, or the sandbox's.

    It has no authentication, so any user of this machine can connect. A thread of its own serves it.

    Attributes:
        host: Always 127.0.0.1.
        port: The local port.
    """

    def __init__(self, connection: Connection, port: int, local_port: int) -> None:
        from ._relay import Relay  # brings in asyncio

        if not 0 < port < 1 << 16:
            raise ValueError(f"a port is from 1 to 65535, not {port}")
        self.host = "127.0.0.1"
        self._relay = Relay(connection, port)
        listener = socket.create_server((self.host, local_port))
        self.port: int = listener.getsockname()[1]
        self._relay.start(listener)

    @property
    def url(self) -> str:
        """The endpoint as an HTTP URL."""
        return f"http://{self.host}:{self.port}"

    @property
    def error(self) -> SallyportError | None:
        """Why the latest connection could not be passed on, if it could not."""
        return self._relay.error

    @property
    def closed(self) -> bool:
        """Whether it has stopped listening."""
        return not self._relay.running

    def close(self) -> None:
        """Stops listening, and cuts the connections."""
        self._relay.stop()

    def __repr__(self) -> str:
        return f"<Forward {self.url}>"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        from ._io_async import AsyncIO

        io = AsyncIO()
        await io.shielded(io.offload(self.close))  # it joins a thread
