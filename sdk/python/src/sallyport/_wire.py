"""Python's values in the forms that the API takes."""

from __future__ import annotations

import math
import threading
from collections.abc import Iterable, Mapping
from datetime import timedelta
from typing import Any, overload
from urllib.parse import quote

from .errors import InvalidRequestError

Duration = float | timedelta
"""Seconds, or a timedelta."""


class HiddenText(str):
    """A credential. Error reporters and debuggers record the repr of each local variable in a traceback."""

    def __repr__(self) -> str:
        return "<hidden>"


class HiddenBytes(bytes):
    """An encoded request, which may hold a `HiddenText`."""

    def __repr__(self) -> str:
        return "<hidden>"


def refuse_unknown(options: Mapping[str, object], known: type) -> None:
    """A misspelt `deny` must not go unnoticed."""
    if unknown := options.keys() - known.__annotations__.keys():
        raise TypeError(f"there is no option {min(unknown)!r}; the options are {', '.join(known.__annotations__)}")


def present(**values: Any) -> dict[str, Any]:
    """Leaves out what is None."""
    return {key: value for key, value in values.items() if value is not None}


@overload
def strings(value: str | Iterable[str]) -> list[str]: ...
@overload
def strings(value: str | Iterable[str] | None) -> list[str] | None: ...
def strings(value: str | Iterable[str] | None) -> list[str] | None:
    """Takes a single string as a list of one, and not as its characters."""
    if value is None:
        return None
    return [value] if isinstance(value, str) else list(value)


def pause(name: str, value: Duration) -> float:
    """Returns a time to wait, in seconds. One that has run out already is zero."""
    if not isinstance(value, (int, float, timedelta)):
        raise TypeError(f"{name} must be seconds or a timedelta, not {value!r}")
    number = value.total_seconds() if isinstance(value, timedelta) else value
    return min(max(0.0, number), threading.TIMEOUT_MAX)


def seconds(name: str, value: Duration) -> float:
    """Refuses zero, which the API would take for its default."""
    number = value.total_seconds() if isinstance(value, timedelta) else value
    if not 0 < number < math.inf:
        raise ValueError(f"{name} must be a number of seconds above zero, not {value!r}")
    return number


def whole_seconds(name: str, value: Duration | None) -> int | None:
    return None if value is None else math.ceil(seconds(name, value))


def segment(name: str) -> str:
    """Quotes a name as one segment of a URL's path."""
    if name in ("", ".", ".."):
        raise ValueError(f"{name!r} is not a name")
    return quote(name, safe="")


def query_string(query: Mapping[str, Any]) -> str:
    """Encodes a query. A list repeats its key, and None is left out. A file's name need not be UTF-8."""
    return "&".join(
        f"{key}={_quoted(str(item).lower() if isinstance(item, bool) else str(item))}"
        for key, value in query.items()
        for item in (value if isinstance(value, list) else [value])
        if item is not None
    )


def _quoted(value: str) -> str:
    try:
        return quote(value, errors="surrogateescape")
    except UnicodeEncodeError as error:
        raise InvalidRequestError(f"{value!r:.200} has a lone surrogate that stands for no byte") from error
