import copy
import inspect
import json
import os
import pickle
import subprocess
import sys
from datetime import datetime, timedelta, timezone
from pathlib import Path

import pytest
from fake_daemon import failure

import sallyport
from sallyport import Mount, Sandbox, Secret, errors


def public(cls):
    return {name: member for name, member in inspect.getmembers(cls) if not name.startswith("_")}


@pytest.mark.parametrize("name", ["Sandbox", "Files", "Process", "Client"])
def test_both_twins_have_the_same_documented_members(name):
    blocking, twin = public(getattr(sallyport, name)), public(getattr(sallyport, "Async" + name))
    assert blocking.keys() - {"created"} == twin.keys() - {"create"}
    assert all(member.__doc__ for member in [*blocking.values(), *twin.values()])
    assert not any(map(inspect.iscoroutinefunction, blocking.values()))


def test_every_error_is_exported():
    assert {name for name in public(errors) if name.endswith("Error")} <= set(sallyport.__all__)


def test_importing_loads_no_heavy_module():
    code = "import sallyport, sys; print(*sys.modules)"
    env = {**os.environ, "PYTHONPATH": str(Path(sallyport.__file__).parents[1])}
    loaded = subprocess.check_output([sys.executable, "-c", code], env=env, text=True).split()
    assert not {"httpx", "asyncio", "anyio", "ssl", "tarfile", "typing_extensions"} & set(loaded)


def test_options_become_a_request(daemon):
    options = {"allow": "a.test", "presets": [], "ttl": timedelta(seconds=1.5), "memory": 1 << 30, "sudo": False}
    Sandbox("img", mounts=[Mount("/src", "/in")], keep=True, **options).close()
    assert daemon.seen("POST")[0].json == {
        "image": "img",
        "network": {"allow": ["a.test"], "presets": []},
        "resources": {"memory": "1073741824"},
        "mounts": [{"host_path": "/src", "container_path": "/in", "read_only": True}],
        "sudo": False,
        "ttl_seconds": 2,
    }
    assert not daemon.seen("DELETE")


@pytest.mark.parametrize("options", [{"denny": ["a"]}, {"ttl": 0}, {"secrets": ["K"]}, {"on_prompt": True}])
def test_bad_options_make_nothing(daemon, options):
    with pytest.raises((TypeError, ValueError)):
        Sandbox(**options)
    assert not daemon.requests


def test_a_secret_does_not_show(monkeypatch):
    monkeypatch.setenv("K", "hunter2")
    secret = Secret.from_env("K", host="a.test")
    assert "hunter2" not in f"{secret} {secret!r} {copy.deepcopy([secret])} {copy.copy(secret)}"
    for write_out in (pickle.dumps, json.dumps, vars):
        with pytest.raises(TypeError):
            write_out(secret)
    with pytest.raises(ValueError, match="ABSENT"):
        Secret.from_env("ABSENT", host="a.test")


def test_what_a_later_daemon_adds_is_kept(daemon, box):
    daemon.on("GET /v1/sandboxes/box$", {"state": "novel", "extra": 1, "created": "2030-01-02T03:04:05.123456789Z"})
    info = box.info()
    assert (info.state, info.raw["extra"]) == ("novel", 1)
    assert info.created == datetime(2030, 1, 2, 3, 4, 5, 123456, timezone.utc)


@pytest.mark.parametrize(
    ("code", "cls"),
    [("file_not_found", FileNotFoundError), ("sandbox_stopped", sallyport.SandboxStoppedError), ("novel", Exception)],
)
def test_an_error_keeps_its_code_even_through_a_pickle(daemon, box, code, cls):
    daemon.on("POST .*/files/", failure(409, code, path="/a"))
    with pytest.raises(sallyport.SallyportError) as caught:
        box.files.stat("/a")
    error = pickle.loads(pickle.dumps(caught.value))
    assert isinstance(error, cls)
    assert (error.code, error.status, error.path, str(error)) == (code, 409, "/a", f"it failed with {code}")
