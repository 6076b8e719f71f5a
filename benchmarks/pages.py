"""Times each page and each command that reads on a large database, and how late the loop runs meanwhile.

python -m benchmarks.pages [--items 1000000] [--seats 1000] [--folder DIR]

The database is kept in `--folder`, and used again if it is there.
"""

import argparse
import gc
import json
import os
import shlex
import string
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import closing
from datetime import UTC, datetime
from itertools import accumulate
from pathlib import Path
from random import Random
from statistics import median
from urllib.parse import quote_plus

import anyio
import httpx
import tomlkit

from heartbeatd.base.clock import VirtualClock
from heartbeatd.base.logs import set_up_logs
from heartbeatd.base.units import DAY
from heartbeatd.config.load import load_config
from heartbeatd.daemon.accepted import remember
from heartbeatd.pipeline.jobs import periodic
from heartbeatd.pipeline.scheduler import AT_ONCE
from heartbeatd.pipeline.wiring import Pipeline
from heartbeatd.store import counters, kv, search
from heartbeatd.store.connection import open_store
from heartbeatd.store.database import open_for_daemon, transaction
from heartbeatd.web import tokens
from heartbeatd.web.server import serving
from tests.web.site import free_port

DAYS, SOURCES_A_SEAT, ROUNDS = 30, 4, 7
OPENING = "The quarterly figures are attached."
SEARCHES = (
    *("quarterly", "quar", "the figures", '"quarterly figures"', "finance@acme.example"),  # in every item
    *("aquarium", "the aquarium", "#7"),  # in ten items, or one
    *("absent", "the absent", '"figures quarterly"'),  # in none
)
EACH_ITEM = {"item_tokens": 130, "input_tokens": 1600, "output_tokens": 50, "triage_usd": 0.0002}
EACH_WAKE = {"wakes": 1, "useful_wakes": 1, "notified": 1, "at_once": 1, "agent_usd": 0.14}


def write_config(folder, seats):
    """No job is ever run, so the model is only priced."""
    model = {"kind": "anthropic", "base_url": "http://127.0.0.1:9", "api_key": "dummy"}
    tables = {
        "daemon": {"state_dir": "state", "timezone": "UTC", "listen": free_port()},
        "agent": model,
        "seats": {f"seat{n}": {"notify": {"urls": ["test://phone"]}} for n in range(seats)},
        "sources": {
            f"source{n}": {"kind": "webhook", "secret": "dummy", "seat": f"seat{n // SOURCES_A_SEAT}"}
            for n in range(seats * SOURCES_A_SEAT)
        },
    }
    (folder / "state").mkdir(parents=True)
    (folder / "config.toml").write_text(tomlkit.dumps(tables))
    return load_config(folder / "config.toml")


def texts(random):
    """Yields texts of about 500 characters, from 50,000 made-up words with Zipf's frequencies."""
    words = [
        "the",
        *("".join(random.choices(string.ascii_lowercase, k=random.randint(3, 8))) for _ in range(49_999)),
    ]
    weights = list(accumulate(1 / rank for rank in range(1, len(words) + 1)))
    sentences = [" ".join(random.choices(words, cum_weights=weights, k=10)) + "." for _ in range(100_000)]
    while True:
        yield " ".join([OPENING, *random.choices(sentences, k=7)])


