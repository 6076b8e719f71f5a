"""CPU per quiet poll for each adapter, core included, and urlwatch's against the same server.

python -m benchmarks.speed.polls [--urlwatch PATH] [KIND...]
"""

import argparse
import json
import os
import resource
import subprocess
import time
from datetime import UTC, datetime, timedelta
from statistics import median

from benchmarks.speed.harness import bench, cpu_seconds, own_table, wait_until

KINDS = (
    *("http", "http-uptime", "feed", "gmail", "calendar", "ical", "outlook", "outlook-calendar"),
    *("drive", "github", "slack", "imap", "files", "sql", "command"),
)
SOURCES = 200
EVERY = 10
"""Long enough for idle connections to expire, as they do at the default interval."""
ROUNDS = 2
MEETINGS = 50
"""In each calendar that is read whole."""


def quiet_poll_ms(run, kind, made):
    tables = {f"s{n}": own_table(kind, made, n) | {"every": EVERY} for n in range(SOURCES)}
    run.configure(sources=tables)
    daemon = run.start()

    def quiet_polls():
        return run.cli("report")["counts"]["empty"]

    wait_until(lambda: quiet_polls() >= 2 * SOURCES)
    polls, cpu = quiet_polls(), cpu_seconds(daemon)
    time.sleep(ROUNDS * EVERY)
    polls, cpu = quiet_polls() - polls, cpu_seconds(daemon) - cpu
    assert not daemon.logged("source_failing"), daemon.logged("source_failing")[0]
    return 1000 * cpu / polls


def urlwatch_ms(run, made, program):
    """The cost of one more job, so that its start-up is not counted."""

    def cpu_of(count):
        jobs = run.folder / f"{count}.yaml"
        job = {"headers": made.table["headers"]}
        jobs.write_text(
            "\n---\n".join(json.dumps(job | {"url": f"{made.table['url']}?{n}"}) for n in range(count))
        )
        command = [program, "--urls", jobs, "--config", run.folder / "u.yaml", "--cache", f"{jobs}.db"]
        times = []
        for _ in range(6):
            before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
            subprocess.run(
                command, capture_output=True, check=True, env=os.environ | {"HOME": str(run.folder)}
            )
            times.append(sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before)
        return median(times[1:])  # the first run fills its cache

    return 1000 * (cpu_of(SOURCES + 1) - cpu_of(1)) / SOURCES


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="*", default=KINDS)
    parser.add_argument("--urlwatch", help="the peer's executable")
    args = parser.parse_args()
    for kind in args.kinds:
        with bench() as run:
            made = run.world(kind.partition("-")[0])
            if kind.startswith("outlook"):
                made.server.page_size = 200  # as the source asks
            if kind in ("ical", "outlook-calendar"):
                made.table = made.calendar_table
                for day in range(MEETINGS):
                    made.schedule(f"Meeting {day}", datetime.now(UTC) + timedelta(days=day))
            if kind == "http-uptime":
                made.table = {key: made.table[key] for key in ("kind", "url", "headers")} | {
                    "expect_status": 200
                }
            made.publish("old news")
            if kind == "http" and args.urlwatch:
                print(f"{'urlwatch':16} {urlwatch_ms(run, made, args.urlwatch):5.2f} ms", flush=True)
            print(f"{kind:16} {quiet_poll_ms(run, kind, made):5.2f} ms", flush=True)


if __name__ == "__main__":
    main()
