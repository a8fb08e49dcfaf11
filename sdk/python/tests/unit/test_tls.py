"""A daemon behind TLS, by both transports."""

import os
import select
import shutil
import ssl
import subprocess
from contextlib import suppress

import pytest
from fake_daemon import FakeDaemon, Raw

import sallyport
from sallyport import _http
from sallyport._connection import Call, Connection
from sallyport._endpoint import find_endpoint
from sallyport._io import drive
from sallyport._io_blocking import BLOCKING

OPENSSL = shutil.which("openssl")  # before the tests empty PATH

pytestmark = pytest.mark.skipif(not OPENSSL, reason="openssl is not installed")


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    path = tmp_path_factory.mktemp("tls") / "key-and-certificate.pem"
    request = "req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=daemon -keyout -"
    made = subprocess.run(
        [OPENSSL, *request.split(), "-addext", "subjectAltName=IP:127.0.0.1"], check=True, capture_output=True
    )
    path.write_bytes(made.stdout)
    return path


@pytest.fixture
def daemon(certificate, monkeypatch):
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate)
    trusting = ssl.create_default_context(cafile=certificate)
    monkeypatch.setattr(_http, "_tls_context", lambda needed: trusting)
    with FakeDaemon(("127.0.0.1", 0), tls) as daemon:
        yield daemon


@pytest.fixture
def box(daemon):
    with sallyport.Sandbox(url=f"https://127.0.0.1:{daemon.address[1]}", key="k") as box:
        yield box


def test_a_large_file_goes_both_ways(daemon, box, tmp_path):
    content = os.urandom(3_000_001)
    (tmp_path / "source").write_bytes(content)
    daemon.on("PUT .*/files/content", lambda r: {"bytes": len(r.body)})
    daemon.on("POST .*/files/stat", {"type": "file", "mode": "0644"})
    daemon.on("GET .*/files/content", lambda r: daemon.seen("PUT")[0].body)
    box.files.upload(tmp_path / "source", "a")
    box.files.download("a", tmp_path / "back")
    assert (tmp_path / "back").read_bytes() == content


@pytest.fixture
def connection(daemon):
    connection = Connection(find_endpoint(f"https://127.0.0.1:{daemon.address[1]}", "k", None), BLOCKING)
    yield connection
    drive(connection.close())


@pytest.mark.parametrize("bulk", [False, True])
def test_an_unknown_certificate_is_sent_nothing(daemon, connection, monkeypatch, bulk):
    monkeypatch.setattr(_http, "_tls_context", lambda needed: ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT))
    with pytest.raises(sallyport.DaemonError, match="CERTIFICATE_VERIFY_FAILED"):
        drive(connection.open_once(Call("GET", "/file", bulk=bulk)))
    assert not daemon.requests


@pytest.mark.parametrize("bulk", [False, True])
def test_a_reply_that_is_broken_off_never_gives_its_ciphertext(daemon, connection, bulk):
    size = 30_000  # two records, of which reading the head takes one
    daemon.on("GET /file", Raw(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (size, b"x" * size)))
    reply, got = drive(connection.open(Call("GET", "/file", bulk=bulk))), b""
    assert select.select([reply.network.get_extra_info("socket")], [], [], 60)[0]
    reply.abort()
    with suppress(sallyport.DaemonError):
        while piece := drive(reply.read()):
            got += piece
    drive(reply.close())
    assert set(got) <= set(b"x")
