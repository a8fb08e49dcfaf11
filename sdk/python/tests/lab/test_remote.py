import os
import urllib.request

import pytest
from lab_support import HOST_A, HOST_B, fetch

import sallyport

REMOTE = {"url": os.environ["LAB_URL"], "key": os.environ["LAB_KEY"]}


@pytest.fixture(autouse=True)
def daemon():
    sallyport.Client().sandboxes()  # starts it


def test_a_key_uses_and_narrows_its_template(make):
    assert [template.name for template in sallyport.Client(**REMOTE).templates()] == ["web"]
    with make(template="web", allow=[HOST_A], approval="deny", **REMOTE) as box:
        assert fetch(box, HOST_A).ok and not fetch(box, HOST_B).ok
        assert {(t.host, t.verdict) for t in box.traffic()} == {(HOST_A, "allow"), (HOST_B, "deny")}

        box.files.write("index.html", "served")
        with box.start(["python", "-m", "http.server", "-b", "127.0.0.1", "8000"]) as server:
            server.poll(0.5)
            with box.forward(8000) as forward, urllib.request.urlopen(forward.url) as reply:
                assert reply.read() == b"served"

        with pytest.raises(sallyport.PolicyWidenedError):
            box.narrow(allow=[HOST_B])
        with pytest.raises(sallyport.ForbiddenError):
            box.allow(HOST_B)
        box.narrow(allow=[])
        assert not fetch(box, HOST_A).ok


def test_a_key_is_refused_by_name_and_nothing_is_left():
    with pytest.raises(sallyport.PolicyWidenedError):
        sallyport.Sandbox(mode="open", **REMOTE)
    with pytest.raises(sallyport.ForbiddenError):
        sallyport.Sandbox(on_prompt=lambda prompt: True, **REMOTE)
    with pytest.raises(sallyport.UnauthorizedError):
        sallyport.Sandbox(url=REMOTE["url"], key="wrong")
    assert sallyport.Client(**REMOTE).sandboxes() == []
