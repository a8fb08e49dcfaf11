import fcntl
import os
from pathlib import Path

import pytest

import sallyport


def test_a_tied_sandbox_is_locked_until_it_is_closed(daemon):
    with sallyport.Sandbox():
        (path,) = Path(os.environ["SALLYPORT_HOME"], "owners").iterdir()
        with path.open() as file, pytest.raises(BlockingIOError):
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    with path.open() as file:
        fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
