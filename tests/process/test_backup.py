"""`backup`, and the manual's steps to restore and to move, run as they are written."""

import os
import re
import resource
import shutil
import signal
import sqlite3
import subprocess
import sys
import threading
from contextlib import ExitStack, closing
from pathlib import Path

import httpx
import pytest

from heartbeatd.adapter import Renewals
from heartbeatd.store.database import open_for_daemon, transaction
from tests.process.conftest import Home
from tests.support.cli import heartbeatd
from tests.web.site import free_port

ROOT = Path(__file__).parents[2]
SECTION = (ROOT / "docs/service.md").read_text().partition("## Backups and moving")[2].partition("\n## ")[0]
RESTORE, PACK, UNPACK = re.findall(r"```sh\n(.*?)```", SECTION, re.DOTALL)


def follow(steps, machine, cwd):
    """Runs the manual's commands with `machine` as the root folder, and returns what systemctl was asked."""
    steps = steps.replace(" /var/", f" {machine}/var/").replace("-C / ", f"-C {machine} ")
    steps = steps.replace("-o heartbeatd", f"-o {os.getuid()}")
    stand_ins = 'sudo() { "$@"; }; systemctl() { echo "$1"; }\n'
    return subprocess.check_output(["sh", "-ec", stand_ins + steps], cwd=cwd, text=True).split()


@pytest.fixture
def old(tmp_path):
    """A machine that is laid out as the system service has it."""
    (folder := tmp_path / "old/etc/heartbeatd").mkdir(parents=True)
    with ExitStack() as stack:
        home = Home(folder, stack)
        home.configure(daemon={"state_dir": "../../var/lib/heartbeatd", "listen": free_port()})
        yield home


def tell(home, daemon, subject):
    """Puts a mail in the inbox, and waits until it is delivered."""
    home.mail(subject)
    daemon.wait_until(lambda: any(subject in event["title"] for event in daemon.logged("delivered")))


def judged(daemon):
    return sorted(event["subject"] for event in daemon.logged("verdict"))


@pytest.mark.parametrize("state_lost", [False, True])
def test_a_restored_backup_resumes_from_its_time(old, tmp_path, state_lost):
    daemon = old.start()
    daemon.wait_for("tick")
    tell(old, daemon, "before")
    assert old.cli("backup", tmp_path / "FILE").status == 0
    tell(old, daemon, "after")
    daemon.stop(signal.SIGKILL)  # which leaves a WAL that does not belong to the backup
    if state_lost:
        shutil.rmtree(tmp_path / "old/var")
    assert follow(RESTORE, tmp_path / "old", tmp_path) == ["stop", "start"]
    listed = old.cli("items").out
    assert "before" in listed and "after" not in listed
    again = old.once()
    assert (again.status, judged(again)) == (0, ["after"])


def test_a_move_keeps_the_items_the_cursors_and_the_tokens(old, tmp_path):
    daemon = old.start()
    daemon.wait_for("tick")
    tell(old, daemon, "before")
    scraper = {"Authorization": f"Bearer {old.cli('dashboard', '--metrics').out.strip()}"}
    daemon.stop()
    Renewals(tmp_path / "old/var/lib/heartbeatd").save("dummy-sign-in", "renewed")
    old.mail("meanwhile")
    assert follow(PACK, tmp_path / "old", tmp_path) == ["disable"]
    assert (tmp_path / "heartbeatd.tar").stat().st_mode & 0o777 == 0o600
    shutil.rmtree(tmp_path / "old")
    (tmp_path / "new").mkdir()
    follow(UNPACK, tmp_path / "new", tmp_path)
    old.path = tmp_path / "new/etc/heartbeatd/config.toml"
    moved = old.start()
    moved.wait_for("verdict", subject="meanwhile")
    assert judged(moved) == ["meanwhile"] and "before" in old.cli("items").out
    assert Renewals(tmp_path / "new/var/lib/heartbeatd").latest("dummy-sign-in") == "renewed"
    port = old.tables["daemon"]["listen"]
    assert httpx.get(f"http://127.0.0.1:{port}/metrics", headers=scraper).status_code == 200


@pytest.fixture
def live(tmp_path):
    """A connection like the daemon's, whose writes are still in the WAL."""
    (tmp_path / "config.toml").write_text('daemon.state_dir = "state"')
    for name in ("state", "out"):
        (tmp_path / name).mkdir()
    with closing(open_for_daemon(tmp_path / "state")) as db:
        db.executescript("CREATE TABLE pairs (n); INSERT INTO pairs VALUES (1), (-1)")
        yield db


