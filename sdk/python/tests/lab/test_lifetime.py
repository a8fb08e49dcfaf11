import asyncio
import os
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import anyio
import pytest
from lab_support import HOST_A, eventually, fetch, runs

import sallyport
from sallyport import AsyncSandbox, Client, Sandbox


def exists(sandbox_id):
    return sandbox_id in [info.id for info in Client().sandboxes()]


@contextmanager
def script(code, *args):
    command = [sys.executable, "-u", "-c", "import sallyport, sys, os\n" + code, *args]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as child:
        try:
            yield child
        finally:
            child.kill()


def test_a_block_removes_its_sandbox_and_ends_its_processes(make):
    with make(labels={"test": "block"}, ttl=600, memory="256m", user="nobody", workdir="/tmp") as box:
        assert box.run("echo $(id -un) $PWD").stdout == "nobody /tmp\n"
        before = box.info()
        box.set_ttl(1200)
        assert before.tied and box.info().expires > before.expires
        assert [info.id for info in Client().sandboxes(labels={"test": "block"})] == [box.id]
        process = box.start(["sleep", "600"])
    assert not exists(box.id)
    for late in (process.wait, box.info):
        with pytest.raises(sallyport.ClosedError):
            late()


def test_a_kept_sandbox_is_found_again_and_not_mistaken_for_a_later_one():
    with Sandbox(id="kept") as first:
        first.keep()
    with Sandbox(id="kept", keep=True) as again:
        assert not again.created
    with pytest.raises(sallyport.SandboxExistsError):
        Sandbox(id="kept", keep=True, env={"OTHER": "1"})
    old = Sandbox.attach("kept")
    Client().remove("kept")
    with Sandbox(id="kept"):
        with pytest.raises(sallyport.SandboxNotFoundError):
            old.run("true")
        old.remove()
        assert exists("kept")


def test_a_killed_script_leaves_nothing():
    with script("print(sallyport.Sandbox().id); input()") as child:
        sandbox_id = child.stdout.readline().strip()
        assert exists(sandbox_id)
    eventually(lambda: not exists(sandbox_id))


def test_a_script_removes_its_sandbox_at_exit_and_its_fork_does_not():
    code = """box = sallyport.Sandbox()
box.run("true")
if os.fork() == 0:
    with box:
        box.run("echo child >/tmp/fork")
    sys.exit()
os.wait()
print(box.id, box.files.read_text("/tmp/fork"))"""
    with script(code) as child:
        sandbox_id, word = child.communicate()[0].split()
    assert word == "child" and not exists(sandbox_id)


def test_ctrl_c_ends_the_command(box):
    with script("sallyport.Sandbox.attach(sys.argv[1]).run('echo; sleep 603', on_output=print)", box.id) as child:
        child.stdout.readline()
        child.send_signal(signal.SIGINT)
        assert child.wait() == -signal.SIGINT
    eventually(lambda: not runs(box, "sleep 603"))


async def test_cancellation_ends_the_command_and_removes_the_sandbox():
    with anyio.CancelScope() as outer:
        async with AsyncSandbox() as box:
            task = asyncio.create_task(box.run("echo; sleep 604", on_output=lambda _: task.cancel()))
            await asyncio.wait([task])
            with anyio.CancelScope() as scope:
                await box.run("echo; sleep 604", on_output=lambda _: scope.cancel())
            for turns in range(1, 30, 2):  # at any moment of its start
                task = asyncio.create_task(box.run(["sleep", "604"]))
                for _ in range(turns):
                    await asyncio.sleep(0)
                task.cancel()
                await asyncio.wait([task])
            assert "sleep 604" not in (await box.run(["ps", "-eo", "args"])).stdout
            outer.cancel()
            await asyncio.sleep(60)
    assert not exists(box.id)


def test_a_daemon_that_is_killed_costs_nothing(make):
    lock = Path(os.environ["SALLYPORT_HOME"], "launcher.lock")
    lines = [f"{n:0999}\n" for n in range(6000)]

    def pieces():
        yield "".join(lines[:3000])
        os.kill(daemon, signal.SIGKILL)
        yield "".join(lines[3000:])

    with make(on_prompt=lambda prompt: prompt.host == HOST_A) as box:
        daemon = int(lock.read_text())
        r = box.run("cat; exit 7", input=pieces())
        assert r.exit_code == 7 and r.stdout == "".join(lines) and not r.truncated
        assert int(lock.read_text()) != daemon
        eventually(lambda: fetch(box, HOST_A).ok)  # the stream that ties it, and brings its prompts, is back


def test_the_config_file_gets_the_callers_variables(monkeypatch):
    with pytest.raises(sallyport.VariableUnsetError, match="LAB_WORD"):
        Sandbox(template="worded")
    monkeypatch.setenv("LAB_WORD", "bird")
    with Sandbox(template="worded") as box:
        assert box.run("echo $WORD").stdout == "bird\n"
