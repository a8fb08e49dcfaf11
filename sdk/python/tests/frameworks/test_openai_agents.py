import asyncio
import io
import json
import runpy
from pathlib import Path
from unittest.mock import AsyncMock

import httpx
import pytest
from agents import RunConfig, Runner, RunState, function_tool
from agents.sandbox import LocalSnapshotSpec, Manifest, SandboxAgent, SandboxPathGrant, SandboxRunConfig, User
from agents.sandbox.entries import File
from agents.sandbox.errors import (
    ExecTimeoutError,
    ExposedPortUnavailableError,
    InvalidManifestPathError,
    PtySessionNotFoundError,
    WorkspaceArchiveWriteError,
    WorkspaceReadNotFoundError,
)
from agents.sandbox.manifest import Environment
from agents.testing import ScriptedModel, assistant_message, function_call
from openai.types.responses import ResponseCustomToolCall

from sallyport import AsyncClient, AsyncSandbox, Mount, SandboxExistsError, SandboxInfo, Secret
from sallyport.openai_agents import (
    SallyportSandboxClient,
    SallyportSandboxClientOptions,
    SallyportSandboxSession,
    _shells,
)
from sallyport.openai_agents._mounts import mounts_below

AREA = Manifest(entries={"area.py": File(content=b"print(6 + 7)\n")})
PATCH = "*** Begin Patch\n*** Update File: area.py\n@@\n-print(6 + 7)\n+print(6 * 7)\n*** End Patch\n"


def shell(call_id, cmd, **args):
    return [function_call("exec_command", {"cmd": cmd, "yield_time_ms": 30_000, **args}, call_id=call_id)]


def patch(call_id):
    return [ResponseCustomToolCall(type="custom_tool_call", name="apply_patch", input=PATCH, call_id=call_id)]


def results(model):
    """Returns the tools' results in all of the model's inputs, by their calls' ids."""
    items = [item for call in model.calls for item in call.input]
    return {item["call_id"]: item["output"] for item in items if item.get("type", "").endswith("call_output")}


async def sandboxes():
    return [s.id for s in await AsyncClient().sandboxes()]


async def sh(session, script, **options):
    result = await session.exec(script, **options)
    assert result.ok(), result.stderr
    return result.stdout.decode()


async def test_an_agent_runs_patches_and_resumes_after_deletion(allowed, unlisted, tmp_path):
    @function_tool(needs_approval=True)
    def pause() -> str:
        return "go on"

    model = ScriptedModel(
        [
            shell("before", "python area.py; touch /tmp/first"),
            patch("patch"),
            shell("reached", f"curl -s https://{allowed}/"),
            shell("refused", f"seq 10000; curl -s https://{unlisted}/", max_output_tokens=10),
            shell("no shell", "true", shell="absent"),
            [function_call("pause", {}, call_id="pause")],
            shell("after", f"python area.py; ls /tmp/first; curl -s https://{allowed}/"),
            [assistant_message("done")],
        ]
    )
    agent = SandboxAgent(name="coder", model=model, default_manifest=AREA, tools=[pause])

    def config():
        client = SallyportSandboxClient(allow=[allowed], secrets=[Secret("KEY", "made-up-value-7", allowed)])
        return RunConfig(sandbox=SandboxRunConfig(client=client, snapshot=LocalSnapshotSpec(base_path=tmp_path)))

    saved = (await Runner.run(agent, "go", run_config=config())).to_state().to_string()
    assert await sandboxes() == []
    assert "made-up-value-7" not in saved

    state = await RunState.from_string(agent, saved)
    state.approve(state.get_interruptions()[0])
    assert (await Runner.run(agent, state, run_config=config())).final_output == "done"
    assert await sandboxes() == []

    seen = results(model)
    assert seen["before"].endswith("Output:\n13\n")
    assert "hello from" in seen["reached"] and "blocked" not in seen["reached"]
    assert f"{unlisted}:443: it is not on the allowlist" in seen["refused"]
    assert "exited with code 127" in seen["no shell"]
    assert all(words in seen["after"] for words in ("42\n", "No such file", "hello from"))


async def test_example(examples, capsys):
    said = [assistant_message("done")]
    model = ScriptedModel([patch("patch"), said, shell("run", "python area.py"), said])
    await runpy.run_path(examples / "openai-agents/agent.py")["main"](model)
    assert results(model)["run"].endswith("Output:\n42\n")
    assert capsys.readouterr().out == "done\n"
    assert await sandboxes() == []


