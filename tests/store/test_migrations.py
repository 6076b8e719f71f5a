"""A migration may rebuild any table, and one that does not finish changes nothing."""

import signal
import sqlite3
import sys
from contextlib import closing

import anyio
import pytest

from heartbeatd.store import database
from heartbeatd.store.database import DATABASE, StateError, open_for_daemon
from heartbeatd.store.schema import MIGRATIONS

KILLED_MIDWAY = """
import os, pathlib, signal, sqlite3, sys
from heartbeatd.store import database

def connect(*args, connect=sqlite3.connect, **options):
    db = connect(*args, **options)
    db.create_function("die", 0, lambda: os.kill(os.getpid(), signal.SIGKILL))
    db.execute("PRAGMA cache_size = 1")  # so that uncommitted pages reach the disk
    return db

sqlite3.connect = connect
database.MIGRATIONS += (sys.argv[2],)
database.open_for_daemon(pathlib.Path(sys.argv[1]))
"""


@pytest.fixture
async def state(rig):
    """A stopped daemon's state directory, with three items and their text, steps and a label."""
    await rig.start()
    for text in ("one", "two", "three"):
        rig.publish(text)
    await rig.run("3m")
    rig.db.execute("INSERT INTO feedback (item, label, day) VALUES (1, 'useful', '2027-03-01')")
    rig.db.execute("UPDATE sqlite_sequence SET seq = 40 WHERE name = 'items'")  # as after retention
    await rig.stop()
    return rig.folder / "state"


def contents(state):
    with closing(sqlite3.connect(state / DATABASE)) as db:
        rows = sorted(line for line in db.iterdump() if line.startswith(("INSERT", "CREATE INDEX")))
        return db.execute("PRAGMA user_version").fetchone()[0], rows


def rebuild_of_items(state, *, keep="true", midway=""):
    """SQLite's steps for changing a table. The AUTOINCREMENT counter is copied, so no id is used twice."""
    with closing(sqlite3.connect(state / DATABASE)) as db:
        query = (
            "SELECT sql FROM sqlite_master WHERE tbl_name = 'items' AND sql NOT NULL ORDER BY type != 'table'"
        )
        table, *indexes = (sql for (sql,) in db.execute(query))
        stored = ", ".join(name for (name,) in db.execute("SELECT name FROM pragma_table_info('items')"))
    return f"""
        CREATE TABLE new_items {table[table.index("(") :]};
        INSERT INTO sqlite_sequence SELECT 'new_items', seq FROM sqlite_sequence WHERE name = 'items';
        INSERT INTO new_items SELECT {stored} FROM items WHERE {keep};
        DROP TABLE items;
        {midway};
        ALTER TABLE new_items RENAME TO items;
        {";".join(indexes)};
    """


def upgrade(state, monkeypatch, *scripts):
    monkeypatch.setattr(database, "MIGRATIONS", (*MIGRATIONS, *scripts))
    return closing(open_for_daemon(state))


async def test_a_rebuild_of_items_keeps_every_row_that_refers_to_them(state, monkeypatch):
    version, rows = contents(state)
    with upgrade(state, monkeypatch, rebuild_of_items(state)) as db:
        assert [text for (text,) in db.execute("SELECT text FROM bodies")] == ["one", "two", "three"]
    assert contents(state) == (version + 1, rows)


async def test_deletes_cascade_again_after_a_rebuild(state, monkeypatch):
    with upgrade(state, monkeypatch, rebuild_of_items(state)) as db:
        db.execute("DELETE FROM items WHERE id = 1")
        assert [text for (text,) in db.execute("SELECT text FROM bodies")] == ["two", "three"]


async def test_a_migration_that_breaks_a_foreign_key_is_rolled_back(state, monkeypatch):
    before = contents(state)
    with pytest.raises(StateError, match=r"not upgraded.* missing row in items"):
        upgrade(state, monkeypatch, rebuild_of_items(state, keep="id != 2"))
    assert contents(state) == before


async def test_a_migration_that_fails_takes_the_earlier_ones_of_its_upgrade_back(state, monkeypatch):
    before = contents(state)
    with pytest.raises(StateError, match="no such table: absent"):
        upgrade(state, monkeypatch, "UPDATE bodies SET text = '' -- a last comment", "DROP TABLE absent")
    assert contents(state) == before


@pytest.mark.slow
async def test_a_kill_in_mid_migration_changes_nothing_and_the_next_start_migrates(state, monkeypatch):
    version, rows = contents(state)
    script = rebuild_of_items(state, midway="UPDATE bodies SET text = hex(zeroblob(99999)); SELECT die()")
    killed = await anyio.run_process([sys.executable, "-c", KILLED_MIDWAY, state, script], check=False)
    assert killed.returncode == -signal.SIGKILL
    assert (state / f"{DATABASE}-wal").stat().st_size > 0

    open_for_daemon(state).close()
    assert contents(state) == (version, rows)
    with upgrade(state, monkeypatch, rebuild_of_items(state)):
        assert contents(state) == (version + 1, rows)
