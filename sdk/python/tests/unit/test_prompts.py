import asyncio
import sys
import threading

import pytest
from fake_daemon import failure

from sallyport import Answer, AsyncSandbox, Prompt, Sandbox
from sallyport._prompts import decide

NO = Answer(False, scope="once")


def prompt(name, version="v1", **more):
    return {"type": "prompt", "id": name, "host": f"{name}.test", "version": version, **more}


@pytest.mark.parametrize(
    ("kind", "verdict", "answer"),
    [
        ("", True, Answer(True)),
        ("", False, Answer(False)),
        ("", None, None),
        ("", "no", NO),
        ("", 1, NO),
        ("push", True, NO),
        ("novel", True, NO),
        ("push", Answer(True, scope="once"), NO),
        ("push", Answer(True, review="upload"), NO),
        ("", Answer(True, review="push"), NO),
        ("push", Answer(True, review="push"), Answer(True, review="push")),
        ("push", Answer(False, reason="no"), Answer(False, reason="no")),
    ],
)
def test_only_a_yes_to_this_kind_of_prompt_allows(kind, verdict, answer):
    assert decide(lambda p: verdict, Prompt(kind=kind)) == answer


@pytest.mark.parametrize(
    "on_prompt", [lambda p: 1 / 0, lambda p: sys.exit(), lambda p: Answer("yes"), lambda p: Answer(False, reason=p)]
)
def test_a_failure_is_a_no(on_prompt):
    assert decide(on_prompt, Prompt()) == NO


def test_a_slow_answer_holds_up_no_other_and_each_version_is_asked_once(daemon):
    asked, release = [], threading.Event()

    def on_prompt(p):
        asked.append((p.id, p.version))
        return p.id != "slow" or release.wait(30)

    with Sandbox(on_prompt=on_prompt):
        for event in (prompt("slow"), prompt("slow", attempts=2), prompt("quick")):
            daemon.events.put(event)
        assert daemon.answers.get(timeout=30) == ("quick", {"allow": True, "version": "v1"})
        release.set()
        assert daemon.answers.get(timeout=30)[0] == "slow"
        daemon.events.put(prompt("slow", "v2"))
        assert daemon.answers.get(timeout=30)[1]["version"] == "v2"
        daemon.events.put({"type": "prompt_closed", "id": "quick"})
        daemon.events.put(prompt("quick"))
        assert daemon.answers.get(timeout=30)[0] == "quick"
    assert sorted(asked) == [("quick", "v1"), ("quick", "v1"), ("slow", "v1"), ("slow", "v2")]


def test_an_answer_that_is_refused_becomes_a_no(daemon):
    daemon.on("POST /v1/prompts/", failure(400, "invalid_request"), lambda r: daemon.answers.put(r.json) or {})
    with Sandbox(on_prompt=lambda p: Answer(True, rule="other.test")):
        daemon.events.put(prompt("a"))
        assert daemon.answers.get(timeout=30)["allow"] is False


def test_a_sandbox_cannot_pile_up_standing_answers(daemon, monkeypatch):
    monkeypatch.setattr("sallyport._prompts._MAX_STANDING", 2)
    with Sandbox(on_prompt=lambda p: False):
        for name in "abcd":
            daemon.events.put(prompt(name))
        assert sorted(daemon.answers.get(timeout=30)[1].get("scope", "") for _ in "abcd") == ["", "", "once", "once"]


def test_an_async_function_runs_on_the_callers_loop(daemon):
    async def main():
        loop = asyncio.get_running_loop()

        async def on_prompt(p):
            return asyncio.get_running_loop() is loop

        async with AsyncSandbox(on_prompt=on_prompt):
            daemon.events.put(prompt("a"))
            return await asyncio.to_thread(daemon.answers.get, timeout=30)

    assert asyncio.run(main())[1]["allow"] is True