async def test_a_terminal_tells_of_a_refusal_while_it_runs(unlisted, monkeypatch):
    async with await SallyportSandboxClient(approval="deny").create() as session:

        async def enter(chars, until):
            output = ""
            for _ in range(200):
                update = await session.pty_write_stdin(session_id=number, chars=chars, yield_time_s=0.25)
                output, chars = output + update.output.decode(), "\n"
                if until in output:
                    return output
            pytest.fail(f"no {until!r} in {output!r}")

        number = (await session.pty_exec_start("sh", shell=False, tty=True, yield_time_s=0)).process_id
        await enter("tty\n", "/dev/pts/")
        await enter(f"curl -s https://{unlisted}/\n", f"{unlisted}: it is not on the allowlist")
        await enter("echo $((6 * 7))\n", "42")
        assert "blocked" not in await enter("echo $((6 * 8))\n", "48")
        end = await session.pty_write_stdin(session_id=number, chars="exit 3\n", yield_time_s=30)
        assert (end.process_id, end.exit_code) == (None, 3)
        assert b"blocked" not in end.output
        with pytest.raises(PtySessionNotFoundError):
            await session.pty_write_stdin(session_id=number, chars="")

        monkeypatch.setattr(_shells, "MAX_SHELLS", 9)
        first = await session.pty_exec_start("sleep", "600", shell=False, yield_time_s=0)
        with pytest.raises(RuntimeError, match="stdin is not available"):
            await session.pty_write_stdin(session_id=first.process_id, chars="x")
        await asyncio.gather(*(session.pty_exec_start("sleep", "601", shell=False, yield_time_s=0) for _ in range(9)))
        assert await sh(session, "ps -C sleep -o args=") == "sleep 601\n" * 9
        await session.pty_terminate_all()
        assert not (await session.exec("pgrep sleep")).ok()


async def test_commands_files_users_and_ports(unlisted):
    manifest = Manifest(root="/srv/work", users=[User(name="bob")], environment=Environment(value={"WHO": "me"}))
    options = SallyportSandboxClientOptions(exposed_ports=(8000,))
    async with await SallyportSandboxClient().create(manifest=manifest, options=options) as session:
        assert await sh(session, "echo $WHO $PWD; whoami", user="bob") == "me /srv/work\nbob\n"
        assert (await session.exec(r"printf '\377'")).stdout == b"\xff"
        with pytest.raises(ExecTimeoutError):
            await session.exec("sleep 60", timeout=0.1)
        assert unlisted.encode() in (await session.exec(f"curl -s https://{unlisted}/")).stderr
        assert (await session.exec("curl", "-s", f"https://{unlisted}/", shell=False)).stderr == b""

        await session.write(Path("a/b.bin"), io.BytesIO(b"\xff\0"))
        assert (await session.read(Path("a/b.bin"))).read() == b"\xff\0"
        with pytest.raises(WorkspaceArchiveWriteError, match="denied"):
            await session.write(Path("a/b.bin"), io.BytesIO(), user="bob")
        with pytest.raises(WorkspaceReadNotFoundError):
            await session.read(Path("absent"))
        await sh(session, "ln -s /etc/passwd out")
        with pytest.raises(InvalidManifestPathError):
            await session.read(Path("out"))

        await session.pty_exec_start("python -m http.server -b 127.0.0.1 8000", yield_time_s=0)
        await sh(session, "until curl -s --noproxy '*' http://127.0.0.1:8000/; do sleep 0.05; done", timeout=60)
        endpoint = await session.resolve_exposed_port(8000)
        assert await session.resolve_exposed_port(8000) == endpoint
        async with httpx.AsyncClient(trust_env=False) as http:
            assert (await http.get(endpoint.url_for("http") + "a/b.bin")).content == b"\xff\0"
        with pytest.raises(ExposedPortUnavailableError):
            await session.resolve_exposed_port(8001)


async def test_a_snapshot_keeps_links_modes_and_owners_and_nothing_ephemeral(tmp_path):
    client = SallyportSandboxClient()
    manifest = Manifest(entries={"key[1]": File(content=b"fresh", ephemeral=True)})
    async with await client.create(manifest=manifest, snapshot=LocalSnapshotSpec(base_path=tmp_path)) as session:
        await sh(
            session,
            """echo private >'key[1]'; mkdir sub; touch key1 'sub/key[1]'; mkfifo pipe
            ln -s /usr/bin/python3 python; chown 1234 key1; chmod 750 key1""",
        )
    assert b"private" not in next(tmp_path.iterdir()).read_bytes()

    state = client.deserialize_session_state(json.loads(json.dumps(client.serialize_session_state(session.state))))
    async with await client.resume(state) as resumed:
        found = await sh(resumed, "cat 'key[1]'; ls sub; readlink python; stat -c '%u %a' key1")
        assert found == "freshkey[1]\n/usr/bin/python3\n1234 750\n"


