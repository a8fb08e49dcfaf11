"""What every other test here takes for granted."""

import os
import subprocess
from importlib.metadata import entry_points


def test_the_user_is_ordinary_and_has_nothing_of_the_machine():
    assert os.getuid() != 0
    ours = {"DOCKER_HOST", "HOME", "LANG", "PATH", "SALLYPORT_HOME", "TERM", "XDG_RUNTIME_DIR"}
    assert {name for name in os.environ if not name.startswith("PYTEST_")} <= ours


def test_the_frameworks_find_the_package():
    for group in "inspect_ai", "deepagents_code.sandbox_providers":
        assert "sallyport" in entry_points(group=group).names


def test_the_stand_in_image_has_python():
    command = ["launcher", "run", "--image", "python:3.13-slim", "--", "python", "-c", "print(6 * 7)"]
    assert subprocess.check_output(command, text=True) == "42\n"
