"""What belongs to a daemon, and not to one sandbox."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from ._connection import Call, Connection
from ._endpoint import find_endpoint
from ._io import IO
from ._models import SandboxInfo, Snapshot, Template, parse_all
from ._options import ConnectOptions
from ._sandbox import async_io
from ._wire import refuse_unknown, segment

if TYPE_CHECKING:
    from typing_extensions import Unpack


class AsyncClient:
    """Lists and removes what you have on a daemon. It holds nothing open, so it needs no closing."""

    def __init__(self, **where: Unpack[ConnectOptions]) -> None:
        refuse_unknown(where, ConnectOptions)
        self._endpoint = find_endpoint(where.get("url"), where.get("key"), where.get("home"))
        self._io: IO | None = None

    async def sandboxes(self, *, labels: Mapping[str, str] | None = None) -> list[SandboxInfo]:
        """Returns the sandboxes that have all these labels, oldest first."""
        query: dict[str, Any] = {"label": [f"{key}={value}" for key, value in (labels or {}).items()]}
        found: list[SandboxInfo] = []
        while True:
            page = await self._call(Call("GET", "/v1/sandboxes", query=query))
            found += parse_all(SandboxInfo, page.get("sandboxes"))
            if not page.get("next_cursor"):
                return found
            query["cursor"] = page["next_cursor"]

    async def remove(self, id: str) -> None:
        """Removes a sandbox, if there is one with this id."""
        await self._call(Call("DELETE", f"/v1/sandboxes/{segment(id)}", repeatable=True))

    async def templates(self) -> list[Template]:
        """Returns the templates that you may make sandboxes from."""
        return parse_all(Template, (await self._call(Call("GET", "/v1/templates"))).get("templates"))

    async def snapshots(self) -> list[Snapshot]:
        """Returns the saved workspaces, oldest first."""
        return parse_all(Snapshot, (await self._call(Call("GET", "/v1/snapshots"))).get("snapshots"))

    async def remove_snapshot(self, name: str) -> None:
        """Deletes a saved workspace."""
        await self._call(Call("DELETE", f"/v1/snapshots/{segment(name)}"))

    async def _call(self, call: Call) -> dict[str, Any]:
        connection = Connection(self._endpoint, self._io or async_io())
        try:
            await connection.greet()
            return await connection.call(call)
        finally:
            await connection.io.shielded(connection.close())