async def test_a_kept_sandbox_is_resumed_as_it_is_and_never_with_another_policy(allowed):
    client = SallyportSandboxClient(keep=True, allow=[allowed])
    async with await client.create(manifest=AREA) as session:
        await sh(session, "echo changed >area.py; touch /tmp/mark")
    assert await sandboxes() == [session.state.sandbox_id]

    with pytest.raises(SandboxExistsError):
        await SallyportSandboxClient(keep=True, mode="isolated").resume(session.state)
    async with await client.resume(session.state) as resumed:
        assert await sh(resumed, "cat area.py /tmp/mark") == "changed\n"
    await client.delete(resumed)
    assert await sandboxes() == []


async def test_a_session_starts_again_after_its_sandbox_is_lost(allowed):
    async with await SallyportSandboxClient(allow=iter([allowed])).create(manifest=AREA) as session:
        await AsyncClient().remove(session.state.sandbox_id)
        assert not await session.running()
        await session.start()
        assert (await sh(session, f"python area.py; curl -s https://{allowed}/")).startswith("13\nhello from")


async def test_a_failed_restore_leaves_the_snapshot_and_no_sandbox(tmp_path):
    client = SallyportSandboxClient()
    async with await client.create(manifest=AREA, snapshot=LocalSnapshotSpec(base_path=tmp_path)) as session:
        pass
    [archive] = tmp_path.iterdir()
    archive.write_bytes(cut := archive.read_bytes()[:515])

    with pytest.raises(WorkspaceArchiveWriteError):
        async with await client.resume(session.state):
            pass
    assert await sandboxes() == []
    config = RunConfig(sandbox=SandboxRunConfig(client=client, session_state=session.state))
    with pytest.raises(WorkspaceArchiveWriteError):
        await Runner.run(SandboxAgent(name="coder", model=ScriptedModel()), "go", run_config=config)
    assert archive.read_bytes() == cut
    assert await sandboxes() == []


async def test_a_start_that_is_cancelled_or_never_comes_leaves_the_snapshot(tmp_path, monkeypatch):
    client = SallyportSandboxClient()
    async with await client.create(manifest=AREA, snapshot=LocalSnapshotSpec(base_path=tmp_path)) as session:
        pass
    [archive] = tmp_path.iterdir()
    saved = archive.read_bytes()

    await (await client.resume(session.state)).aclose()
    assert archive.read_bytes() == saved

    async def cancel(self, data):
        task.cancel()
        await asyncio.Event().wait()

    monkeypatch.setattr(SallyportSandboxSession, "hydrate_workspace", cancel)
    config = RunConfig(sandbox=SandboxRunConfig(client=client, session_state=session.state))
    agent = SandboxAgent(name="coder", model=ScriptedModel())

    async def enter():
        async with await client.resume(session.state):
            pass

    for begin in (lambda: Runner.run(agent, "go", run_config=config), enter):
        task = asyncio.create_task(begin())
        with pytest.raises(asyncio.CancelledError):
            await task
        assert archive.read_bytes() == saved
        assert await sandboxes() == []


async def test_resuming_leaves_mounted_files_alone(tmp_path):
    (project := tmp_path / "project").mkdir()
    project.chmod(0o755)
    (project / "old").write_text("before")
    snapshot = LocalSnapshotSpec(base_path=tmp_path / "snapshots")
    client = SallyportSandboxClient(mounts=[Mount(project, "/workspace/src/my project", read_only=False)])
    async with await client.create(snapshot=snapshot) as session:
        await sh(session, "echo mine >src/note")
    (project / "old").write_text("after")
    (project / "new").write_text("new")

    async with await client.resume(session.state) as resumed:
        assert await sh(resumed, "cat src/note") == "mine\n"
    assert {file.name: file.read_text() for file in project.iterdir()} == {"old": "after", "new": "new"}

    whole = SallyportSandboxClient(mounts=[Mount(project, "/workspace", read_only=False)])
    with pytest.raises(ValueError, match="mount it elsewhere"):
        async with await whole.resume(session.state):
            pass
    assert {file.name for file in project.iterdir()} == {"old", "new"}
    assert await sandboxes() == []


async def test_mounts_are_found_when_the_daemon_does_not_show_them(tmp_path, monkeypatch):
    async with AsyncSandbox(mounts=[Mount(tmp_path, "/workspace/my project")]) as box:
        monkeypatch.setattr(box, "info", AsyncMock(return_value=SandboxInfo()))
        assert await mounts_below("/workspace", box, ()) == {Path("my project")}


async def test_bad_settings_make_nothing(tmp_path):
    with pytest.raises(TypeError, match="alow"):
        SallyportSandboxClient(alow=[])
    with pytest.raises(TypeError, match="leave out id"):
        SallyportSandboxClient(id="mine")
    grant = SandboxPathGrant(path="/data", host_path=str(tmp_path))
    with pytest.raises(ValueError, match="host_path"):
        await SallyportSandboxClient().create(manifest=Manifest(extra_path_grants=(grant,)))
    assert await sandboxes() == []
