"""Large files, which have a transport of their own."""

import errno
import os
import socket
import threading

import pytest
from fake_daemon import CUT, FakeDaemon, Raw, failure

import sallyport
from sallyport import _bulk

CONTENT = os.urandom(3_000_001)


@pytest.fixture
def source(tmp_path):
    (tmp_path / "source").write_bytes(CONTENT)
    return tmp_path / "source"


def sized(length, body):
    return Raw(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (length, body))


@pytest.mark.parametrize("platform", ["linux", "darwin"])
def test_a_file_goes_both_ways_with_a_key(source, tmp_path, monkeypatch, platform):
    with FakeDaemon(("127.0.0.1", 0)) as daemon:
        daemon.on("PUT .*/files/content", failure(429, "too_many_requests"), lambda r: {"bytes": len(r.body)})
        daemon.on("POST .*/files/stat", {"type": "file", "mode": "0644"})
        daemon.on("GET .*/files/content", sized(len(CONTENT), CONTENT))
        host = f"127.0.0.1:{daemon.address[1]}"
        with sallyport.Sandbox(url=f"http://{host}", key="k") as box:
            monkeypatch.setattr(_bulk, "sys", type("sys", (), {"platform": platform}))
            assert box.files.upload(source, "a b").bytes == box.files.download("a b", tmp_path / "back").bytes
    assert [r.body for r in daemon.seen("PUT")] == [CONTENT, CONTENT] and (tmp_path / "back").read_bytes() == CONTENT
    for r in daemon.seen(".*/files/content"):
        assert (r.headers["Authorization"], r.headers["Host"], r.query["path"]) == ("Bearer k", host, "a b")


@pytest.mark.parametrize("reply", [sized(5, b"half"), Raw(b"nonsense\r\n"), CUT])
def test_a_bad_reply_is_an_error_and_leaves_no_file(daemon, box, tmp_path, reply):
    daemon.on("POST .*/files/stat", {"type": "file", "mode": "0644"})
    daemon.on("GET .*/files/content", reply, sized(5, b"half"))  # a GET that had no answer is repeated
    with pytest.raises(sallyport.DaemonError, match="1 bytes are missing"):
        box.files.download("a", tmp_path / "back")
    assert not os.listdir(tmp_path)


def test_a_stream_that_lacks_its_last_chunk_leaves_no_file(daemon, box, tmp_path):
    daemon.on("POST .*/files/stat", {"type": "file", "mode": "0644"})
    daemon.on("GET .*/files/content", [b"half", CUT])
    with pytest.raises(sallyport.DaemonError, match="cut short"):
        box.files.download("a", tmp_path / "back")
    assert not os.listdir(tmp_path)


@pytest.mark.parametrize(("number", "kind"), [(errno.EHOSTUNREACH, sallyport.DaemonError), (errno.EIO, OSError)])
def test_a_lost_network_is_told_from_a_bad_disk(daemon, box, source, monkeypatch, number, kind):
    def fail(to, *args):
        to.shutdown(socket.SHUT_RDWR)
        raise OSError(number, os.strerror(number))

    monkeypatch.setattr(_bulk, "sys", type("sys", (), {"platform": "linux"}))
    monkeypatch.setattr(socket.socket, "sendfile", fail)
    with pytest.raises(kind) as raised:
        box.files.upload(source, "a")
    assert isinstance(raised.value, sallyport.SallyportError) == (kind is not OSError)


def test_a_refusal_that_comes_before_the_body_is_read(daemon, box, source):
    address = os.path.join(os.environ["HOME"], "launcher.sock")
    os.rename(address, address + ".kept")

    def refuse():
        with listener.accept()[0] as connection:
            connection.recv(4096)
            body = b'{"code": "permission_denied", "error": "no"}'
            connection.sendall(b"HTTP/1.1 403 No\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))

    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(address)
        listener.listen()
        threading.Thread(target=refuse).start()
        try:
            with pytest.raises(PermissionError):
                box.files.upload(source, "a")
        finally:
            os.replace(address + ".kept", address)


def test_a_file_that_shrinks_is_the_callers_error(daemon, box, source, monkeypatch):
    send = _bulk.FileBody.send
    monkeypatch.setattr(_bulk.FileBody, "send", lambda body, to: os.truncate(source, 10) or send(body, to))
    with pytest.raises(OSError, match="became shorter"):
        box.files.upload(source, "a")


def test_a_close_breaks_off_an_upload(source):
    def closed():
        raise sallyport.errors.ClosedError

    with source.open("rb") as file, socket.socket(socket.AF_UNIX) as to, pytest.raises(sallyport.errors.ClosedError):
        _bulk.FileBody(file, len(CONTENT), closed).send(to)
