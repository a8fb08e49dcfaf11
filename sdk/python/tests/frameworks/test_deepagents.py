import asyncio
import runpy

import pytest
from deepagents import create_deep_agent
from deepagents_code.integrations.sandbox_factory import create_sandbox
from deepagents_code.integrations.sandbox_provider import SandboxNotFoundError
from langchain_core.language_models.fake_chat_models import FakeMessagesListChatModel
from langchain_core.messages import AIMessage

from sallyport import AsyncSandbox, Client, Sandbox
from sallyport.deepagents import SallyportSandbox


class Scripted(FakeMessagesListChatModel):
    """Makes the given calls, and keeps the last message of each input."""

    seen: list[str]

    def __init__(self, *calls):
        steps = [AIMessage("", tool_calls=[{"name": n, "args": a, "id": f"c{i}"}]) for i, (n, a) in enumerate(calls)]
        super().__init__(responses=[*steps, AIMessage("done")], seen=[])

    def bind_tools(self, tools, **kwargs):
        return self

    def _generate(self, messages, *args, **kwargs):
        self.seen.append(messages[-1].text)
        return super()._generate(messages, *args, **kwargs)


@pytest.fixture(scope="module")
def backend(allowed):
    with Sandbox(allow=[allowed]) as box:
        yield SallyportSandbox(box)


@pytest.mark.parametrize("asynchronous", [False, True])
def test_the_model_reads_what_was_blocked(backend, allowed, unlisted, asynchronous):
    model = Scripted(
        ("execute", {"command": f"curl -s https://{allowed}/"}),
        ("execute", {"command": f"curl -s https://{unlisted}/ | cat"}),
    )
    agent, task = create_deep_agent(model=model, backend=backend), {"messages": "go"}
    asyncio.run(agent.ainvoke(task)) if asynchronous else agent.invoke(task)

    _, reached, refused = model.seen
    assert "hello from" in reached and "blocked" not in reached
    assert f"{unlisted}:443: it is not on the allowlist" in refused


@pytest.mark.parametrize("prefix", ["", "a"])
async def test_refusals_stay_out_of_what_file_tools_parse(unlisted, prefix):
    async def call(name, *args):
        result = getattr(backend, prefix + name)(*args)
        return await result if prefix else result

    # Bash reads this file first, so each of deepagents' helper commands meets a refusal.
    with Sandbox(env={"BASH_ENV": "/tmp/noise"}) as box:
        box.files.write("/tmp/noise", f"curl -s https://{unlisted}/\n")
        backend = SallyportSandbox(box)
        assert unlisted in (await call("execute", "true")).output

        assert (await call("write", "/tmp/d/a.txt", "one\n")).error is None
        assert (await call("edit", "/tmp/d/a.txt", "one", "two")).occurrences == 1
        assert (await call("read", "/tmp/d/a.txt")).file_data["content"].strip() == "two"
        assert [entry["path"] for entry in (await call("ls", "/tmp/d")).entries] == ["/tmp/d/a.txt"]
        found = await call("glob", "*.txt", "/tmp/d")
        assert (found.error, len(found.matches)) == (None, 1)
        found = await call("grep", "absent", "/tmp/d")
        assert (found.error, found.matches) == (None, [])
        assert (await call("delete", "/tmp/d")).error is None


def test_limits_and_bad_commands_are_results(backend):
    late = backend.execute("echo begun; sleep 60", timeout=1)
    assert (late.exit_code, late.output) == (124, "begun\n\nThe command timed out, and was ended.")
    long = backend.execute("head -c 17000000 /dev/zero; echo end")
    assert long.truncated and long.output.endswith("end\n")
    assert backend.execute("cat", timeout=0).exit_code == 0
    assert backend.execute("").exit_code == 0
    assert backend.execute("echo \0").exit_code == backend.execute("echo \ud83d").exit_code == 126


def test_one_bad_file_does_not_stop_the_others(backend):
    uploads = backend.upload_files([("/etc", b""), ("/etc/passwd/x", b""), ("/tmp/\0", b""), ("/tmp/ok", b"\xff")])
    assert [u.error for u in uploads] == ["is_directory", "invalid_path", "invalid_path", None]
    downloads = backend.download_files(["/none", "/tmp/ok"])
    assert [(d.error, d.content) for d in downloads] == [("file_not_found", None), (None, b"\xff")]


async def test_a_cancelled_task_ends_its_command(backend):
    task = asyncio.create_task(backend.aexecute("echo $$ >/tmp/pid; exec sleep 600"))
    await backend.aexecute("until [ -s /tmp/pid ]; do sleep 0.05; done", timeout=60)
    task.cancel()
    gone = await backend.aexecute("while kill -0 $(cat /tmp/pid); do sleep 0.05; done", timeout=60)
    assert gone.exit_code == 0 and task.cancelled()


def test_an_async_sandbox_is_refused():
    with pytest.raises(TypeError, match="expected a Sandbox"):
        SallyportSandbox(AsyncSandbox())


def test_the_cli_finds_the_provider(backend, allowed):
    def ids():
        return [s.id for s in Client().sandboxes()]

    with create_sandbox("sallyport", params={"allow": [allowed]}) as made:
        assert "hello from" in made.execute(f"curl -s https://{allowed}/").output
        assert made.execute("pwd").output == "/workspace\n"
    assert made.id not in ids()

    backend.box.files.write("mark", "mine")
    with create_sandbox("sallyport", sandbox_id=backend.id, params={"image": "unused"}) as attached:
        assert attached.execute("cat mark").output == "mine"
    assert backend.id in ids()

    with pytest.raises(SandboxNotFoundError), create_sandbox("sallyport", sandbox_id="absent"):
        pass


def test_the_cli_leaves_a_kept_sandbox_that_it_finds_by_its_name():
    for lines in ("1\n", "2\n"):
        with create_sandbox("sallyport", params={"id": "kept", "keep": True}) as kept:
            assert kept.execute("echo >>runs; wc -l <runs").output == lines
    with Sandbox.attach("kept") as box:
        box.remove()


def test_example(examples, unlisted, capsys):
    code = "print([n for n in range(2, 20) if all(n % d for d in range(2, n))])"
    model = Scripted(
        ("write_file", {"file_path": "/workspace/primes.py", "content": code}),
        ("execute", {"command": f"python primes.py; curl -s https://{unlisted}/"}),
    )
    runpy.run_path(examples / "deepagents/agent.py")["main"](model)
    assert "[2, 3, 5, 7, 11, 13, 17, 19]" in model.seen[-1]
    assert capsys.readouterr().out == f"done\nRefused: ['{unlisted}']\n"
