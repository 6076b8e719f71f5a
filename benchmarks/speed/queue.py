"""A backlog through triage, the agent and the outbox, with models that answer at once.

python -m benchmarks.speed.queue [ITEMS...]

Each size is run with the search index and without it.
"""

import os
import sys
import time
from collections import deque
from contextlib import suppress

from benchmarks.speed.harness import bench, peak_mb
from heartbeatd.store import search
from heartbeatd.store.database import open_for_command
from tests.fakes.messages import FakeMessages
from tests.fakes.phone import FakePhone
from tests.support.rig import judge

NO_INDEX = "from heartbeatd.store import search; search.unindexed = lambda db: None"


def drain(count, *, indexed):
    with bench() as run:
        if not indexed:
            (run.folder / "sitecustomize.py").write_text(NO_INDEX)
        cpu = sum(os.times()[2:4])
        api, phone = run.enter(FakeMessages(judge)), run.enter(FakePhone())
        api.requests, api.calls = deque(maxlen=1), deque(maxlen=1)
        run.configure(
            triage=api.config(),
            agent=api.config(),
            budget={"daily_usd": False},
            notify={"urls": [phone.apprise_url], "max_per_hour": count},
            sources={"backlog": {"kind": "scripted", "backlog": count, "backfill": True}},
        )
        daemon = run.start("--once")
        started, peak = time.monotonic(), 0
        while daemon.process.poll() is None:
            with suppress(IndexError, OSError):  # it has just ended
                peak = peak_mb(daemon)
            time.sleep(0.05)
        took = time.monotonic() - started
        assert daemon.wait() == 0
        told = sum(message["message"].count("See to") for message in phone.messages)
        assert [len(daemon.logged("verdict")), told] == [count, count // 10]
        with open_for_command(run.folder / "state") as db:
            assert (search.unindexed(db) is None) == indexed
        cpu = sum(os.times()[2:4]) - cpu
        figures = f"{took:.1f} s, {count / took:,.0f} a second, {cpu:.1f} s of CPU, peak {peak:.0f} MB"
        print(f"{count:,} items, {'indexed' if indexed else 'no index'}: {figures}", flush=True)


if __name__ == "__main__":
    for items in sys.argv[1:] or (10_000, 100_000):
        drain(int(items), indexed=True)
        drain(int(items), indexed=False)
