"""The `launcher` command of a platform's wheel, which has the three programs in this folder.

It is apart from `sallyport` so that the command does not wait for that package's imports.
"""

import os
import signal
import sys


def main() -> None:
    """Replace this process with the launcher."""
    # Python ignores these, and the launcher and its children would inherit that.
    for number in signal.SIGPIPE, signal.SIGXFSZ:
        signal.signal(number, signal.SIG_DFL)
    launcher = os.path.join(os.path.dirname(__file__), "launcher")
    os.execv(launcher, [launcher, *sys.argv[1:]])
