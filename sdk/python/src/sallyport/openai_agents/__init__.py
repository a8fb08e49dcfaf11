"""Sandboxes for the OpenAI Agents SDK: `SandboxRunConfig(client=SallyportSandboxClient(...))`."""

from ._client import SallyportSandboxClient, SallyportSandboxClientOptions
from ._session import SallyportSandboxSession, SallyportSandboxSessionState

__all__ = [
    "SallyportSandboxClient",
    "SallyportSandboxClientOptions",
    "SallyportSandboxSession",
    "SallyportSandboxSessionState",
]
