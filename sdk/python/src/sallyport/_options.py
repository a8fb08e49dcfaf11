"""The keywords of a new sandbox, and the request that they make."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, TypedDict

from ._prompts import OnPrompt
from ._secret import Secret
from ._wire import Duration, present, strings, whole_seconds

Mode = Literal["isolated", "allowlist", "open"]


@dataclass(frozen=True)
class Mount:
    """Shows a directory of the daemon's machine at `target` in the sandbox. It is read-only by default."""

    source: str | os.PathLike[str]
    target: str
    read_only: bool = True


class ConnectOptions(TypedDict, total=False):
    """Which daemon to use. With none of these it is your own, which is started if need be."""

    url: str | None
    """A remote daemon. The default is $SALLYPORT_URL, unless `home` is given."""
    key: str | None
    """A client's key or the admin's token, for `url`. The default is $SALLYPORT_KEY."""
    home: str | os.PathLike[str] | None
    """The state directory of a local daemon. The default is the launcher's."""


class SandboxOptions(ConnectOptions, total=False):
    """The keywords of `Sandbox` and `AsyncSandbox`. What is left out or None comes from the daemon's config file."""

    id: str | None
    """Its name. If you have a sandbox of this name with the same settings, that one is used."""
    template: str | None
    """One of the daemon's templates to start from."""
    presets: Iterable[str] | None
    """Named sets of hosts to allow, such as "pypi"."""
    allow: Iterable[str] | None
    """Hosts to allow, as NAME or *.NAME, with an optional :PORT."""
    deny: Iterable[str] | None
    """Hosts to refuse, whatever allows them."""
    mode: Mode | None
    approval: Literal["prompt", "deny"] | None
    """What a host that is not listed gets."""
    approval_timeout: Duration | None
    """How long a connection is held for an answer."""
    upload_limit: int | str | None
    """How much it may send in all: bytes, a size such as "100m", or "none"."""
    host_ports: Iterable[int] | None
    """Ports of the daemon's machine that it may reach, as host.docker.internal."""
    secrets: Iterable[Secret] | None
    env: Mapping[str, str] | None
    user: str | None
    """Who runs commands and owns files, unless a call names another."""
    workdir: str | None
    memory: int | str | None
    """Bytes, or a size such as "2g"."""
    cpus: float | None
    pids: int | None
    mounts: Iterable[Mount] | None
    labels: Mapping[str, str] | None
    setup: Iterable[str] | None
    """Shell commands whose result is cached as an image."""
    sudo: bool | None
    runtime: str | None
    snapshot: str | None
    """A saved workspace to start with."""
    ttl: Duration | None
    """How long after its creation it is removed, whatever else happens."""
    on_prompt: OnPrompt | None
    """Decides about hosts that are not listed. See `Answer`."""
    keep: bool
    """Let it outlast `close` and this process."""


def create_request(image: str | None, options: SandboxOptions) -> dict[str, Any]:
    """Returns the body of POST /v1/sandboxes."""
    secrets = list(options.get("secrets") or ())
    if not all(isinstance(secret, Secret) for secret in secrets):
        raise TypeError("secrets must be a list of Secret")
    host_ports = options.get("host_ports")
    network = present(
        mode=options.get("mode"),
        allow=strings(options.get("allow")),
        deny=strings(options.get("deny")),
        presets=strings(options.get("presets")),
        approval=options.get("approval"),
        approval_timeout_seconds=whole_seconds("approval_timeout", options.get("approval_timeout")),
        upload_limit=_size(options.get("upload_limit")),
        host_ports=None if host_ports is None else list(host_ports),
    )
    mounts = [
        {"host_path": os.path.abspath(m.source), "container_path": m.target, "read_only": m.read_only}
        for m in options.get("mounts") or ()
    ]
    return present(
        id=options.get("id"),
        template=options.get("template"),
        image=image,
        runtime=options.get("runtime"),
        env=dict(options.get("env") or {}) or None,
        labels=dict(options.get("labels") or {}) or None,
        user=options.get("user"),
        workdir=options.get("workdir"),
        resources=present(memory=_size(options.get("memory")), cpus=options.get("cpus"), pids=options.get("pids"))
        or None,
        network=network or None,
        mounts=mounts or None,
        secrets=[secret._request for secret in secrets] or None,
        setup=strings(options.get("setup")),
        sudo=options.get("sudo"),
        snapshot=options.get("snapshot"),
        ttl_seconds=whole_seconds("ttl", options.get("ttl")),
        tied=None if options.get("keep") else True,
    )


def _size(value: int | str | None) -> str | None:
    return None if value is None else str(value)
