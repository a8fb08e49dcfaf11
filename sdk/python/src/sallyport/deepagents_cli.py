"""The provider behind `dcode --sandbox sallyport`. deepagents-code loads it by its entry point."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from deepagents_code.integrations.sandbox_provider import (
    SandboxInstallHint,
    SandboxNotFoundError,
    SandboxProvider,
    SandboxProviderMetadata,
)

from . import Client, ConnectOptions, Sandbox, errors
from .deepagents import SallyportSandbox

__all__ = ["SallyportProvider"]


class SallyportProvider(SandboxProvider):
    """Makes sandboxes that are tied to the CLI's process, or attaches to one that exists."""

    def __init__(self) -> None:
        self._releases: dict[str, Callable[[], None]] = {}

    @property
    def metadata(self) -> SandboxProviderMetadata:
        return SandboxProviderMetadata(
            name="sallyport",
            working_dir="/workspace",
            install=SandboxInstallHint(kind="package", name="sallyport"),
            supports_snapshot_name=True,
        )

    def get_or_create(self, *, sandbox_id: str | None = None, **kwargs: Any) -> SallyportSandbox:
        """Takes the keywords of `Sandbox`. One that exists keeps its own settings."""
        if sandbox_id is None:
            box = Sandbox(**kwargs)
            self._releases[box.id] = box.close
        else:
            try:
                box = Sandbox.attach(sandbox_id, **_where(kwargs))
            except errors.SandboxNotFoundError as error:
                raise SandboxNotFoundError(str(error)) from error
            self._releases[box.id] = box.remove
        return SallyportSandbox(box)

    def delete(self, *, sandbox_id: str, **kwargs: Any) -> None:
        """Removes a sandbox, unless its keywords had `keep`, or an `id` that existed already."""
        if release := self._releases.pop(sandbox_id, None):
            release()
        else:
            Client(**_where(kwargs)).remove(sandbox_id)


def _where(kwargs: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in kwargs.items() if name in ConnectOptions.__annotations__}
