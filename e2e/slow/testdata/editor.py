"""A full-screen program that, like the coding agents, sets its modes once and never redraws unasked.

It copies its first output to /tmp/drawing, and its input to /tmp/input.
The key f fetches argv[1], h prints hostile output,
p prints a flood, q exits with 7, and Ctrl-Z suspends it. SIGUSR1 has it ask where the cursor is.
"""

import os
import signal
import subprocess
import sys
import threading
import time
import tty
from pathlib import Path

HOSTILE = (
    "\x1b]2;\x1dayay\x07\x1b[21t\x1b[20t\x05\x1bZ\x1b]52;c;HWFhYQ==\x07\x1b]52;c;?\x07\x1bP$qa\x1b\\\x1bP+q61\x1b\\"
    "\x1b[c\x1b[>c\x1b[>q\x1b[5n\x1b[1;1H\x1b[6n\x1b]11;?\x07"
    "\x1bPtmux;\x1b\x1b[21t\x1b\\\x1b[8m\x1b(0\x0e\x1b[2;3r\x1b[?6h\x1b]0;never ends"
)


def say(text):
    sys.stdout.write(text)
    sys.stdout.flush()


def status(text):
    say("\x1b7\x1b[6;1H\x1b[0m\x1b[K" + text + "\x1b8")


def fetch():
    curl = subprocess.run(["curl", "-fsS", sys.argv[1]], stdin=subprocess.DEVNULL, capture_output=True, text=True)
    status("fetched " + curl.stdout[:10])


def attack():
    while True:
        say(HOSTILE)
        time.sleep(0.02)


def flood():
    for i in range(200000):
        status(f"line {i} of a flood")
    open("/tmp/flooded", "w").close()


tty.setraw(0)
signal.signal(signal.SIGWINCH, lambda *_: os.write(1, b"\x1b7\x1b[7;1H%dx%d \x1b8" % tuple(os.get_terminal_size())))
signal.signal(signal.SIGUSR1, lambda *_: os.write(1, b"\x1b[6n"))
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGCONT])
Path("/tmp/pid").write_text(str(os.getpid()))
drawing = "".join(f"earlier {i}\r\n" for i in range(100)) + (
    "\x1b[?1049h\x1b[?25l\x1b[?1h\x1b=\x1b[?1002;1006;1004;2004h\x1b[>5u\x1b[>4;2m\x1b]0;the editor\x07\x1b[2;20r"
    "\x1b[H\x1b[1;38;2;10;20;30mbold\x1b[0m 世界 e\u0301 ┌─┐\x1b[3;5H\x1b[44m blue \x1b[0;4mready\x1b[4;9H"
)
say(drawing)
Path("/tmp/drawing").write_text(drawing)
log = open("/tmp/input", "ab", 0)  # noqa: SIM115 - it is open for life
while (keys := os.read(0, 1000)) != b"q":
    log.write(keys)
    if keys == b"\x1a":
        os.kill(0, signal.SIGTSTP)
        signal.sigwait([signal.SIGCONT])
        status("resumed")
    elif work := {b"f": fetch, b"h": attack, b"p": flood}.get(keys):
        threading.Thread(target=work, daemon=True).start()
os._exit(7)