@pytest.fixture
def backup(tmp_path):
    return lambda file: heartbeatd("backup", file, "-c", tmp_path / "config.toml")


def query(path, sql):
    with closing(sqlite3.connect(path)) as db:
        return db.execute(sql).fetchone()


def test_it_is_one_private_file_and_one_snapshot_while_writes_go_on(live, backup, tmp_path):
    done, file = threading.Event(), tmp_path / "out/my ?#% copy"

    def write():
        while not done.is_set():
            with transaction(live):
                live.execute("INSERT INTO pairs VALUES (1)")
                live.execute("INSERT INTO pairs VALUES (-1)")

    (writer := threading.Thread(target=write)).start()
    try:
        for _ in range(3):
            assert backup(file).status == 0
            assert query(file, "SELECT sum(n) FROM pairs") == (0,)
    finally:
        done.set()
        writer.join()
    assert (list(file.parent.iterdir()), file.stat().st_mode & 0o777) == ([file], 0o600)


def test_a_database_of_the_first_format_is_copied_before_its_upgrade(backup, tmp_path):
    (tmp_path / "config.toml").write_text('daemon.state_dir = "."')
    shutil.copy(ROOT / "tests/released/heartbeatd.db", tmp_path)
    assert backup(tmp_path / "copy").status == 0
    facts = "SELECT user_version, count(*) FROM pragma_user_version, items"
    assert query(tmp_path / "copy", facts) == query(tmp_path / "heartbeatd.db", facts)
    assert query(tmp_path / "copy", facts)[0] == 1


@pytest.mark.parametrize(
    ("name", "says"),
    [
        ("state/heartbeatd.db", "daemon's own"),
        ("out/../state/heartbeatd.db-wal", "daemon's own"),
        ("state/heartbeatd.lock", "daemon's own"),
        ("link", "daemon's own"),
        ("out/heartbeatd.db", "not a backup"),
        ("config.toml", "not a backup"),
        ("out", "not a plain file"),
        ("new/", "name a file"),
        ("unmounted/copy", "No such file"),
        ("x" * 300, "too long"),
    ],
)
def test_it_replaces_nothing_but_a_backup(live, backup, tmp_path, name, says):
    (tmp_path / "link").symlink_to("state/heartbeatd.db")
    open_for_daemon(tmp_path / "out").close()  # another instance's
    before = {path: path.stat().st_ino for path in tmp_path.rglob("*")}
    result = backup(f"{tmp_path}/{name}")
    assert result.status == 1 and says in result.err
    assert {path: path.stat().st_ino for path in tmp_path.rglob("*")} == before


def test_with_no_database_nothing_is_written(backup, tmp_path):
    (tmp_path / "config.toml").write_text('daemon.state_dir = "state"')
    assert "no database" in backup(tmp_path / "copy").err and not (tmp_path / "copy").exists()


@pytest.fixture
def earlier(live, backup, tmp_path):
    """An earlier backup, which must be all that its folder holds when the test ends."""
    file = tmp_path / "out/copy"
    assert backup(file).status == 0
    before = file.read_bytes()
    live.execute("INSERT INTO pairs VALUES (0)")
    yield file
    assert (list(file.parent.iterdir()), file.read_bytes()) == ([file], before)


def test_a_damaged_database_does_not_replace_a_good_backup(live, backup, earlier, tmp_path):
    live.executescript("""CREATE INDEX by_n ON pairs (n); PRAGMA writable_schema = ON;
        UPDATE sqlite_master SET sql = 'CREATE INDEX by_n ON pairs (-n)' WHERE name = 'by_n'""")
    result = backup(earlier)
    assert result.status == 1 and "is damaged" in result.err


def test_a_full_disk_leaves_no_half_file(earlier, tmp_path):
    result = subprocess.run(
        [sys.executable, "-m", "heartbeatd", "backup", earlier, "-c", tmp_path / "config.toml"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000)),
        capture_output=True,
        text=True,
    )
    assert result.returncode == 1 and result.stderr.startswith(f"cannot write {earlier} (disk")


def test_a_signal_leaves_no_half_file(backup, earlier, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda _: signal.raise_signal(signal.SIGTERM))
    assert backup(earlier).status == 130
