"""Many seats, each with Gmail, Calendar, GitHub and Slack, polled every minute, and a reload under that load.

python -m benchmarks.speed.seats [SEATS] [MINUTES]
"""

import sys
import time

import tomlkit

from benchmarks.speed.harness import bench, cpu_seconds, own_table, peak_mb, percentile, wait_until
from heartbeatd.base.units import MINUTE

KINDS = ("gmail", "calendar", "github", "slack")


def write_seat(run, worlds, seat, **rules):
    sources = {f"{kind}-{seat}": own_table(kind, worlds[kind], seat) for kind in KINDS}
    table = {
        "notify": {"urls": [f"json://127.0.0.1:1/{seat}"]},
        "rules": {"vips": ["boss@acme.example"], **rules},
    }
    text = tomlkit.dumps({"seats": {f"seat-{seat}": table}, "sources": sources})
    (run.folder / f"seats/{seat}.toml").write_text(text)


def lateness(events):
    late = [event["late_ms"] for event in events if event["event"] == "tick"]
    if not late:
        return "no polls"
    p50, p99 = percentile(late, 0.5), percentile(late, 0.99)
    return f"{len(late)} polls, lateness p50 {p50} ms, p99 {p99} ms, most {max(late)} ms"


def measure_lateness(run, worlds, seats):
    """At rest, and during reloads. Only the debug log shows it."""
    started = time.monotonic()
    daemon = run.start("--log-level", "debug")
    print(f"{seats} seats: ready in {time.monotonic() - started:.1f} s", flush=True)
    wait_until(lambda: len(daemon.events) > len(KINDS) * seats)  # past the baselines
    first = len(daemon.events)
    time.sleep(MINUTE)
    print(f"in a minute: {lateness(daemon.events[first:])}", flush=True)
    for edited in (1, seats):
        for seat in range(edited):
            write_seat(run, worlds, seat, keywords=[f"word-{edited}"])
        first, started = len(daemon.events), time.monotonic()
        assert run.cli("reload")["accepted"]
        took = time.monotonic() - started
        time.sleep(5)
        meanwhile = lateness(daemon.events[first:])
        print(f"`reload` with {edited} edited: {took:.2f} s; meanwhile {meanwhile}", flush=True)
    print(f"peak with reloads: {peak_mb(daemon):.0f} MB", flush=True)
    daemon.stop()


def measure_load(run, minutes):
    daemon = run.start()
    time.sleep(MINUTE)
    polls, cpu = run.cli("report")["polls"], cpu_seconds(daemon)
    time.sleep(minutes * MINUTE)
    share = (cpu_seconds(daemon) - cpu) / (minutes * MINUTE)
    polls = (run.cli("report")["polls"] - polls) / minutes
    print(f"{share:.1%} of a core at {polls:.0f} polls a minute; peak {peak_mb(daemon):.0f} MB")
    started = time.monotonic()
    healthy = run.cli("status")["healthy"]
    print(f"`status`: {time.monotonic() - started:.2f} s, healthy: {healthy}")


def main(seats=1000, minutes=5):
    with bench() as run:
        worlds = {kind: run.world(kind) for kind in KINDS}
        (run.folder / "seats").mkdir()
        for seat in range(seats):
            write_seat(run, worlds, seat)
        run.configure(include=["seats/*.toml"])
        measure_lateness(run, worlds, seats)
        measure_load(run, minutes)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
