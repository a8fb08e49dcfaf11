import signal
import subprocess
import sys
import time
from pathlib import Path

import inspect_ai
import pytest
from inspect_ai import Task
from inspect_ai.dataset import Sample
from inspect_ai.log import read_eval_log
from inspect_ai.model import ModelOutput, ModelUsage, get_model
from inspect_ai.solver import generate, solver, use_tools
from inspect_ai.tool import bash, bash_session
from inspect_ai.util import OutputLimitExceededError, SandboxEnvironmentSpec, SandboxUnavailableError, sandbox
from inspect_ai.util._sandbox.limits import override_max_exec_output_size, override_max_read_file_size

from sallyport import AsyncSandbox, Client
from sallyport.inspect_ai import SallyportConfig, SallyportEnvironment

INSPECT = [sys.executable, "-c", "from inspect_ai._cli.main import main; main()"]


@pytest.fixture(autouse=True)
def in_own_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def scripted(*calls):
    """Returns a model that makes the calls and then repeats the last result, and what it is sent of each."""
    seen = []

    def reply(messages, *_):
        results = [m.error.message if m.error else m.text for m in messages if m.role == "tool"]
        seen[:] = results
        if len(results) < len(calls):
            output = ModelOutput.for_tool_call("mockllm", *calls[len(results)])
        else:
            output = ModelOutput.from_content("mockllm", results[-1] if results else "done")
        output.usage = ModelUsage()  # or the mock would download a tokenizer
        return output

    return get_model("mockllm/model", custom_outputs=reply, memoize=False), seen


def run(task, model=None, **options):
    [log] = inspect_ai.eval(task, model=model or scripted()[0], display="none", **options)
    assert log.status == "success", log.error and log.error.traceback
    return log


def sandboxes():
    return Client().sandboxes(labels={"framework": "inspect"})


def test_example(examples, unlisted):
    edit = {"command": "str_replace", "path": "/workspace/area.py", "old_str": "+", "new_str": "*"}
    model, seen = scripted(
        ("bash", {"command": "python area.py"}),
        ("text_editor", edit),
        ("bash", {"command": f"seq 100000 >&2; seq 100000; curl -s https://{unlisted}/"}),
        ("bash", {"command": "python area.py"}),
    )
    Path("task.py").write_text((examples / "inspect/task.py").read_text())
    log = run("task.py", model)

    assert (seen[0], seen[3]) == ("13\n", "42\n")
    assert f"{unlisted}: it is not on the allowlist" in seen[2]
    assert log.results.scores[0].metrics["accuracy"].value == 1
    assert read_eval_log(log.location).eval.sandbox.config.presets == ["pypi"]
    assert sandboxes() == []


def test_the_model_reads_what_was_blocked(allowed, unlisted):
    model, seen = scripted(
        ("bash", {"command": f"curl -s https://{allowed}/"}),
        ("bash", {"command": f"curl -s https://{unlisted}/; sleep 60"}),
        ("bash_session", {"action": "read"}),  # a first prompt that came late would end the next call early
        ("bash_session", {"action": "type_submit", "input": f"sleep 1; curl -s https://{unlisted}/"}),
        ("bash", {"command": "echo one"}),
        ("bash", {"command": "echo two"}),
        ("bash", {"command": "echo \0"}),
    )
    tools = use_tools(bash(timeout=3), bash_session(wait_for_output=10))
    spec = SandboxEnvironmentSpec("sallyport", SallyportConfig(allow=[allowed]))
    run(Task([Sample("go")], solver=[tools, generate()], sandbox=spec), model)

    reached, timed_out, _, session, after, later, bad = seen
    assert reached.startswith("hello from")
    assert "timed out" in timed_out
    assert f"{unlisted}: it is not on the allowlist" in session
    assert f"{unlisted}: it is not on the allowlist" in after and after.endswith("one\n")
    assert later == "two\n"
    assert "null byte" in bad


def test_each_sample_has_its_own_sandbox_from_a_file(allowed, monkeypatch):
    monkeypatch.setenv("LAB_KEY", "made-up-value-7")
    Path("box.yaml").write_text(f"{{allow: [{allowed}], workdir: /tmp, secrets: {{LAB_KEY: [{allowed}]}}}}")
    script = f"""cat mine; pwd; echo "inside $LAB_KEY"; echo $$ >>count; wc -l <count
        curl -s -H "X-Key: $LAB_KEY" https://{allowed}/ """
    model, _ = scripted(("bash", {"command": script}))
    samples = [Sample("go", id=name, files={"mine": f"sample {name}\n"}, setup="touch count") for name in "ab"]
    log = run(Task(samples, solver=[use_tools(bash()), generate()], sandbox=("sallyport", "box.yaml")), model)

    for sample in log.samples:
        mine, cwd, inside, count, reply = sample.output.completion.splitlines()[:5]
        assert (mine, cwd, count) == (f"sample {sample.id}", "/tmp", "1")
        assert inside != "inside " and reply.startswith("hello from")
    assert "made-up-value-7" not in log.model_dump_json()
    assert sandboxes() == []


