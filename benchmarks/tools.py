"""Times each tool of `heartbeatd mcp` on a large database, through the SDK's client and the real process.

python -m benchmarks.tools [--items 1000000] [--seats 1000] [--folder DIR]

It builds the database as `benchmarks.pages` does, and can use the same `--folder`.
"""

import argparse
import json
import os
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import anyio
from mcp import Client, StdioServerParameters

from benchmarks.pages import SEARCHES, build, build_index, write_config
from heartbeatd.base.clock import VirtualClock
from heartbeatd.base.logs import set_up_logs
from heartbeatd.config.load import load_config
from heartbeatd.daemon.accepted import remember
from heartbeatd.pipeline.wiring import Pipeline
from heartbeatd.store.connection import open_store

SEAT, ROUNDS = "seat0", 5


async def prepare(config, now):
    """Returns the seat's oldest items, which are the slowest to find. Each gets a thread."""
    async with open_store(config.state_dir) as store:
        await store.write(remember, config, [], now)
        await (pipeline := Pipeline(config, store, clock=VirtualClock(now))).start()
        await build_index(pipeline)
        # The owner's labels, or an earlier run's unsent notices, would make the tools refuse.
        await store.write(lambda db: db.execute("DELETE FROM notes WHERE seat = ?", (SEAT,)))
        await store.write(lambda db: db.execute("DELETE FROM feedback WHERE its_seat = ?", (SEAT,)))
        oldest = f"""UPDATE items SET thread = id WHERE id IN (
                         SELECT id FROM items WHERE seat = ? AND id != 0 ORDER BY id LIMIT {ROUNDS})
                     RETURNING id"""
        return [id for (id,) in await store.write(lambda db: db.execute(oldest, (SEAT,)).fetchall())]


async def measure(config, now):
    ids = await prepare(config, now)
    arguments = ["-m", "heartbeatd", "mcp", "--seat", SEAT, "-c", str(config.path)]
    started = time.perf_counter()
    async with Client(
        StdioServerParameters(command=sys.executable, args=arguments, env=dict(os.environ))
    ) as client:
        print(
            f"starting took {time.perf_counter() - started:.1f} s\n{'call':64}{'median ms':>10}{'worst':>8}"
        )

        async def timed(tool, each):
            times, answers = [], []
            for arguments in each:
                started = time.perf_counter()
                result = await client.call_tool(tool, arguments)
                times.append((time.perf_counter() - started) * 1000)
                assert not result.is_error, result.content
                answers.append(json.loads(result.content[0].text))
            paused = tool == "search_items" and "more" in answers[-1] and len(answers[-1]["untrusted"]) < 20
            name = f"{tool} {json.dumps(each[0])}"
            print(f"{name:64}{median(times):10.0f}{max(times):8.0f}{'  paused' * paused}")
            return answers

        searches = [{}, {"became": "told"}, {"source": "source1"}, *({"query": text} for text in SEARCHES)]
        for arguments in searches:
            await timed("search_items", [arguments] * ROUNDS)
        await timed("get_item", [{"id": id} for id in ids])
        await timed("feedback", [{"id": id, "label": "noise"} for id in ids])
        await timed("mute", [{"sender": f"shop{id}@x.example"} for id in ids])
        await timed("snooze", [{"id": id} for id in ids])
        made = await timed("watch", [{"thread": id, "note": "Reply"} for id in ids])
        for tool in ("list_watches", "status", "brief"):
            await timed(tool, [{}] * ROUNDS)
        await timed("cancel_watch", [{"id": watch["id"]} for watch in made])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--items", type=int, default=1_000_000)
    parser.add_argument("--seats", type=int, default=1000)
    parser.add_argument("--folder", type=Path)
    options, now = parser.parse_args(), time.time()
    set_up_logs("auto", "warning")
    with tempfile.TemporaryDirectory() as temporary:
        folder = options.folder or Path(temporary)
        if not (folder / "config.toml").exists():
            build(write_config(folder, options.seats), options.items, now)
        anyio.run(measure, load_config(folder / "config.toml"), now)


if __name__ == "__main__":
    main()
