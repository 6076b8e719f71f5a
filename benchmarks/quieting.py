"""Replays a mailbox to a scripted owner who marks each unwanted notification, and times the matching.

    python -m benchmarks.quieting mailbox-2002.mbox.gz

The mailbox is the ham of the SpamAssassin public corpus. docs/benchmarks/quieting.md has the method.
"""

import argparse
import gzip
import logging
import re
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import aclosing, asynccontextmanager, closing
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from random import Random
from sqlite3 import Connection
from tempfile import TemporaryDirectory

import anyio
import structlog

from heartbeatd import actions
from heartbeatd.base.clock import VirtualClock
from heartbeatd.base.patterns import KINDS, parse
from heartbeatd.base.units import DAY, MINUTE
from heartbeatd.config.load import load_config
from heartbeatd.domain import Item
from heartbeatd.pipeline.ingest import ingest
from heartbeatd.pipeline.steering import labels_for
from heartbeatd.pipeline.wiring import Pipeline
from heartbeatd.replay.files import read_trace
from heartbeatd.replay.trace import Arrival
from heartbeatd.store import queue
from heartbeatd.store.connection import Store
from heartbeatd.store.database import open_in_memory
from heartbeatd.store.mutes import Mute

CONFIG = """
daemon = { timezone = "UTC", keep = "400d" }
sources.mail = { kind = "files", path = ".", paused = "replay" }
"""
REACTS_AFTER = 30 * MINUTE
MONTHS = {7: "to July", 8: "August", 9: "September"}
MANY = 5000

Owner = Callable[[Connection, int, float], object]
OWNERS: dict[str, Owner] = {
    "nothing": lambda db, id, now: None,
    "`noise`": lambda db, id, now: actions.give_feedback(db, id, "noise", now),
    "Mute": lambda db, id, now: actions.mute_like(db, id, now, now + 30 * DAY),
}


def read_mailbox(path: Path) -> list[Arrival]:
    """Return the mail in order of arrival. `wake` says whether the owner wants it."""
    groups = re.findall(rb"(?m)^From ([\w-]+)\.\d+@corpus\.invalid ", gzip.decompress(path.read_bytes()))
    mail = zip(read_trace(path).arrivals, groups, strict=True)
    return sorted((replace(one, wake=is_wanted(one.item, group)) for one, group in mail), key=lambda a: a.at)


def is_wanted(item: Item, group: bytes) -> bool:
    """The owner wants personal mail and the discussions of one project, and no newsletter or feed."""
    if group.startswith(b"hard-ham") or item.sender.startswith("rssfeeds@"):
        return False
    if item.list_id.startswith("spamassassin-") or re.search(r"\[SA(dev|talk)\]", item.subject):
        return True
    return not (item.bulk or re.match(r"(?i)(re: *)*\[\w+\]", item.subject))


@asynccontextmanager
async def daemon(start: float) -> AsyncIterator[tuple[Pipeline, Connection]]:
    """Run the pipeline on virtual time. With no URL, notifications go to the log."""
    with TemporaryDirectory() as folder, closing(open_in_memory()) as db:
        (path := Path(folder, "config.toml")).write_text(CONFIG)
        pipeline = Pipeline(load_config(path), Store(db), clock=VirtualClock(start), random=Random(0))
        async with aclosing(pipeline):
            await pipeline.start()
            yield pipeline, db


async def feed(pipeline: Pipeline, items: Sequence[Item]) -> None:
    await ingest(pipeline.runtime, pipeline.runtime.sources["mail"], 1, items)


async def told(mail: Sequence[Arrival], owner: Owner) -> set[int]:
    """Return the positions of the mail that was told in a notification of its own, not in a digest."""
    heard: set[int] = set()
    async with daemon(mail[0].at) as (pipeline, db):
        unread = """SELECT items.id, key FROM notes JOIN items ON note = notes.id
                    WHERE done_at > ? AND done_at <= ? AND items.id > ?"""
        read_to = 0.0
        for number, arrival in enumerate([*mail, replace(mail[-1], at=mail[-1].at + DAY)]):
            await pipeline.scheduler.skip_to(arrival.at)
            for id, key in db.execute(unread, (read_to, arrival.at - REACTS_AFTER, number - 500)).fetchall():
                heard.add(int(key))
                if not mail[int(key)].wake and mail[int(key)].item.sender:
                    owner(db, id, arrival.at)
                    await pipeline.resume()
            read_to = arrival.at - REACTS_AFTER
            if number < len(mail):
                await feed(pipeline, [replace(arrival.item, id=str(number))])
        assert len(heard) == db.execute("SELECT count(note) FROM items").fetchone()[0]
    return heard


async def compare(mail: Sequence[Arrival]) -> None:
    print(f"| the owner presses | {' | '.join(MONTHS.values())} | unwanted in all | wanted | held back |")
    print("| --- " * 7 + "|")
    baseline: set[int] = set()
    for name, owner in OWNERS.items():
        heard = await told(mail, owner)
        wanted = {number for number in heard if mail[number].wake}
        baseline = baseline or wanted
        months = Counter(max(datetime.fromtimestamp(mail[n].at, UTC).month, 7) for n in heard - wanted)
        counts = [*(months[month] for month in MONTHS), months.total(), len(wanted), len(baseline - wanted)]
        print(f"| {name} | {' | '.join(f'{count:,}' for count in counts)} |", flush=True)
        for number in sorted(baseline - wanted):
            print(f"  held back: {mail[number].item.sender}: {mail[number].item.subject}")


async def time_matching(mail: Sequence[Arrival], many: int) -> None:
    """Time ingest, and the choice of labels for a prompt, behind this many labels and this many mutes."""
    items = [replace(arrival.item, id=str(number)) for number, arrival in enumerate(mail)]
    async with daemon(mail[0].at) as (pipeline, db):
        now = pipeline.runtime.clock.now()
        await feed(pipeline, [replace(items[n % len(items)], id=f"old {n}") for n in range(MANY)])
        for n in range(many):
            actions.give_feedback(db, n + 1, "useful" if n % 2 else "noise", now)
            text = (f"*@shop{n}.example", f"list{n}.example", f"offer{n} weekly")[n % 3]
            actions.mute(db, Mute("default", parse(KINDS[n % 3], text)), now)
        started = time.process_time()
        await feed(pipeline, items)
        ingested = time.process_time()
        batches = [queue.select(db, "id > :id", {"id": MANY + 20 * n}, 20, "id") for n in range(50)]
        loaded = time.process_time()
        for batch in batches:
            await labels_for(pipeline.runtime, pipeline.runtime.seats["default"], batch, now)
        each = (ingested - started) / len(items), (time.process_time() - loaded) / len(batches)
        print(f"{many:,} of each: {each[0] * 1000:.2f} ms an item, {each[1] * 1000:.2f} ms a prompt of 20")


async def measure(path: Path) -> None:
    mail = read_mailbox(path)
    print(f"{len(mail):,} messages, {sum(bool(one.wake) for one in mail):,} wanted\n\nDefaults")
    await compare(mail)
    print("\nTriage wakes for everything")
    await compare([replace(one, item=replace(one.item, bulk=False)) for one in mail])
    print()
    for many in (0, MANY):
        await time_matching(mail, many)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("mailbox", type=Path)
    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger(logging.ERROR))
    anyio.run(measure, parser.parse_args().mailbox)


if __name__ == "__main__":
    main()
