import asyncio
import os
import random
import subprocess
import sys
import threading
from datetime import timedelta

import pytest
from fake_daemon import CUT, START, exited, failure, output

import sallyport
from sallyport import _command
from sallyport._output import STREAMS, Capture, Decoder

EXEC, RESUME, KILL = "POST .*/exec/stream", "GET .*/processes/", "DELETE .*/processes/"


def test_a_run_is_one_request(daemon, box):
    daemon.on(EXEC, [START, {"type": "from the future"}, output(b"hi", 2), exited(3, novelty=1)])
    daemon.requests.clear()
    r = box.run(["cat"], input="hi")
    assert (r.exit_code, r.stdout) == (3, "hi")
    (request,) = daemon.requests
    assert (request.json["input"], request.json["close_stdin"]) == ("aGk=", True)


def test_a_broken_stream_resumes_inside_a_character(daemon, box):
    daemon.on(EXEC, CUT, [START, output(b"a\xc3", 2), output(b"e", 1, "stderr"), b'{"type": "std', CUT])
    broke = {"type": "error", "code": "sandbox_unreachable"}
    daemon.on(RESUME, failure(503, "unavailable"), [START, broke], [START, output(b"\xa9", 3), exited()])
    pieces = []
    r = box.run("x", on_stdout=pieces.append)
    assert (r.stdout, r.stderr, pieces, r.truncated) == ("aé", "e", ["a", "é"], False)
    first, second = daemon.seen(EXEC)
    assert first.json == second.json
    assert {(r.query["stdout_offset"], r.query["stderr_offset"]) for r in daemon.seen(RESUME)} == {("2", "1")}


def test_a_command_waits_for_a_place(daemon, box):
    daemon.on(EXEC, failure(429, "too_many_processes"), [START, exited()])
    assert box.run("x").ok


def test_what_the_sandbox_dropped_is_counted(daemon, box):
    daemon.on(EXEC, [START, output(b"end", 103), exited(stdout_offset=103)])
    assert box.run("x").stdout_dropped == 100


def test_a_command_whose_start_was_not_confirmed_is_killed_too(daemon, box, monkeypatch):
    def interrupt(self):
        raise KeyboardInterrupt

    daemon.on(EXEC, [START])
    daemon.on(KILL, failure(404, "unknown_process"), {})
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("sallyport._http.Reply.event", interrupt)
        box.run("x")
    assert len(daemon.seen(KILL)) == 2


def test_a_sandbox_that_ignores_the_timeout_is_not_waited_for(daemon, box, monkeypatch):
    monkeypatch.setattr(_command, "_OVERTIME", 0)
    daemon.on(EXEC, ({"type": "heartbeat" if n else "start"} for n in range(10**6)))
    with pytest.raises(sallyport.WaitTimeoutError):
        box.run("x", timeout=0.001)
    assert daemon.seen(KILL)


@pytest.mark.parametrize("event", [b"[]\n", {"type": "exit"}, {"type": "stdout", "data": "a"}])
def test_nonsense_is_an_error_of_ours(daemon, box, event):
    daemon.on(EXEC, [START, event])
    with pytest.raises(sallyport.ProtocolError):
        box.run("x")


def test_a_write_after_one_that_failed_asks_where_it_is(daemon, box):
    stopped = threading.Event()

    def events():
        yield START
        stopped.wait()
        yield exited()

    daemon.on(EXEC, events())
    daemon.on("POST .*/stop", lambda r: stopped.set() or {})
    daemon.on("PUT .*/stdin", CUT, {}, failure(500, "internal"), {"stdin_offset": 4}, {})
    with box.start("cat") as p:
        p.write("abc")
        with pytest.raises(sallyport.SallyportError):
            p.write("def")
        p.write("ghi")
    sent = [(r.query.get("offset"), r.body) for r in daemon.seen("PUT")]
    assert sent == [("0", b"abc"), ("0", b"abc"), ("3", b"def"), (None, b""), ("4", b"ghi")]


def test_a_loop_may_wait_for_its_own_process(daemon, box):
    daemon.on(EXEC, [START, *(output(bytes(1 << 20), n << 20) for n in range(1, 5)), exited()])
    p = box.start("x", text=False)
    assert sum(len(chunk.data) for chunk in p if p.wait(30).ok) == 4 << 20


def test_a_poll_has_what_a_loop_left(daemon, box):
    daemon.on(EXEC, [START, output(b"a", 1), output(b"b", 1, "stderr"), output(b"c", 2), exited()])
    p = box.start("x")
    p.wait()
    assert (next(iter(p)).data, p.poll().output, p.poll().output) == ("a", "bc", "")


