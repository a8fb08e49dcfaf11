import asyncio
import io
import os
import subprocess
import sys
import tarfile

import pytest

import sallyport


def test_files_reach_the_whole_sandbox(box):
    assert box.files.write("/tmp/deep/é &?#.txt", "é\r\n", mode=0o640) == 4
    box.files.write("/tmp/deep/é &?#.txt", b"!", append=True)
    assert box.files.read_text("/tmp/deep/é &?#.txt") == "é\r\n!"
    (info,) = box.files.list("/tmp/deep")
    assert (info.path, info.type, info.size, info.mode) == ("/tmp/deep/é &?#.txt", "file", 5, 0o640)
    assert info.modified.tzinfo


def test_a_name_need_not_be_utf8(box):
    box.files.write("odd/\udcff", b"\xff")
    (info,) = box.files.list("odd")
    assert info.path == "/workspace/odd/\udcff" and box.files.read(info.path) == b"\xff"


def test_rename_and_remove(box):
    box.files.mkdir("tree/a")
    box.files.write("tree/b", "")
    box.files.rename("tree/a", "tree/c")
    assert (box.files.exists("tree/a"), box.files.stat("tree/c").type) == (False, "directory")
    with pytest.raises(FileExistsError):
        box.files.rename("tree/b", "tree/c")
    with pytest.raises(sallyport.DirectoryNotEmptyError):
        box.files.remove("tree")
    box.files.remove("tree", recursive=True)
    assert not box.files.exists("tree")


def test_errors_are_pythons_own(box):
    with pytest.raises(FileNotFoundError, match="/no/such"):
        box.files.read("/no/such")
    with pytest.raises(IsADirectoryError):
        box.files.read("/etc")
    with pytest.raises(PermissionError):
        box.files.write("/etc/passwd", bytes(30 << 20), user="nobody")
    with pytest.raises(sallyport.TooLargeError):
        box.files.read("/etc/passwd", limit=10)


def test_content_that_fails_leaves_the_old_file(box):
    def pieces():
        yield b"half"
        raise KeyError("lost")

    box.files.write("old", "old")
    with pytest.raises(KeyError):
        box.files.write("old", pieces())
    assert box.files.read("old") == b"old"


async def test_a_cancelled_upload_is_broken_off(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    async with sallyport.AsyncSandbox() as box:
        task = asyncio.create_task(box.files.upload(tmp_path / "pipe", "half"))
        pipe = await asyncio.to_thread(open, tmp_path / "pipe", "wb", buffering=0)
        task.cancel()
        await asyncio.wait([task])
        with pipe, pytest.raises(BrokenPipeError):
            for _ in range(100):
                pipe.write(bytes(1 << 20))
        assert not await box.files.exists("half")


def test_a_folder_goes_in_and_comes_back(box, tmp_path):
    source, back = tmp_path / "source", tmp_path / "back"
    (source / "sub/empty").mkdir(parents=True)
    (source / "sub" / ("n" * 200)).write_text("long")
    (source / "sub/skip.pyc").touch()
    (source / "run").write_text("#!/bin/sh\necho ran")
    (source / "run").chmod(0o755)
    (source / "sub/link").symlink_to("../run")
    box.files.upload(source, "/tmp/folder", exclude=["*.pyc"])
    assert box.run("sub/link; ln -s /etc/passwd out; mkfifo pipe; touch a.log", cwd="/tmp/folder").stdout == "ran\n"

    assert box.files.download("/tmp/folder", back, exclude=["*.log"]).skipped == 1
    found = sorted(str(path.relative_to(back)) for path in back.rglob("*"))
    assert found == ["run", "sub", "sub/empty", "sub/link", "sub/" + "n" * 200]
    assert os.access(back / "sub/link", os.X_OK)


def test_a_tar_goes_out_and_comes_back(box):
    box.files.write("/tmp/from/a", "a")
    tar = io.BytesIO()
    box.files.read_tar("/tmp/from", tar)
    with tarfile.open(fileobj=io.BytesIO(tar.getvalue())) as opened:
        assert opened.getnames() == ["a"]
    assert box.files.write_tar("/tmp/to", tar.getvalue()).bytes == 1
    assert box.files.read("/tmp/to/a") == b"a"


def test_a_large_file_takes_flat_memory(box, tmp_path):
    size = 200 << 20
    with open(tmp_path / "big", "wb") as file:
        file.truncate(size)
    script = """if True:
        import re, sys, sallyport
        files = sallyport.Sandbox.attach(sys.argv[1]).files
        files.upload("big", "/tmp/large/big")
        files.download("/tmp/large/big", "file")
        files.download("/tmp/large", "folder")
        files.remove("/tmp/large", recursive=True)
        print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])"""
    peak = int(subprocess.check_output([sys.executable, "-c", script, box.id], cwd=tmp_path)) << 10
    assert peak < size / 2
    for name in ("file", "folder/big"):
        assert (tmp_path / name).stat().st_size == size
        (tmp_path / name).unlink()


def test_save_and_restore(box):
    box.files.write("state", "saved")
    assert box.save("checkpoint").name == "checkpoint"
    box.files.write("state", "later")
    box.restore("checkpoint")
    assert box.files.read("state") == b"saved"

    client = sallyport.Client()
    assert [snapshot.name for snapshot in client.snapshots()] == ["checkpoint"]
    client.remove_snapshot("checkpoint")
    with pytest.raises(sallyport.NotFoundError):
        box.restore("checkpoint")