def fill(db, config, items, now):
    random, sources = Random(1), list(config.sources.values())
    traits = json.dumps({"unverified": False, "attachments": [], "degraded": ""})
    for day in range(DAYS):
        start, rows = now - (DAYS - day) * DAY, []
        counts = Counter({(source.seat, source.name, "empty"): 1400 for source in sources})
        for number in range(daily := -(-items // DAYS)):
            source, at = random.choice(sources), start + number * DAY / daily
            verdict = random.choices(("audit", "triage"), (96, 4))[0]
            extra = {"triage": EACH_WAKE, "audit": {"sleep": 1, "audited": 1}}.get(verdict, {})
            for name, amount in (EACH_ITEM | extra | {verdict: 1}).items():
                counts[source.seat, source.name, name] += amount
            audit = (1, "dismissed") if verdict == "audit" else (None, None)
            confidence = random.choice((0.8, 0.9, 0.95))
            rows.append((source.seat, source.name, at, at, verdict, verdict == "triage", confidence, *audit))
        db.executemany(
            f"""INSERT INTO items (seat, source, seen_at, judged_at, verdict, said_wake, confidence,
                    sample_rate, outcome, route, state, why, urgent, key, sender, sender_name, subject,
                    url, thread, traits)
                VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, '', 'done', 'nothing is asked', 0, hex(randomblob(8)),
                    'finance@acme.example', 'Finance', 'Quarterly figures', '', '', '{traits}')""",
            rows,
        )
        counters.add(db, datetime.fromtimestamp(start + DAY, UTC).date().isoformat(), counts)
    bodies = zip(range(1, daily * DAYS + 1), texts(random), strict=False)
    db.executemany("INSERT INTO bodies (item, text) VALUES (?, ?)", bodies)
    db.execute("UPDATE bodies SET text = text || ' Aquarium.' WHERE item % ? = 7", (items // 10,))
    db.execute(
        """INSERT INTO feedback (item, label, day)
           SELECT id, 'useful', date(seen_at, 'unixepoch') FROM items WHERE id % 500 = 0"""
    )


async def build_index(pipeline):
    """Runs the daemon's job to its end, and times the query that the watchdog makes meanwhile."""
    store, waits = pipeline.runtime.store, []

    async def watch():
        while True:
            asked = time.perf_counter()
            await store.read(kv.get, kv.DAEMON, "reload")
            waits.append(time.perf_counter() - asked)
            await anyio.sleep(0.01)

    if await store.read(search.unindexed) is None:
        return
    started, cpu = time.perf_counter(), time.process_time()
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(watch)
        while await periodic.index(pipeline.runtime) == AT_ONCE:
            pass
        tasks.cancel_scope.cancel()
    print(
        f"indexing took {time.perf_counter() - started:.0f} s, and {time.process_time() - cpu:.0f} s of CPU"
    )
    print(f"another query waited {median(waits) * 1000:.0f} ms, and at most {max(waits) * 1000:.0f} ms")


async def measure(config, now):
    paths = ["/", "/?seat=seat0", "/items", "/items?verdict=fail_open", "/items?seat=seat0"]
    paths += [f"/items?q={quote_plus(text)}{seat}" for text in SEARCHES for seat in ("", "&seat=seat0")]
    paths += ["/items?source=source1", "/items/7", "/sources", "/sources/source1", "/metrics", "/healthz"]
    lateness = []

    async def tick():
        while True:
            before = time.perf_counter()
            await anyio.sleep(0.01)
            lateness.append(time.perf_counter() - before - 0.01)

    async with open_store(config.state_dir) as store, anyio.create_task_group() as tasks:
        pipeline = Pipeline(config, store, clock=(clock := VirtualClock(now)))
        await pipeline.start()
        await store.write(
            lambda db: db.execute("UPDATE sources SET last_success = ?, next_poll = ?", (now, now + DAY))
        )
        await build_index(pipeline)
        url = f"http://127.0.0.1:{config.daemon.listen.port}"
        async with serving(pipeline, config.daemon.listen), httpx.AsyncClient(trust_env=False) as client:
            credential = tokens.owner_token(tokens.read_token(config.state_dir), now + DAY)
            tasks.start_soon(tick)
            print(f"{'page':48}{'median ms':>10}{'worst':>8}{'CPU':>8}")
            for path in paths:
                times, cpu = [], time.process_time()
                clock.time += ROUNDS  # for the rate limit
                for _ in range(ROUNDS):
                    started = time.perf_counter()
                    answer = await client.get(url + path, headers={"Authorization": f"Bearer {credential}"})
                    times.append(time.perf_counter() - started)
                    answer.raise_for_status()
                cpu = (time.process_time() - cpu) / ROUNDS
                figures = f"{median(times) * 1000:10.0f}{max(times) * 1000:8.0f}{cpu * 1000:8.0f}"
                print(f"{path:48}{figures}{'  paused' * ('Search further back' in answer.text)}")
        tasks.cancel_scope.cancel()
    print(f"the event loop ran at most {max(lateness) * 1000:.0f} ms late")


def time_commands(config):
    commands = ("status", "items", "why 7", "journal source1", "config history")
    commands += tuple(f"items --text {shlex.quote(text)}" for text in SEARCHES)
    commands += tuple(f"items --text {text} --seat seat0" for text in ("quarterly", "aquarium", "absent"))
    for line in (*commands, "report", "report --seat seat0", "tune", "tune --seat seat0"):
        times, cpu = [], sum(os.times()[2:4])
        for _ in range(3):
            started = time.perf_counter()
            command = [sys.executable, "-m", "heartbeatd", *shlex.split(line), "-c", config.path]
            assert subprocess.run(command, check=False, capture_output=True).stdout
            times.append(time.perf_counter() - started)
        print(f"heartbeatd {line}: {median(times):.2f} s, {(sum(os.times()[2:4]) - cpu) / 3:.2f} s of CPU")


def build(config, items, now):
    with closing(open_for_daemon(config.state_dir)) as db:
        db.executescript("PRAGMA journal_mode = OFF; PRAGMA cache_size = -400000")  # only to fill it fast
        with transaction(db):
            remember(db, config, [], now)
            fill(db, config, items, now)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--items", type=int, default=1_000_000)
    parser.add_argument("--seats", type=int, default=1000)
    parser.add_argument("--folder", type=Path)
    options, now = parser.parse_args(), time.time()
    set_up_logs("auto", "warning")
    gc.set_threshold(10_000)  # as the daemon does, which also freezes its heap
    with tempfile.TemporaryDirectory() as temporary:
        folder = options.folder or Path(temporary)
        if not (folder / "config.toml").exists():
            build(write_config(folder, options.seats), options.items, now)
        config = load_config(folder / "config.toml")
        gc.freeze()
        anyio.run(measure, config, now)
        time_commands(config)


if __name__ == "__main__":
    main()
