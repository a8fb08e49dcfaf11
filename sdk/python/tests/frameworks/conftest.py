"""These tests import real frameworks, so they run only in the lab, from e2e/frameworks."""

import os
from pathlib import Path

import pytest

if "UNLISTED" not in os.environ:
    collect_ignore_glob = ["*"]


@pytest.fixture(scope="session")
def allowed():
    return os.environ["ALLOWED"]


@pytest.fixture(scope="session")
def unlisted():
    return os.environ["UNLISTED"]


@pytest.fixture
def examples(tmp_path, monkeypatch):
    """The examples' folder. The test runs in a directory of its own."""
    monkeypatch.chdir(tmp_path)
    return Path(__file__).parents[4] / "examples"
