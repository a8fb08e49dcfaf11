"""Credentials that the proxy adds to requests."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, NoReturn, TypedDict

from ._wire import HiddenText, present, refuse_unknown, strings

if TYPE_CHECKING:
    from typing_extensions import Unpack


class SecretOptions(TypedDict, total=False):
    """The further keywords of a `Secret`."""

    exclusive: bool
    """Refuse other credentials at its hosts."""
    prefix: str
    """How the placeholder starts, for programs that check a key's form."""
    query_params: Iterable[str]
    """The query parameters that get the value, as headers do."""
    body_fields: Iterable[str]
    """The fields of a body that do."""


class Secret:
    """A credential that the sandbox can use and cannot read.

    The variable `env` holds a placeholder there, which the proxy swaps for `value` in HTTPS
    requests to `host`: one name, or several. The host must be allowed as well.
    """

    __slots__ = ("_request", "env", "hosts")

    def __init__(self, env: str, value: str, host: str | Iterable[str], **options: Unpack[SecretOptions]) -> None:
        refuse_unknown(options, SecretOptions)
        if not isinstance(value, str) or not value:
            raise ValueError("a secret's value must be a str that is not empty")
        self.env = env
        self.hosts = tuple(strings(host))
        self._request: dict[str, Any] = present(
            env=env,
            value=HiddenText(value),
            hosts=self.hosts,
            exclusive=options.get("exclusive"),
            prefix=options.get("prefix"),
            query_params=strings(options.get("query_params")),
            body_fields=strings(options.get("body_fields")),
        )

    @classmethod
    def from_env(cls, env: str, host: str | Iterable[str], **options: Unpack[SecretOptions]) -> Secret:
        """Makes a secret of this process's variable `env`, under the same name."""
        if not os.environ.get(env):
            raise ValueError(f"the variable {env} is not set; export it, or give the value to Secret()")
        return cls(env, os.environ[env], host, **options)

    def __repr__(self) -> str:
        return f"Secret({self.env!r}, <hidden>, host={list(self.hosts)!r})"

    def __copy__(self) -> Secret:
        return self

    def __deepcopy__(self, memo: object) -> Secret:
        return self

    def __reduce__(self) -> NoReturn:
        raise TypeError("a Secret cannot be pickled, since that would write out its value")
