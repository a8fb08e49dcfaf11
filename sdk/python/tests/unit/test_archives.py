import io
import os
import random
import tarfile
from contextlib import suppress
from tarfile import CHRTYPE, DIRTYPE, LNKTYPE, REGTYPE, SYMTYPE

import pytest
from fake_daemon import CUT

import sallyport
from sallyport._pack import pack
from sallyport._unpack import unpack


def entry(name, kind=REGTYPE, link="", content=b"new", **more):
    header = tarfile.TarInfo(name)
    header.type, header.linkname, header.size = kind, link, len(content) if kind == REGTYPE else 0
    for field, value in more.items():
        setattr(header, field, value)
    return header.tobuf() + (content + bytes(-len(content) % 512) if kind == REGTYPE else b"")


def extract(folder, *entries, limit=1 << 20):
    return unpack(iter([*entries, bytes(1024)]), str(folder), limit)


@pytest.fixture
def target(tmp_path):
    """A folder with links of the user's own to the outside, which must stay as it is."""
    outside, target = tmp_path / "outside", tmp_path / "target"
    outside.mkdir()
    target.mkdir()
    (outside / "file").write_text("old")
    (target / "dirlink").symlink_to(outside)
    (target / "filelink").symlink_to(outside / "file")
    yield target
    assert sorted(os.listdir(tmp_path)) == ["outside", "target"] and os.listdir(outside) == ["file"]
    assert (outside / "file").read_text() == "old" and (outside / "file").stat().st_nlink == 1
    assert not list(target.glob(".sallyport-*"))


@pytest.mark.parametrize(
    "entries",
    [
        [entry("../outside/file")],
        [entry("a/../../outside/new")],
        [entry("dirlink/new")],
        [entry("dirlink/new", DIRTYPE)],
        [entry("hard", LNKTYPE, "../outside/file")],
        [entry("hard", LNKTYPE, "dirlink/file")],
        [entry("a", SYMTYPE, "."), entry("a/b", SYMTYPE, "..")],
        [entry("d", DIRTYPE), entry("d", SYMTYPE, ".")],
        [entry(".")],
        [entry("a/" * 300 + "deep")],
        [entry("a", pax_headers={"comment": "x" * (2 << 20)})],
        [entry("a", pax_headers={"mtime": "1e99"})],
        [entry("a", pax_headers={"GNU.sparse.map": "0,3", "GNU.sparse.size": "999"})],
        [entry("a"), b"garbage!" * 64, entry("b")],
        [entry("a", size=1 << 19)],
    ],
)
def test_a_hostile_archive_is_refused(target, entries):
    with pytest.raises(sallyport.FileError):
        extract(target, *entries)


def test_an_absolute_name_is_refused(target):
    with pytest.raises(sallyport.FileError):
        extract(target, entry(str(target.parent / "outside/new")))


def test_a_link_is_replaced_and_not_written_through(target):
    extract(target, entry("filelink", mode=0o6755))
    assert (target / "filelink").read_text() == "new" and not (target / "filelink").stat().st_mode & 0o6000


def test_what_could_lead_outside_is_skipped(target):
    links = [entry("s", SYMTYPE, link) for link in ("/etc", "..", "a/../..", "here/..")]
    others = [entry("device", CHRTYPE), entry("hard", LNKTYPE, "filelink")]
    assert extract(target, entry("here", SYMTYPE, "."), *links, *others) == sallyport.Totals(entries=1, skipped=6)


def test_a_link_may_not_climb_from_another_link(target):
    assert extract(target, entry("d/up", SYMTYPE, ".."), entry("d/out", SYMTYPE, "up/..")).skipped == 1
    assert os.listdir(target / "d") == ["up"]


def test_the_limit_is_for_all_files_together(target):
    with pytest.raises(sallyport.TooLargeError):
        extract(target, entry("a"), entry("b"), limit=5)
    assert not (target / "b").exists()


@pytest.mark.parametrize("seed", range(5))
def test_no_random_archive_leaves_a_way_out(target, seed):
    rng = random.Random(seed)

    def path(*words):
        return "/".join(rng.choices(["a", "b", ".", *words], k=rng.randint(1, 3)))

    for _ in range(200):
        with suppress(sallyport.FileError):
            extract(target, entry(path("dirlink"), rng.choice([REGTYPE, DIRTYPE, SYMTYPE, LNKTYPE]), path("..", "..")))
        for folder, dirs, files in os.walk(target):
            for name in {*dirs, *files} - {"dirlink", "filelink"}:
                assert (os.path.realpath(f"{folder}/{name}") + "/").startswith(f"{target.resolve()}/")


def test_a_download_that_is_cut_leaves_the_old_file(daemon, box, target):
    daemon.on("POST .*/files/stat", {"type": "file", "mode": "0644"})
    daemon.on("GET .*/files/content", [b"half", CUT])
    (target / "mine").write_text("old")
    with pytest.raises(sallyport.DaemonError):
        box.files.download("a", target / "mine")
    assert (target / "mine").read_text() == "old"


def test_a_folder_that_is_cut_between_entries_is_an_error(daemon, box, target):
    daemon.on("POST .*/files/stat", {"type": "directory"})
    daemon.on("GET .*/files/tar", [entry("a"), CUT])
    with pytest.raises(sallyport.DaemonError):
        box.files.download("a", target)


@pytest.mark.parametrize(
    ("exclude", "names"),
    [
        ([], "a d d/a d/e d/e/a link"),
        (["a"], "d d/e link"),
        (["./a", "e/"], "d d/a link"),
        (["*/a"], "a d d/e d/e/a link"),
        (["d/**/a"], "a d d/e link"),
    ],
)
def test_packing_excludes_by_pattern_and_follows_no_link(tmp_path, exclude, names):
    (tmp_path / "d/e").mkdir(parents=True)
    for name in ("a", "d/a", "d/e/a"):
        (tmp_path / name).write_text(name)
    (tmp_path / "link").symlink_to("d")
    with tarfile.open(fileobj=io.BytesIO(b"".join(pack(str(tmp_path), exclude)))) as tar:
        assert tar.getnames() == names.split()
        assert all(tar.extractfile(member).read() == member.name.encode() for member in tar if member.isreg())


def test_implied_directories_count_as_entries(target, monkeypatch):
    monkeypatch.setattr("sallyport._unpack.MAX_ENTRIES", 4)
    assert extract(target, entry("a", DIRTYPE), entry("a/b", DIRTYPE), entry("a/b/c"), entry("a/d")).entries == 4
    with pytest.raises(sallyport.TooLargeError):
        extract(target, entry("e/f/g"), entry("h/f/g"))
    assert not (target / "h").exists()


def test_a_download_replaces_no_special_file(daemon, box, tmp_path):
    daemon.on("POST .*/files/stat", {"type": "file", "mode": "0644"})
    daemon.on("GET .*/files/content", b"new")
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(sallyport.FileError):
        box.files.download("a", tmp_path / "pipe")
    assert (tmp_path / "pipe").is_fifo()
