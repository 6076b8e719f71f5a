"""The `files` source: Maildirs, what cannot be read, and long polls."""

import errno
import mailbox
import os
import threading
import time
from datetime import timedelta
from pathlib import Path

import pytest

from heartbeatd.adapter import NeedsOperator
from tests.adapters.folders import driver, mail, watching, write
from tests.adapters.watching import subjects
from tests.support.driver import EVERYTHING, Clock


@pytest.fixture
def maildir(tmp_path):
    mailbox.Maildir(tmp_path / "Maildir")
    return tmp_path / "Maildir"


@pytest.fixture
def later(monkeypatch):
    """Every file looks as if it was written a while ago."""
    now = time.time_ns
    monkeypatch.setattr(time, "time_ns", lambda: now() + 60 * 10**9)


@pytest.fixture
def refused(monkeypatch):
    """Names that cannot be opened or listed. Permission bits would not stop a test run as root."""
    names = set()

    def guarded(call):
        def guard(path, *args, **kwargs):
            if not isinstance(path, int) and Path(path).name in names:
                raise PermissionError(errno.EACCES, "Permission denied")
            return call(path, *args, **kwargs)

        return guard

    monkeypatch.setattr(os, "open", guarded(os.open))
    monkeypatch.setattr(os, "scandir", guarded(os.scandir))
    return names


async def test_a_mail_still_empty_waits_for_its_content(maildir, later):
    source = await watching(maildir)
    path = write(maildir / "new" / "1", "")
    assert await source.poll() == []
    write(path, mail("whole"))
    assert subjects(await source.poll()) == ["whole"]


async def test_a_maildir_message_is_one_item_wherever_it_goes(maildir):
    write(maildir / "new" / "0.host", mail("baseline"))
    mailbox.Maildir(maildir).add_folder("Archive")
    source = await watching(maildir)
    path = write(maildir / "tmp" / "1.host", mail("news"))
    write(maildir / "dovecot-uidlist", "3 V1")
    assert await source.poll() == []
    path.rename(maildir / "new" / "1.host")
    assert [(item.subject, item.read) for item in await source.poll()] == [("news", False)]
    for number in "01":
        path = maildir / "new" / f"{number}.host"
        for place in ("cur/{}.host:2,", "cur/{}.host:2,RS", "cur/{}.host,U=7:2,RS", ".Archive/cur/9{}:2,S"):
            path = path.rename(maildir / place.format(number))
            path.touch()
            await source.poll()
    assert len(source.emitted) == 1


async def test_mail_read_before_the_poll_still_arrives(maildir):
    source = await watching(maildir, "*.eml")
    write(maildir / "cur" / "1.host:2,FS", mail("read"))
    assert [(item.subject, item.read) for item in await source.poll()] == [("read", True)]


async def test_only_folders_of_incoming_mail_are_watched(maildir):
    source = await watching(maildir)
    for name in ("Work", "Sent", "Drafts", "Junk", "INBOX.Trash"):
        mailbox.Maildir(maildir).add_folder(name).add(mail(name))
    assert subjects(await source.poll()) == ["Work"]


async def test_one_box_of_a_maildir_is_read_as_mail(maildir):
    source = await watching(maildir / "new")
    mailbox.Maildir(maildir).add(mail("one"))
    assert subjects(await source.poll()) == ["one"]


async def test_mail_that_was_away_is_not_news_and_is_forgotten_in_time(maildir, tmp_path):
    path = write(maildir / "cur" / "1:2,S", mail("old"))
    source = await watching(maildir)
    path.rename(tmp_path / "away")
    await source.poll()
    (tmp_path / "away").rename(path)
    assert await source.poll(after=86400) == []
    path.unlink()
    await source.poll()
    await source.poll(after=8 * 86400)
    assert b'"known":{}' in source.stored_cursor


