"""Has a caller's function answer prompts. Whatever goes wrong with it, the answer is no."""

from __future__ import annotations

import logging
import threading
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Literal

from ._connection import Call, Connection
from ._io import drive
from ._io_blocking import BLOCKING
from ._models import Prompt, parse
from ._wire import present, segment
from .errors import ClosedError, SallyportError

Scope = Literal["once", "temporary", "sandbox", "always"]

_MAX_WORKERS = 16
# The daemon stores each standing answer, and a sandbox can make up names faster than any person answers.
_MAX_STANDING = 1000

_log = logging.getLogger("sallyport")


@dataclass(frozen=True)
class Answer:
    """What `on_prompt` may return, beside True, False, and None to leave the prompt to a person.

    Attributes:
        allow: Yes or no.
        scope: How long that lasts. The default is the sandbox's life.
        rule: A wider rule to answer for, such as "*.example.org".
        reason: With a no to a review, what the program is told.
        review: The kind of review that a yes is meant for, such as "push". No review is allowed
            without it, so a function that looks only at hosts cannot approve one by accident.
    """

    allow: bool
    _: KW_ONLY
    scope: Scope | None = None
    rule: str | None = None
    reason: str | None = None
    review: str | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.allow, bool):
            raise TypeError(f"allow must be True or False, not a {type(self.allow).__name__}")
        for name in ("scope", "rule", "reason", "review"):
            if not isinstance(value := getattr(self, name), str | None):
                raise TypeError(f"{name} must be a str, not a {type(value).__name__}")


OnPrompt = Callable[[Prompt], bool | Answer | Awaitable[bool | Answer | None] | None]

_FAILED = Answer(False, scope="once")


def decide(on_prompt: OnPrompt, prompt: Prompt) -> Answer | None:
    """Returns the answer to send, if any."""
    try:
        verdict: object = drive(BLOCKING.settle(on_prompt(prompt)))
        answer = verdict if verdict is None or isinstance(verdict, Answer) else Answer(verdict)  # type: ignore[arg-type]
    except BaseException:  # this thread has nobody to raise it to
        _log.exception("on_prompt failed, so %r is refused", prompt.host)
        return _FAILED
    if answer and answer.allow and (answer.review or "") != prompt.kind:
        needed = f"Answer(True, review={prompt.kind!r})" if prompt.kind else "True"
        _log.warning("%r is refused, since on_prompt's yes was not for this kind of prompt: %s", prompt.host, needed)
        return _FAILED
    return answer


class Approver:
    """Calls `on_prompt` once for each version of a prompt, on other threads: it may be slow, or use the sandbox."""

    def __init__(self, connection: Connection, on_prompt: OnPrompt) -> None:
        self._connection, self._on_prompt = connection, on_prompt
        self._guard = threading.Lock()
        self._seen: dict[str, object] = {}  # the open prompts, by id
        self._queue: dict[str, Prompt] = {}
        self._workers = self._standing = 0

    def handle(self, event: Mapping[str, Any]) -> None:
        """Takes any event of the sandbox, and does not block."""
        with self._guard:
            if event.get("type") == "prompt_closed":
                self._seen.pop(event["id"], None)
                self._queue.pop(event["id"], None)
            elif event.get("type") == "prompt":
                prompt = parse(Prompt, event)
                # An id comes back when its host is asked about again, perhaps while we were not listening.
                identity = prompt.version, event.get("created")
                if self._seen.get(prompt.id) != identity:
                    self._seen[prompt.id], self._queue[prompt.id] = identity, prompt
                    if self._workers < _MAX_WORKERS:
                        self._workers += 1
                        threading.Thread(target=self._work, name="sallyport-prompt", daemon=True).start()

    def _work(self) -> None:
        while prompt := self._take():
            if answer := decide(self._on_prompt, prompt):
                self._send(prompt, self._bounded(answer))

    def _take(self) -> Prompt | None:
        with self._guard:
            if self._queue and not self._connection.closed:
                return self._queue.pop(next(iter(self._queue)))
            self._workers -= 1
            return None

    def _bounded(self, answer: Answer) -> Answer:
        with self._guard:
            self._standing += answer.scope != "once"
            return answer if self._standing <= _MAX_STANDING else replace(answer, scope="once", rule=None)

    def _send(self, prompt: Prompt, answer: Answer) -> None:
        # With its version, the answer holds only for what on_prompt saw.
        body = present(
            allow=answer.allow, scope=answer.scope, rule=answer.rule, reason=answer.reason, version=prompt.version
        )
        try:
            drive(
                self._connection.call(Call("POST", f"/v1/prompts/{segment(prompt.id)}/answer", body, repeatable=True))
            )
        except SallyportError as error:
            if isinstance(error, ClosedError) or error.code.startswith("prompt_"):
                return  # it was answered or withdrawn, or has changed and comes again
            _log.error("the answer about %r was not taken: %s", prompt.host, error)
            if answer != _FAILED:
                self._send(prompt, _FAILED)
