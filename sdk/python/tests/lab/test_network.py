import asyncio
import socket
import zlib

import pytest
from lab_support import HOST_A, HOST_B, HOST_SILENT, eventually, fetch

import sallyport
from sallyport import Answer, Secret

COUNTER = """
import socket
server = socket.create_server(("127.0.0.1", 7000))
while True:
    with server.accept()[0] as peer:
        peer.sendall(b"%d" % len(peer.makefile("rb").read()))
"""


def test_what_is_blocked_is_told_and_logged(box):
    start = max((record.id for record in box.traffic()), default=0)
    assert "hello from" in fetch(box, HOST_A).stdout
    r = fetch(box, HOST_SILENT)
    assert {(b.host, b.state) for b in r.blocked} == {(HOST_SILENT, "refused")}
    assert HOST_SILENT in r.blocked_text()
    assert {(t.host, t.verdict) for t in box.traffic(after=start)} == {(HOST_A, "allow"), (HOST_SILENT, "deny")}


def test_a_port_is_forwarded_with_half_close(box):
    with box.start(["python", "-c", COUNTER]), box.forward(7000) as forward:
        for size in (0, 5 << 20):
            with socket.create_connection((forward.host, forward.port), timeout=60) as peer:
                peer.sendall(bytes(size))
                peer.shutdown(socket.SHUT_WR)
                assert peer.makefile("rb").read() == b"%d" % size
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection((forward.host, forward.port))


def test_policy_changes_and_secrets(make):
    secret = Secret("TOKEN", "made-up-value-123", host=HOST_A)
    with make(allow=HOST_A, secrets=[secret], approval="deny") as box:
        assert "made-up" not in box.run("env").stdout
        digest = box.run(f'curl -sS -H "Authorization: $TOKEN" https://{HOST_A}/authorization').stdout
        assert digest == f"17 {zlib.crc32(b'made-up-value-123'):x}\n"

        assert not fetch(box, HOST_B).ok
        box.allow(HOST_B)
        assert fetch(box, HOST_B).ok and [grant.rule for grant in box.policy().grants] == [HOST_B]
        box.revoke(HOST_B)
        assert not fetch(box, HOST_B).ok
        box.deny(HOST_A)
        assert not fetch(box, HOST_A).ok and HOST_A in box.policy().deny
        box.set_mode("isolated")
        assert box.info().mode == "isolated"


def test_on_prompt_decides_and_may_use_the_sandbox(make, caplog):
    def on_prompt(prompt):
        if prompt.host == HOST_SILENT:
            raise RuntimeError("broken")
        return box.run(["echo", prompt.host]).stdout == HOST_A + "\n"

    with make(on_prompt=on_prompt) as box:
        assert fetch(box, HOST_A).ok
        for host in (HOST_B, HOST_SILENT):
            assert {(b.host, b.state) for b in fetch(box, host).blocked} == {(host, "refused")}
        assert "on_prompt failed" in caplog.text
        box.allow(HOST_B)
        assert fetch(box, HOST_B).ok


def test_an_async_on_prompt_may_leave_it_to_a_person(make):
    async def on_prompt(prompt):
        await asyncio.sleep(0)
        return True if prompt.host == HOST_A else None

    with make(on_prompt=on_prompt) as box, box.start(["curl", "-sS", f"https://{HOST_B}/"]) as held:
        eventually(lambda: [b.host for b in box.waiting()] == [HOST_B])
        assert fetch(box, HOST_A).ok and held.exit_code is None
        box.allow(HOST_B)
        assert held.wait().ok


@pytest.mark.parametrize(("verdict", "passes"), [(True, False), (Answer(True, review="upload"), True)])
def test_only_a_yes_to_that_review_passes_it(verdict, passes):
    kinds = []
    with sallyport.Sandbox(allow=HOST_A, upload_limit="1m", on_prompt=lambda p: kinds.append(p.kind) or verdict) as box:
        r = box.run(["curl", "-sS", "--data-binary", "@-", f"https://{HOST_A}/digest"], input=bytes(1_500_000))
    assert set(kinds) == {"upload"}
    assert r.stdout.startswith("1500000 ") == passes
