"""The `files` source: which files are watched, and what becomes an item."""

import os
import shutil

import pytest
from pydantic import ValidationError

from heartbeatd.web.tokens import TOKEN_FILE
from tests.adapters.folders import driver, mail, watching, write
from tests.adapters.watching import subjects


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "in").mkdir()
    return tmp_path / "in"


async def test_a_file_is_seen_at_once_whatever_its_age(folder):
    source = await watching(folder)
    write(folder / "a.EML", mail("old"), mtime=1000)
    write(folder / "deep" / "b.txt", "fresh")
    await source.restart()
    first, second = await source.poll(after=0)
    assert (first.sender, first.text) == ("a@acme.example", "About old.")
    assert (second.subject, second.text) == ("New file: deep/b.txt", "fresh")


async def test_each_change_is_an_item_even_a_change_back(folder):
    status = write(folder / "status", "up", mtime=1000)
    source = await watching(folder)
    for word in ("no", "up", "no"):
        write(status, word, mtime=1000)
        assert [(item.subject, item.text) for item in await source.poll()] == [("Changed file: status", word)]


async def test_a_growing_log_tells_only_what_was_added(folder):
    log = write(folder / "app.log", "fine\n" * 50_000)
    source = await watching(log)
    write(folder / "other.log", "not watched")
    with log.open("a") as stream:
        stream.write("outage\n")
    (item,) = await source.poll()
    assert (item.subject, item.text, item.degraded) == ("Added to file: app.log", "outage", "")


@pytest.mark.parametrize("name", ["a.eml", "a.txt"])
@pytest.mark.parametrize("in_baseline", [True, False])
async def test_a_touch_or_a_rename_is_not_news(folder, name, in_baseline):
    source = driver(folder)
    if not in_baseline:
        await source.poll()
    path = write(folder / name, mail("one"))
    await source.poll()
    source.emitted.clear()
    os.utime(path, (5, 5))
    await source.poll()
    path.rename(folder / f"renamed-{name}")
    await source.poll()
    assert source.emitted == []


@pytest.mark.parametrize("suffix", [".txt", ".eml"])
async def test_the_same_alert_in_a_new_file_is_news(folder, suffix):
    monday = write(folder / f"monday{suffix}", "Subject: backup\n\nFAILED", mtime=1000)
    source = await watching(folder)
    monday.unlink()
    tuesday = write(folder / f"tuesday{suffix}", "Subject: backup\n\nFAILED", mtime=2000)
    assert len(await source.poll()) == 1
    tuesday.unlink()
    await source.poll()
    write(tuesday, "Subject: backup\n\nFAILED", mtime=2000)
    assert len(await source.poll()) == 1


async def test_a_copy_of_a_mail_is_a_dropped_file(folder):
    write(folder / "a.eml", mail("one"))
    source = await watching(folder)
    shutil.copy2(folder / "a.eml", folder / "b.eml")
    assert subjects(await source.poll()) == ["one"]


async def test_temporary_files_are_not_items(folder):
    source = await watching(folder)
    for name in (".a.txt.swp", "a.txt~", "#a.txt#", "4913", "~$a.docx", "a.part", "a.tmp", ".git/HEAD"):
        write(folder / name, "draft")
    os.mkfifo(folder / "pipe")
    assert await source.poll() == []
    (folder / "a.part").rename(folder / "a.txt")
    assert subjects(await source.poll()) == ["New file: a.txt"]


@pytest.mark.parametrize(
    "content",
    [b"\x89PNG\0\0secret", b"%PDF-1.4 secret", bytes(range(128, 256)), bytes(9), "a\nbc".encode("utf-16-le")],
    ids=["png", "pdf", "noise", "zeros", "utf-16"],
)
async def test_a_binary_file_is_named_not_dumped(folder, content):
    source = await watching(folder)
    write(folder / "scan", content)
    (item,) = await source.poll()
    assert (item.text, item.attachments) == (f"{len(content)} bytes, not text.", ("scan",))


async def test_text_as_people_save_it(folder):
    source = await watching(folder)
    write(folder / "a.txt", "\ufeffcafé\r\nopen\r\n")
    write(folder / "b.html", "<p>Hello <b>there</b></p>")
    write(folder / "c.txt", "x" * 1_200_000)
    windows, page, long = await source.poll()
    assert (windows.text, page.text) == ("café\nopen", "Hello there")
    assert (len(long.text), long.degraded) == (1_000_000, "text cut short")