@pytest.mark.parametrize(("text", "message"), [("alow: [a.test]", "alow"), ("secrets: {UNSET: [a.test]}", "UNSET")])
async def test_a_bad_config_ends_the_task(text, message):
    Path("box.yaml").write_text(text)  # noqa: ASYNC240
    with pytest.raises(ValueError, match=message):
        await SallyportEnvironment.task_init("task", "box.yaml")


async def test_limits_and_failures(unlisted):
    environments = await SallyportEnvironment.sample_init("task", None, {})
    env = environments["default"]
    try:
        whole = await env.exec(["sh", "-c", f"echo early >&2; head -c {10 << 20} /dev/zero"])
        assert (len(whole.stdout), whole.stderr) == (10 << 20, "early\n")
        with override_max_exec_output_size(4), pytest.raises(OutputLimitExceededError) as raised:
            await env.exec(["echo", "12345"])
        assert raised.value.truncated_output == "345\n"
        with override_max_read_file_size(1 << 20), pytest.raises(OutputLimitExceededError):
            await env.exec(["truncate", "-s", "100G", "huge"])
            await env.read_file("huge")

        refused = await env.exec(["sh", "-c", f"echo '{{}}'; curl -s https://{unlisted}/"])
        assert refused.stdout == "{}\n" and unlisted in refused.stderr
        assert (await env.exec(["absent"])).returncode == 127
        assert "/absent" in (await env.exec(["true"], cwd="/absent")).stderr

        await env.write_file("sub/file", "a\r\n")
        assert (await env.exec(["cat", "file"], cwd="sub")).stdout == await env.read_file("sub/file") == "a\r\n"
        with pytest.raises(IsADirectoryError):
            await env.read_file("sub")

        Client().remove(env.box.id)
        with pytest.raises(SandboxUnavailableError):
            await env.exec(["true"])
    finally:
        await SallyportEnvironment.sample_cleanup("task", None, environments, False)


async def test_a_model_cannot_fail_its_scorer_with_a_mode_or_a_surrogate():
    environments = await SallyportEnvironment.sample_init("modes", None, {})
    try:
        box = environments["default"]
        assert (await box.exec(["sh", "-c", "echo old >f; chmod 000 f; id -u"])).stdout == "0\n"
        assert await box.read_file("f") == "old\n"
        await box.write_file("f", "new")
        assert await box.read_file("f") == "new"
        for result in (await box.exec(["echo", "\ud83d"]), await box.exec(["cat"], input="\ud83d")):
            assert result.returncode == 126 and "surrogate" in result.stderr
    finally:
        await SallyportEnvironment.sample_cleanup("modes", None, environments, False)


def test_a_failed_or_stopped_sample_leaves_nothing():
    @solver
    def act():
        async def solve(state, generate):
            if state.sample_id == "fails":
                raise RuntimeError("on purpose")
            await sandbox().exec(["sleep", "600"])

        return solve

    samples = [Sample("go", id="fails"), Sample("go", id="hangs")]
    log = run(Task(samples, solver=act(), sandbox="sallyport", time_limit=1), fail_on_error=False)
    assert [bool(s.error) for s in log.samples] == [True, False] and log.samples[1].limit.type == "time"
    assert sandboxes() == []


def test_ctrl_c_leaves_nothing():
    # Nothing here imports the adapter: Inspect finds it by its entry point.
    Path("task.py").write_text("""
from inspect_ai import Task, task
from inspect_ai.dataset import Sample

@task
def hangs():
    return Task([Sample("go", setup="touch /tmp/begun; sleep 600")], sandbox="sallyport")
""")
    with subprocess.Popen([*INSPECT, "eval", "task.py", "--model", "mockllm/model", "--display", "none"]) as process:
        try:
            while not sandboxes():
                assert process.poll() is None
                time.sleep(0.1)
            wait = "until [ -e /tmp/begun ]; do sleep 0.05; done"
            while subprocess.run(["launcher", "exec", sandboxes()[0].id, "--", "sh", "-c", wait]).returncode:
                assert process.poll() is None
            process.send_signal(signal.SIGINT)
            process.wait(60)
        finally:
            process.kill()
    assert sandboxes() == []


async def test_cli_cleanup_removes_only_what_inspect_kept():
    log = await inspect_ai.eval_async(
        Task([Sample("go"), Sample("go")], sandbox="sallyport"), model=scripted()[0], sandbox_cleanup=False
    )
    assert log[0].status == "success"
    first, second = sandboxes()
    assert not first.tied and not second.tied

    running = await SallyportEnvironment.sample_init("task", None, {})
    async with AsyncSandbox() as other:
        with pytest.raises(SystemExit, match="Inspect has no sandbox"):
            await SallyportEnvironment.cli_cleanup(other.id)
        await SallyportEnvironment.cli_cleanup(first.id)
        assert [s.id for s in sandboxes()] == [second.id, running["default"].box.id]

        subprocess.run([*INSPECT, "sandbox", "cleanup", "sallyport"], check=True)  # noqa: ASYNC221
        assert {s.id for s in Client().sandboxes()} == {other.id, running["default"].box.id}
    await SallyportEnvironment.sample_cleanup("task", None, running, False)