def test_a_failure_is_told_in_words_that_drive_no_terminal(daemon, box):
    blocked = [
        {"host": "a.test", "port": 443, "state": "waiting", "reason": "r", "detail": "d"},
        {"host": "b.test", "port": 443, "method": "PUT", "path": "/x", "state": "novel", "reason": "r", "detail": "d"},
    ]
    daemon.on(EXEC, [START, output(b"\x1b[2J", 4), exited(1, blocked=blocked, blocked_incomplete=True)])
    with pytest.raises(sallyport.CommandError) as caught:
        box.run("login hunter2", check=True)
    assert str(caught.value).splitlines() == [
        "the command ended with exit code 1",
        r"Its output ends with '\x1b[2J'",
        "The sandbox's network policy blocked these while the command ran:",
        "- a.test:443: d (r). The user has been asked. Try again once they have answered.",
        "- PUT b.test:443/x: d (r).",
        "[The list of what was blocked may be incomplete.]",
    ]


@pytest.mark.parametrize(
    ("cmd", "options"),
    [
        ([], {}),
        (["rm", "\udcff"], {}),
        (b"ls", {}),
        ("x", {"timeout": 0}),
        ("x", {"max_output": -1}),
        ("x", {"input": 3}),
        ("x", {"usr": "a"}),
    ],
)
def test_bad_arguments_start_nothing(daemon, box, cmd, options):
    with pytest.raises((TypeError, ValueError)):
        box.run(cmd, **options)
    assert not daemon.seen(EXEC)


@pytest.mark.parametrize("seed", range(20))
def test_a_capture_agrees_with_keeping_every_byte(seed):
    rng = random.Random(seed)
    limit, every = rng.randrange(40), []
    capture = Capture(limit)
    for _ in range(rng.randrange(30)):
        stream, data = rng.choice(STREAMS), rng.randbytes(rng.randrange(8))
        capture.add(stream, data)
        every += [(stream, byte) for byte in data]
    kept = [(s, byte) for n, (s, byte) in enumerate(every) if sum(later == s for later, _ in every[n:]) <= limit]

    fields = capture.fields(Decoder(text=False), final=True)
    assert fields["output"] == bytes(byte for _, byte in kept)
    for stream in STREAMS:
        assert fields[stream] == bytes(byte for s, byte in kept if s == stream)
        assert fields[f"{stream}_dropped"] + len(fields[stream]) == sum(s == stream for s, _ in every)
        assert capture.fields(Decoder(text=True), final=True)[stream] == fields[stream].decode(errors="replace")


@pytest.fixture
def go(daemon):
    """The command prints and exits once this is set, or it is stopped."""
    go = threading.Event()

    def events():
        yield START
        go.wait(30)
        yield from (output(b"a", 1), exited())

    daemon.on(EXEC, events())
    daemon.on("POST .*/stop", lambda r: go.set() or {})
    return go


@pytest.mark.parametrize("method", ["wait", "cancel"])
def test_a_callback_that_waits_for_its_own_command_is_an_error(box, go, method):
    p = box.start("x", on_output=lambda _: getattr(p, method)())
    go.set()
    with pytest.raises(RuntimeError, match="callback"):
        p.wait(30)


def test_no_time_to_wait_ends_the_command(daemon, box, go):
    p = box.start("x")
    with pytest.raises(sallyport.WaitTimeoutError):
        p.wait(timedelta(milliseconds=1))
    with pytest.raises(TypeError):
        p.wait("1")
    assert not go.is_set()
    threading.Timer(0.01, go.set).start()
    assert p.wait(float("inf")).ok and not daemon.seen("POST .*/stop")


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_leaves_its_parents_command_alone(daemon, box, go):
    p = box.start("x")
    if not (child := os.fork()):
        status = 1
        try:
            with pytest.raises(sallyport.ClosedError), p:
                p.wait(5)
            status = 0
        finally:
            os._exit(status)
    assert os.waitpid(child, 0)[1] == 0 and not daemon.seen("POST .*/stop")
    assert p.cancel().ok


def test_a_loop_that_a_finished_task_began_does_not_hold_up_a_wait(daemon):
    daemon.on(EXEC, [START, *(output(bytes(1 << 20), n << 20) for n in range(1, 5)), exited()])

    async def main():
        async with sallyport.AsyncSandbox() as box:
            p = await box.start("x", text=False)
            chunks = aiter(p)
            await asyncio.ensure_future(anext(chunks))  # as wait_for does before Python 3.12
            return await p.wait(10)

    assert asyncio.run(main()).ok


def test_a_script_may_exit_while_its_stdin_is_being_read(daemon):
    daemon.on(EXEC, [START, exited()])
    code = "import sallyport, sys; sallyport.Sandbox().run('x', input=sys.stdin.buffer)"
    env = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    with subprocess.Popen([sys.executable, "-c", code], stdin=subprocess.PIPE, env=env) as script:
        assert script.wait(60) == 0


@pytest.mark.parametrize(
    "call",
    [
        lambda box: box.run("echo \ud83d"),
        lambda box: box.run(["echo", "\udcff"]),
        lambda box: box.run("true", env={"A": "\ud83d"}),
        lambda box: box.run("cat", input="\ud83d"),
        lambda box: box.files.write("a", "\ud83d"),
        lambda box: box.files.read("\ud83d"),
    ],
)
def test_a_lone_surrogate_is_an_invalid_request(daemon, box, call):
    with pytest.raises(sallyport.InvalidRequestError, match="surrogate"):
        call(box)
    assert not daemon.seen(".*/(exec|files)")