@pytest.mark.parametrize(
    "content", ["started\0\0\r\noutage\r\n", "\0" * 4096 + "started\noutage\n"], ids=["end", "start"]
)
async def test_padding_with_nul_does_not_hide_a_text(folder, content):
    source = await watching(folder)
    write(folder / "app.log", content)
    assert [item.text for item in await source.poll()] == ["started\noutage"]


async def test_a_name_that_is_not_text(folder):
    source = await watching(folder)
    try:
        write(folder / os.fsdecode(b"caf\xe9\n.txt"), "x")
    except OSError:
        pytest.skip("this file system allows only UTF-8 names")
    assert subjects(await source.poll()) == ["New file: caf\ufffd .txt"]


async def test_a_change_in_the_middle_of_a_huge_file(folder):
    huge = write(folder / "disk.img", bytes(10_000_000), mtime=1000)
    source = await watching(folder)
    with huge.open("r+b") as stream:
        stream.seek(5_000_000)
        stream.write(b"x")
    assert subjects(await source.poll()) == ["Changed file: disk.img"]


async def test_a_link_cannot_smuggle_another_file_out(folder, tmp_path):
    source = await watching(folder)
    (folder / "inside").symlink_to(write(folder / ".hidden", "fine"))
    (folder / "loop").symlink_to(folder / "loop")
    (folder / "outside").symlink_to(write(tmp_path / "key", "secret"))
    (folder / "parent").symlink_to(tmp_path)
    inside, *others = await source.poll()
    assert inside.text == "fine"
    assert [(item.text, "link" in item.degraded) for item in others] == [("", True)] * 3
    assert await source.poll() == []


async def test_a_path_that_is_itself_a_link_is_read(folder, tmp_path):
    (folder / "status").symlink_to(write(tmp_path / "real", "up"))
    source = await watching(folder / "status")
    write(tmp_path / "real", "down")
    assert [item.text for item in await source.poll()] == ["down"]


@pytest.mark.parametrize(
    ("glob", "expected"),
    [
        ("*.csv", ["a.csv", "x/b.CSV", "x/y/c.csv"]),
        ("**/*.csv", ["a.csv", "x/b.CSV", "x/y/c.csv"]),
        ("./*.csv", ["a.csv"]),
        ("x/*", ["x/b.CSV"]),
        (["x/**", "*.txt"], ["d.txt", "x/b.CSV", "x/y/c.csv"]),
        (".state", [".state"]),
        ("*.tmp", ["e.tmp"]),
    ],
)
async def test_globs(folder, glob, expected):
    source = await watching(folder, glob)
    for name in ("a.csv", "x/b.CSV", "x/y/c.csv", "d.txt", ".state", "e.tmp", ".f.csv"):
        write(folder / name, name)
    assert [item.text for item in await source.poll()] == expected


@pytest.mark.parametrize("glob", ["", [], "/var/*.log", "../*", "~/x", "*.{csv,txt}"])
def test_a_glob_that_could_match_nothing_is_refused(folder, glob):
    with pytest.raises(ValidationError, match="glob"):
        driver(folder, glob)


async def test_an_added_glob_takes_its_own_baseline(folder):
    write(folder / "old.csv", "old")
    source = await watching(folder, "*.txt")
    identity = source.settings.identity()
    write(folder / "meanwhile.txt", "news")
    await source.restart({"kind": "files", "path": str(folder), "glob": ["*.txt", "*.csv"]})
    assert source.settings.identity() == identity
    assert subjects(await source.poll()) == ["New file: meanwhile.txt"]


async def test_our_own_state_in_a_watched_folder_is_not_news(rig):
    await rig.start(sources={"here": {"kind": "files", "path": "."}})
    rig.publish()
    for name in ("heartbeatd.lock", TOKEN_FILE):
        write(rig.folder / "state" / name, "dummy")
    write(rig.folder / "state" / "note.txt", "hello")
    await rig.run("5m")
    assert (rig.folder / "state" / "heartbeatd.db-wal").exists()
    here = [item["subject"] for item in rig.json("items") if item["source"] == "here"]
    assert here == ["New file: state/note.txt"]
