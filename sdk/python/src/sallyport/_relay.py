"""Passes a listener's connections through the daemon's tunnels, on a thread with its own event loop."""

from __future__ import annotations

import asyncio
import logging
import socket
import threading
from contextlib import suppress

from ._connection import Call, Connection
from ._http import Reply
from ._io_async import AsyncIO
from .errors import SallyportError

_PIECE = 64 << 10

_log = logging.getLogger("sallyport")


class Relay:
    """Leads each connection to one port of the sandbox, with half-close both ways."""

    def __init__(self, connection: Connection, port: int) -> None:
        self._connection, self._port = connection.twin(AsyncIO()), port
        # The patience is also for a server that has just been started, and does not listen yet.
        self._call = Call(
            "GET", f"ports/{port:d}/tunnel", headers={"Connection": "Upgrade", "Upgrade": "tcp"}, patience=5
        )
        self._ready, self._stopped = threading.Event(), asyncio.Event()
        self.error: SallyportError | None = None

    @property
    def running(self) -> bool:
        return self._thread.is_alive()

    def start(self, listener: socket.socket) -> None:
        self._thread = threading.Thread(
            target=asyncio.run, args=(self._serve(listener),), name="sallyport", daemon=True
        )
        self._thread.start()
        self._ready.wait()

    def stop(self) -> None:
        with suppress(RuntimeError):  # the loop has ended already
            self._loop.call_soon_threadsafe(self._stopped.set)
        self._thread.join()

    async def _serve(self, listener: socket.socket) -> None:
        self._loop = asyncio.get_running_loop()
        self._ready.set()
        server = await asyncio.start_server(self._relay, sock=listener)
        await self._stopped.wait()
        server.close()
        await self._connection.close()

    async def _relay(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            tunnel = await self._connection.open(self._call)
            self.error = None
            upward = asyncio.create_task(_copy_up(reader, tunnel))
            try:
                await _copy_down(tunnel, writer)
                await upward
            finally:
                upward.cancel()
                await tunnel.close()
            writer.close()
            await writer.wait_closed()
        except SallyportError as error:
            self.error = error
            _log.warning("cannot forward port %d: %s", self._port, error)
        except (Exception, asyncio.CancelledError):
            _log.debug("a forwarded connection was cut", exc_info=True)
        finally:
            writer.transport.abort()


async def _copy_up(reader: asyncio.StreamReader, tunnel: Reply) -> None:
    try:
        while piece := await reader.read(_PIECE):
            await tunnel.network.write(piece)
        tunnel.shutdown(socket.SHUT_WR)
    except OSError:  # the local side is gone
        tunnel.abort()
    except Exception:  # the sandbox has stopped reading, but its reply may still be on the way
        _log.debug("a forwarded connection was cut", exc_info=True)


async def _copy_down(tunnel: Reply, writer: asyncio.StreamWriter) -> None:
    while piece := await tunnel.network.read(_PIECE):
        writer.write(piece)
        await writer.drain()
    writer.write_eof()
