import io
import random
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
from lab_support import HOST_SILENT, eventually, runs

import sallyport


def test_a_result_has_both_streams_and_their_order(box):
    r = box.run("echo a; sleep 0.1; echo b >&2; sleep 0.1; echo c; exit 3")
    assert (r.exit_code, r.stdout, r.stderr, r.output) == (3, "a\nc\n", "b\n", "a\nb\nc\n")
    assert not (r.ok or r.timed_out or r.truncated or r.blocked or r.blocked_text())


def test_a_list_meets_no_shell(box):
    assert box.run(["printf", "%s|", "a b", "$HOME", "", "é;"]).stdout == "a b|$HOME||é;|"


def test_directory_variables_and_user(box):
    r = box.run("echo $PWD $SHARED $X $(id -un)", cwd="/tmp", env={"X": "1"}, user="nobody")
    assert r.stdout == "/tmp yes 1 nobody\n"


def test_stdin_is_empty_without_input(box):
    assert box.run(["cat"], timeout=30).ok


@pytest.mark.parametrize("size", [0, 256, 20 << 20])
def test_bytes_pass_both_ways_at_once(box, size):
    data = random.Random(size).randbytes(size)
    r = box.run(["cat"], input=data, text=False, max_output=size)
    assert r.ok and r.stdout == data and not r.truncated


def test_input_may_be_a_file_or_pieces(box):
    assert box.run(["cat"], input=io.StringIO("é\n")).stdout == "é\n"
    assert box.run(["cat"], input=iter([b"a", "", "b"])).stdout == "ab"


def test_a_command_need_not_read_its_input(box):
    assert box.run(["head", "-c", "2"], input=(b"x" * 65536 for _ in range(4096))).stdout == "xx"


def test_input_that_fails_is_not_taken_for_whole(box):
    def pieces():
        yield b"half"
        raise KeyError("lost")

    with pytest.raises(KeyError):
        box.run("cat >/dev/null; touch /tmp/took-half", input=pieces())
    assert not box.files.exists("/tmp/took-half")


def test_callbacks_get_whole_characters(box):
    out, err, both = [], [], []
    script = r"printf '\303'; sleep 0.1; printf x >&2; sleep 0.1; printf '\251\377'"
    r = box.run(script, on_stdout=out.append, on_stderr=err.append, on_output=both.append)
    assert ("".join(out), err, "".join(both)) == ("é\ufffd", ["x"], "xé\ufffd")
    assert r.output == "xé\ufffd"


def test_each_stream_has_its_own_limit(box):
    r = box.run("echo warning >&2; head -c 3000000 /dev/zero; printf end", max_output=10)
    assert (r.stderr, r.stdout) == ("warning\n", "\0" * 7 + "end")
    assert (r.truncated, r.stdout_dropped, r.stderr_dropped) == (True, 2999993, 0)


def test_a_timeout_keeps_the_output_and_fails_the_check(box):
    with pytest.raises(sallyport.CommandError, match="timed out") as caught:
        box.run("echo begun; sleep 600", timeout=1, check=True)
    assert caught.value.result.timed_out and caught.value.result.stdout == "begun\n"


def test_what_cannot_start_says_why(box):
    with pytest.raises(sallyport.ProgramNotFoundError):
        box.run(["no-such-program"])
    with pytest.raises(sallyport.ProgramNotExecutableError):
        box.run(["/etc/passwd"])
    with pytest.raises(sallyport.CannotStartError):
        box.run("true", cwd="/no/such")


def test_a_callback_that_raises_ends_the_command(box):
    with pytest.raises(ZeroDivisionError):
        box.run("echo go; sleep 601", on_output=lambda _: 1 / 0)
    eventually(lambda: not runs(box, "sleep 601"))


def test_many_commands_wait_for_each_other(box):
    script = "mkdir -p $D; touch $D/$N; until [ -e $D/all ]; do sleep 0.5; done; echo $N"
    with ThreadPoolExecutor(40) as pool:
        results = pool.map(lambda n: box.run(script, env={"D": "/tmp/meet", "N": str(n)}).stdout, range(40))
        eventually(lambda: box.files.exists("/tmp/meet") and len(box.files.list("/tmp/meet")) == 40)
        box.files.write("/tmp/meet/all", "")
        assert list(results) == [f"{n}\n" for n in range(40)]


def test_a_process_takes_turns(box):
    with box.start(["cat"]) as p:
        chunks = iter(p)
        for word in ("one\n", "two\n"):
            p.write(word)
            assert next(chunks) == sallyport.Chunk("stdout", word)
        assert p.exit_code is None
        p.close_stdin()
        assert list(chunks) == []
        assert p.wait().stdout == "one\ntwo\n"
        with pytest.raises(BrokenPipeError):
            p.write("late")


def test_a_large_write_needs_no_reader(box):
    with box.start(["cat"], text=False, max_output=1) as p:
        p.write(bytes(40 << 20))
        p.close_stdin()
        assert p.wait().stdout_dropped == (40 << 20) - 1


def test_a_loop_gets_all_of_a_long_output(box):
    with box.start("read; head -c 40000000 /dev/zero", text=False, input="\n") as p:
        assert sum(len(chunk.data) for chunk in p) == 40_000_000


def test_a_terminal_can_be_resized(box):
    with box.start("stty size; read; stty size", pty=(30, 100)) as p:
        assert "30 100" in next(iter(p)).data
        p.resize(40, 120)
        p.write("\n")
        assert "40 120" in p.wait().stdout


def test_signal_wait_and_cancel(box):
    with box.start("trap 'echo caught' USR1; echo ready; while :; do sleep 0.1; done") as p:
        next(iter(p))
        p.signal(signal.SIGUSR1)
        assert any("caught" in chunk.data for chunk in p)
        with pytest.raises(TimeoutError):
            p.wait(timeout=0.05)
        assert p.cancel().exit_code == 143
        assert p.cancel().exit_code == 143


def test_leaving_the_block_ends_a_process(box):
    with box.start(["sleep", "602"]):
        assert runs(box, "sleep 602")
    assert not runs(box, "sleep 602")


def test_polls_give_what_is_new(box):
    with box.start(f"curl -s https://{HOST_SILENT}/; echo one; read; echo two") as p:
        polls = []
        eventually(lambda: polls.append(p.poll(0.1)) or "one" in polls[-1].stdout)
        polls.append(p.poll())
        assert {poll.exit_code for poll in polls} == {None}
        assert {b.host for poll in polls for b in poll.blocked} == {HOST_SILENT}
        p.write("\n")
        last = p.poll(60)
        assert (last.exit_code, last.stdout, last.blocked) == (0, "two\n", [])
        assert p.wait().stdout == "one\ntwo\n" and p.wait().blocked
