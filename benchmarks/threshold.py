"""CPU and memory of a threshold poll over an SQLite table, from 1,000 to 100,000 rows.

    python benchmarks/threshold.py

A poll is all of the adapter's work: opening the file, the query, `where` and `severe`. CPU is the median
over the polls, in all threads. Memory is the peak that Python allocates in one, without SQLite's own.
"""

import sqlite3
import statistics
import tempfile
import time
import tracemalloc
from collections.abc import Sequence
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import anyio

from heartbeatd.adapter import MIB, Context
from heartbeatd_adapters.sql import Sql

KEYS = {
    "query": "SELECT page, base, now FROM pages",
    "id": "page",
    "where": "base >= 20 and now < 0.75 * base",
    "min_rows": 2,
    "severe": "now < 0.5 * base",
}


async def unseen(ids: Sequence[str]) -> list[str]:
    return list(ids)


async def measure(file: Path, rows: int, standing: bool) -> tuple[float, float]:
    with closing(sqlite3.connect(file)) as db, db:
        db.execute("CREATE TABLE pages (page TEXT, base INTEGER, now INTEGER)")
        pages = ((f"/page/{n}", 100 + n % 50, 60 if standing else 140) for n in range(rows))
        db.executemany("INSERT INTO pages VALUES (?, ?, ?)", pages)
    context = Context(
        name="traffic", now=lambda: datetime.now(UTC), backfill_since=None, thorough=False, unseen=unseen
    )
    source = Sql(Sql.settings_type.model_validate(KEYS | {"url": f"sqlite:///{file}"}), context)
    cursor, seconds = (await source.changes(None)).cursor, []
    for _ in range(max(5, 200_000 // rows)):
        started = time.process_time()
        changes = await source.changes(cursor)
        seconds.append(time.process_time() - started)
        assert changes.cursor is cursor and not changes.items
    tracemalloc.start()
    await source.changes(cursor)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return statistics.median(seconds) * 1000, peak / MIB


async def main() -> None:
    print(f"{'rows':>8} {'matching':>9} {'CPU ms':>8} {'MiB':>6}")
    for standing in (False, True):
        for rows in (1000, 10_000, 100_000):
            with tempfile.TemporaryDirectory() as folder:
                cpu, memory = await measure(Path(folder, "pages.db"), rows, standing)
            print(f"{rows:8,} {'all' if standing else 'none':>9} {cpu:8.1f} {memory:6.1f}")


if __name__ == "__main__":
    anyio.run(main)
