"""Makes, resumes and deletes sessions."""

from __future__ import annotations

import uuid
from collections.abc import Iterator
from typing import TYPE_CHECKING, Literal, cast

from agents.sandbox import Manifest, SnapshotSpec, resolve_snapshot
from agents.sandbox.session import (
    BaseSandboxClient,
    BaseSandboxClientOptions,
    Dependencies,
    Instrumentation,
    SandboxSession,
    SandboxSessionState,
)
from agents.sandbox.snapshot import SnapshotBase

from .. import SandboxOptions
from .._wire import refuse_unknown
from ._session import SallyportSandboxSession, SallyportSandboxSessionState

if TYPE_CHECKING:
    from typing_extensions import Unpack


class SallyportSandboxClientOptions(BaseSandboxClientOptions):
    """What may differ between one client's sessions: the ports that `resolve_exposed_port` forwards."""

    type: Literal["sallyport"] = "sallyport"
    exposed_ports: tuple[int, ...] = ()


class SallyportSandboxClient(BaseSandboxClient[SallyportSandboxClientOptions | None]):
    """Gives each session a sandbox, made with these keywords of `Sandbox`.

    They are not part of a session's state. So a saved state holds no secret, and whoever can
    edit one cannot widen the policy of the sandbox that resumes it.
    """

    backend_id = "sallyport"
    supports_default_options = True

    def __init__(
        self,
        image: str | None = None,
        *,
        instrumentation: Instrumentation | None = None,
        dependencies: Dependencies | None = None,
        **options: Unpack[SandboxOptions],
    ) -> None:
        refuse_unknown(options, SandboxOptions)
        if options.get("id") is not None:
            raise TypeError("each session names its own sandbox, so leave out id; labels can mark them")
        # An iterator would serve the first session alone, and leave the next without its `deny`.
        lasting = {name: list(value) if isinstance(value, Iterator) else value for name, value in options.items()}
        self._image, self._options = image, cast(SandboxOptions, lasting)
        self._instrumentation, self._dependencies = instrumentation, dependencies

    async def create(
        self,
        *,
        snapshot: SnapshotSpec | SnapshotBase | None = None,
        manifest: Manifest | None = None,
        options: SallyportSandboxClientOptions | None = None,
    ) -> SandboxSession:
        session_id = uuid.uuid4()
        state = SallyportSandboxSessionState(
            session_id=session_id,
            manifest=self._validate_manifest_for_create(manifest or Manifest()),
            snapshot=resolve_snapshot(snapshot, str(session_id)),
            exposed_ports=options.exposed_ports if options else (),
        )
        return await self.resume(state)

    async def resume(self, state: SandboxSessionState) -> SandboxSession:
        """Uses the session's sandbox if it still exists. Otherwise `start` fills a new one from the snapshot."""
        if not isinstance(state, SallyportSandboxSessionState):
            raise TypeError(f"this client cannot resume a session of the type {state.type!r}")
        state.assert_path_grants_rebound()
        if any(grant.host_path is not None for grant in state.manifest.extra_path_grants):
            raise ValueError("a path grant cannot have a host_path here; give the client mounts=[Mount(...)]")
        session = SallyportSandboxSession(state, self._image, self._options)
        await session._ensure_backend_started()
        return self._wrap_session(session, instrumentation=self._instrumentation)

    async def delete(self, session: SandboxSession) -> SandboxSession:
        """Removes the session's sandbox, even one that is kept. Its snapshot stays."""
        if not isinstance(session._inner, SallyportSandboxSession):
            raise TypeError(f"this client cannot delete a session of the type {session.state.type!r}")
        await session._inner._delete()
        return session

    def deserialize_session_state(self, payload: dict[str, object]) -> SandboxSessionState:
        return self._deserialize_session_state_payload(payload, SallyportSandboxSessionState)
