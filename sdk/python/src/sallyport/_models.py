"""What the daemon reports, as frozen values. Unknown fields and states are kept, never refused."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from datetime import datetime
from typing import Any, TypeVar

_M = TypeVar("_M", bound="Model")


@dataclass(frozen=True, kw_only=True)
class Model:
    """An object of the API. `raw` is its whole JSON, with the fields that have no attribute here."""

    raw: Mapping[str, Any] = field(default_factory=dict, repr=False, compare=False)


def parse(cls: type[_M], raw: Mapping[str, Any]) -> _M:
    """Builds a model from JSON. A field's metadata may name its `key`, and how to `convert` it."""
    values = {}
    for f in fields(cls):
        value = raw.get(f.metadata.get("key", f.name))
        if value is not None:
            values[f.name] = f.metadata["convert"](value) if "convert" in f.metadata else value
    return cls(**{**values, "raw": raw})


def parse_all(cls: type[_M], raws: Sequence[Mapping[str, Any]] | None) -> list[_M]:
    """Builds a model from each element of a JSON list, which may be null."""
    return [parse(cls, raw) for raw in raws or ()]


def _time(text: str) -> datetime:
    # Python 3.10 takes neither "Z" nor a fraction of any length.
    text = re.sub(r"\.(\d+)", lambda m: "." + m[1][:6].ljust(6, "0"), text)
    return datetime.fromisoformat(text.replace("Z", "+00:00"))


_TIME = {"convert": _time}


@dataclass(frozen=True, kw_only=True)
class SandboxInfo(Model):
    """A sandbox as it was when it was asked about. `instance` tells it from others with its `id`."""

    id: str = ""
    instance: str = ""
    state: str = ""
    image: str = ""
    template: str = ""
    user: str = ""
    workdir: str = ""
    mode: str = ""
    approval: str = ""
    labels: Mapping[str, str] = field(default_factory=dict)
    tied: bool = False
    created: datetime | None = field(default=None, metadata=_TIME)
    expires: datetime | None = field(default=None, metadata=_TIME)


@dataclass(frozen=True, kw_only=True)
class Grant(Model):
    """A standing answer: an approval, or a remembered denial."""

    id: str = ""
    rule: str = ""
    method: str = ""
    path: str = ""
    allow: bool = False
    scope: str = ""
    expires: datetime | None = field(default=None, metadata=_TIME)


@dataclass(frozen=True, kw_only=True)
class Policy(Model):
    """What a sandbox may reach. `allow` and `deny` are its settings; later answers are in `grants`."""

    mode: str = ""
    allow: Sequence[str] = field(default=(), metadata={"key": "allow_domains"})
    deny: Sequence[str] = field(default=(), metadata={"key": "deny_domains"})
    prompt: bool = False
    grants: Sequence[Grant] = field(default=(), metadata={"convert": lambda raws: parse_all(Grant, raws)})


@dataclass(frozen=True, kw_only=True)
class Template(Model):
    """Settings that the daemon's config file offers under a name."""

    name: str = ""
    default: bool = False
    image: str = ""
    ttl_seconds: int = 0
    policy: Policy = field(default_factory=Policy, metadata={"convert": lambda raw: parse(Policy, raw)})


@dataclass(frozen=True, kw_only=True)
class Blocked(Model):
    """A destination that the policy stopped.

    `state` says what another try would meet: "refused", "waiting" (for an answer) or "allowed".
    `reason` is a stable word, and `detail` a sentence. `port` is 0 for a DNS lookup.
    """

    host: str = ""
    port: int = 0
    method: str = ""
    path: str = ""
    state: str = ""
    reason: str = ""
    detail: str = ""


@dataclass(frozen=True, kw_only=True)
class Record(Model):
    """A connection, request, lookup or run of packets. `verdict` is "allow" or "deny".

    A record of the kind "gap" says that others may be missing.
    """

    id: int = 0
    time: datetime | None = field(default=None, metadata=_TIME)
    kind: str = ""
    host: str = ""
    port: int = 0
    verdict: str = ""
    reason: str = ""
    rule: str = ""
    method: str = ""
    path: str = ""
    status: int = 0
    bytes_up: int = 0
    bytes_down: int = 0
    flagged: bool = False


@dataclass(frozen=True, kw_only=True)
class Prompt(Model):
    """A question about something that the sandbox wants to send.

    With no `kind` it asks about a host and a port or, if `method` is set, about one request there.
    With a `kind` ("push", "upload", "hosted") it is a review: `summary` says what of, and
    `raw[kind]` has the details. `warnings` are reasons to be wary of the host.
    """

    id: str = ""
    version: str = ""
    sandbox_id: str = ""
    host: str = ""
    port: int = 0
    method: str = ""
    path: str = ""
    kind: str = ""
    summary: str = ""
    warnings: Sequence[str] = field(
        default=(),
        metadata={"key": "advice", "convert": lambda advice: [w["message"] for w in advice.get("warnings") or ()]},
    )


@dataclass(frozen=True, kw_only=True)
class FileInfo(Model):
    """A "file", "directory", "symlink" or "other". `mode` has the permission bits, and `target` a link's text."""

    path: str = ""
    type: str = ""
    size: int = 0
    mode: int = field(default=0, metadata={"convert": lambda octal: int(octal, 8)})
    modified: datetime | None = field(default=None, metadata=_TIME)
    target: str = ""


@dataclass(frozen=True, kw_only=True)
class Totals(Model):
    """What a transfer held. `skipped` counts the entries that were left out."""

    entries: int = 0
    bytes: int = 0
    skipped: int = 0


@dataclass(frozen=True, kw_only=True)
class Snapshot(Model):
    """A saved workspace. `size` is that of its archive."""

    name: str = ""
    sandbox_id: str = ""
    size: int = 0
    created: datetime | None = field(default=None, metadata=_TIME)
