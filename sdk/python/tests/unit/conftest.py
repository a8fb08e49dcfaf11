import os
import tempfile

import pytest
from fake_daemon import FakeDaemon

import sallyport


@pytest.fixture(autouse=True)
def clean_environment(monkeypatch):
    """No test may find the developer's own daemon or launcher."""
    for name in [name for name in os.environ if name.startswith(("SALLYPORT_", "XDG_"))]:
        monkeypatch.delenv(name)
    with tempfile.TemporaryDirectory() as home:
        monkeypatch.setenv("HOME", home)
        monkeypatch.setenv("PATH", home)
        yield


@pytest.fixture
def daemon(monkeypatch):
    """A fake daemon in the default home."""
    monkeypatch.setenv("SALLYPORT_HOME", os.environ["HOME"])
    with FakeDaemon(os.path.join(os.environ["HOME"], "launcher.sock")) as daemon:
        yield daemon


@pytest.fixture
def box(daemon):
    with sallyport.Sandbox() as box:
        yield box