@pytest.mark.parametrize(("name", "advice"), [("absent", "create or mount it"), ("*.eml", "`glob`")])
async def test_a_missing_path_needs_the_operator(tmp_path, name, advice):
    with pytest.raises(NeedsOperator, match=advice):
        await driver(tmp_path / name).poll()


async def test_an_unreadable_folder_needs_the_operator(tmp_path, refused):
    source = await watching(tmp_path)
    refused.add(tmp_path.name)
    with pytest.raises(NeedsOperator, match="Permission denied"):
        await source.poll()


async def test_an_unreadable_folder_within_is_told_while_the_rest_goes_on(tmp_path, refused):
    write(tmp_path / "locked" / "old.txt", "old")
    source = await watching(tmp_path)
    write(tmp_path / "locked" / "b.txt", "b")
    write(tmp_path / "a.txt", "a")
    refused.add("locked")
    assert [item.text for item in await source.poll()] == ["a"]
    assert isinstance(source.problem, NeedsOperator)
    refused.clear()
    assert [item.text for item in await source.poll()] == ["b"]
    assert source.problem is None


async def test_an_unreadable_file_is_told_once_and_read_when_it_can_be(maildir, refused, later):
    refused.update("01")
    write(maildir / "new" / "0", mail("baseline"))
    source = await watching(maildir)
    write(maildir / "new" / "1", mail("locked"))
    write(maildir / "new" / "2", mail("open"))
    locked, other = await source.poll()
    assert (locked.degraded, other.subject) == ("not read: Permission denied", "open")
    await source.poll()
    refused.clear()
    assert subjects(await source.poll()) == ["locked"]
    assert len(source.emitted) == 3


async def test_a_quiet_poll_lists_no_messages_and_keeps_its_cursor(maildir, later, monkeypatch):
    mailbox.Maildir(maildir).add(mail("old"))
    source = driver(maildir)
    adapter = source._type(source.settings, source._context)
    cursor = (await adapter.changes(None)).cursor
    listed, scandir = [], os.scandir

    def spy(path):
        listed.append((Path(path), threading.current_thread() is threading.main_thread()))
        return scandir(path)

    monkeypatch.setattr(os, "scandir", spy)
    assert (await adapter.changes(cursor)).cursor is cursor
    assert listed == [(maildir, False)]
    source.clock.advance(hours=1)
    assert (await adapter.changes(cursor)).cursor is cursor
    assert (maildir / "cur", False) in listed
    mailbox.Maildir(maildir).add(mail("news"))
    os.utime(maildir / "new", (5, 5))  # as a later delivery would, in a later tick of the clock
    assert subjects((await adapter.changes(cursor)).items) == ["news"]


async def test_a_backfill_comes_in_pages_and_survives_a_restart(maildir):
    for number in range(600):
        write(maildir / "cur" / f"{number:03}:2,", mail(f"{number:03}"))
    source = driver(maildir, backfill_since=EVERYTHING)
    assert await source.poll_page()
    assert 0 < len(source.items) < 600
    await source.restart()
    await source.poll()
    assert subjects(source.emitted) == [f"{number:03}" for number in range(600)]


async def test_a_backfill_reaches_only_so_far(tmp_path):
    clock = Clock()
    write(tmp_path / "old.eml", mail("old"), mtime=clock().timestamp() - 3 * 86400)
    write(tmp_path / "recent.eml", mail("recent"))
    source = driver(tmp_path, clock=clock, backfill_since=clock() - timedelta(days=2))
    await source.poll()
    await source.poll()
    assert subjects(source.emitted) == ["recent"]


async def test_what_arrives_during_a_long_baseline_is_news(tmp_path):
    for number in range(20):
        os.truncate(write(tmp_path / f"{number:02}.img", ""), 2**23)
    source = driver(tmp_path)
    assert await source.poll_page()
    write(tmp_path / "news.txt", "news")
    await source.poll()
    assert subjects(source.emitted) == ["New file: news.txt"]
