"""The first start on a large database of format 1: the time until it is ready, and until it is indexed.

python -m benchmarks.speed.upgrade [ITEMS] [SEATS]
"""

import json
import sqlite3
import sys
import time
from contextlib import closing
from random import Random

from benchmarks.pages import DAYS, SOURCES_A_SEAT, texts, write_config
from benchmarks.speed.harness import bench, peak_mb, wait_until
from heartbeatd.base.units import DAY
from heartbeatd.store import search
from heartbeatd.store.database import DATABASE, open_for_command
from heartbeatd.store.schema import APPLICATION_ID, MIGRATIONS
from tests.support.cli import Daemon

CONTENTS = """SELECT (SELECT count(*) FROM items), (SELECT total(length(text)) FROM bodies),
    (SELECT count(*) FROM feedback)"""


def write_format_1(path, items, seats):
    """Fills it with items that slept and are too young to be pruned, and returns its `CONTENTS`."""
    random, now = Random(1), time.time()
    with closing(sqlite3.connect(path)) as db:
        db.executescript(
            f"{MIGRATIONS[0]}; PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = 1"
        )
        db.executemany(
            """INSERT INTO items (seat, source, seen_at, judged_at, traits, verdict, said_wake, confidence,
                    route, state, why, urgent, key, sender, sender_name, subject, url, thread)
                VALUES (?1, ?2, ?3, ?3, ?4, 'sleep', 0, 0.9, '', 'done', 'nothing is asked', 0,
                    hex(randomblob(8)), 'finance@acme.example', 'Finance', 'Quarterly figures', '', '')""",
            (
                (
                    f"seat{(source := random.randrange(seats * SOURCES_A_SEAT)) // SOURCES_A_SEAT}",
                    f"source{source}",
                    now - (DAYS - 1) * DAY * (1 - number / items),
                    json.dumps({"unverified": False}),
                )
                for number in range(items)
            ),
        )
        db.executemany(
            "INSERT INTO bodies VALUES (?, ?)", zip(range(1, items + 1), texts(random), strict=False)
        )
        db.execute(
            """INSERT INTO feedback
               SELECT id, 'noise', date(seen_at, 'unixepoch') FROM items WHERE id % 500 = 0"""
        )
        db.commit()
        db.execute("PRAGMA journal_mode = WAL")
        return db.execute(CONTENTS).fetchone()


def main(items=1_000_000, seats=1000):
    with bench() as run:
        state = write_config(run.folder, seats).state_dir
        before = write_format_1(state / DATABASE, items, seats)
        print(f"{items:,} items in {(state / DATABASE).stat().st_size / 1e6:.0f} MB", flush=True)
        for start in ("first", "next"):
            started = time.monotonic()
            with Daemon(run.config) as daemon:
                wait_until(lambda: daemon.logged("ready") or daemon.process.poll() is not None)
                daemon.wait_for("ready")
                ready = time.monotonic() - started
                with open_for_command(state) as db:
                    wait_until(lambda: search.unindexed(db) is None)
                    indexed = time.monotonic() - started
                    assert tuple(db.execute(CONTENTS).fetchone()) == before
                peak = peak_mb(daemon)
                print(
                    f"{start} start: ready in {ready:.1f} s, indexed in {indexed:.1f} s, peak {peak:.0f} MB"
                )
                assert daemon.stop() == 0
        print(f"afterwards: {(state / DATABASE).stat().st_size / 1e6:.0f} MB")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
