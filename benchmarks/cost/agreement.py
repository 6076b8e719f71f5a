"""Checks the simulation against the product.

    python -m benchmarks.cost.agreement [--days 14]

The daemon's pipeline polls a source every minute on a virtual clock, and calls a fake Messages API on
loopback through the real SDK. The fake keeps its own cache and bill. Then `heartbeatd replay` is given the
same items and config. It exits 1 unless that bill, the ledger and the replay agree within 2%.
"""

import argparse
import json
import sys
from contextlib import aclosing
from datetime import UTC, datetime
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory
from typing import NamedTuple

import anyio
from structlog.testing import capture_logs

from benchmarks.cost import seats, traffic
from heartbeatd.base.units import DAY
from heartbeatd.replay.trace import Arrival
from tests.fakes.messages import Says
from tests.support.cli import heartbeatd
from tests.support.rig import HAIKU, PHONE, Rig

TOLERANCE = 0.02


class Bills(NamedTuple):
    fake: float
    ledger: float
    replay: float
    pings: int

    def spread(self) -> float:
        return max(self[:3]) / min(self[:3]) - 1


class SameSamples(Random):
    """Replay runs no empty polls. With their jitter drawn elsewhere, both audit the same items."""

    def __init__(self, seed: int) -> None:
        super().__init__(seed)
        self.uniform = Random(seed).uniform


def bills(folder: Path, arrivals: list[Arrival], *, shared: int = 0, **agent: object) -> Bills:
    """Each source in `arrivals` is a seat."""
    arrivals = sorted(arrivals, key=lambda one: one.at)
    names = sorted({one.source for one in arrivals})
    contexts = {name: seats.write_context(folder, name, seats.PREFIX - shared) for name in names}
    tables = {
        "audit": {"rate": 0.05},
        "budget": {"daily_usd": False},
        "agent": agent
        | {"shared_context": [seats.write_context(folder, "shared", shared)] if shared else []},
        "seats": {name: {"agent": {"context": contexts[name]}, "notify": {"urls": PHONE}} for name in names},
        "sources": {"mail": None}
        | {name: {"kind": "scripted", "feed": name, "seat": name} for name in names},
    }
    fake, ledger, pings = anyio.run(_run_daemon, folder, arrivals, tables)
    trace = folder / "trace.jsonl"
    trace.write_text("".join(json.dumps(_row(one)) + "\n" for one in arrivals))
    replayed = json.loads(heartbeatd("replay", trace, "-c", folder / "config.toml", "--json").out)
    return Bills(fake, ledger, replayed["cost_usd"], pings)


async def _run_daemon(folder: Path, arrivals: list[Arrival], tables: dict) -> tuple[float, float, int]:
    with capture_logs() as logs:
        async with aclosing(Rig(folder, logs)) as rig:
            rig.clock.time, rig.random = arrivals[0].at - 60, SameSamples(0)
            api = rig.models(_answer)
            await rig.start(**tables)
            for one in arrivals:
                await rig.pipeline.scheduler.skip_to(one.at)
                rig.publish(one.item.text, feed=one.source, subject=_subject(one))
            await rig.run("2m")
            ledger = rig.db.execute("SELECT total(cost_usd) FROM calls").fetchone()[0]
            return api.bill, ledger, len(rig.logged("cache_ping"))


def _subject(arrival: Arrival) -> str:
    return "noise" if not arrival.wake else "hard" if arrival.hard else "easy"


def _row(arrival: Arrival) -> dict[str, object]:
    at = datetime.fromtimestamp(arrival.at, UTC).isoformat()
    item = {"from": arrival.item.sender, "subject": _subject(arrival), "text": arrival.item.text}
    return item | {"at": at, "source": arrival.source, "wake": arrival.wake, "hard": arrival.hard}


def _answer(request: dict, body: dict) -> Says:
    subjects = {item["id"]: item["subject"] for item in request["items"]}
    if "format" in body["output_config"]:
        verdicts = [
            {"id": id, "wake": subject != "noise", "confidence": 1.0, "hard": subject == "hard", "why": ""}
            for id, subject in subjects.items()
        ]
        return Says({"verdicts": verdicts}, output_tokens=50 * len(verdicts))
    verdicts = [{"id": id, "needed": subject != "noise", "message": ""} for id, subject in subjects.items()]
    audited = sum(not verdict["needed"] for verdict in verdicts)
    return Says({"verdicts": verdicts}, output_tokens=40 * audited + 800 * (audited < len(verdicts)))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--days", type=int, default=14, choices=range(1, traffic.DAYS + 1), metavar="N")
    days, random = parser.parse_args().days, Random(0)
    sys.path.append(str(Path(__file__).parents[2] / "tests" / "plugins"))  # registers the scripted source

    def seat(name: str = "one") -> list[Arrival]:
        return traffic.reference_seat(random, name, days)

    end = traffic.START + days * DAY
    bursts = [traffic.arrival(one.at, one.wake, "one") for one in traffic.bursts(random, 10) if one.at < end]
    cases = {
        "default": (seat(), {}),
        "keep_warm": (seat(), {"keep_warm": True}),
        "half_simple": (traffic.half_simple(random, seat()), {"simple_model": HAIKU}),
        "shared by 4": (
            [one for name in "abcd" for one in seat(name)],
            {"shared": 27_000, "keep_warm": True},
        ),
        "bursts, 10 events a day": (bursts, {}),
    }
    print("| configuration | the fake's bill | ledger | replay | apart | pings |")
    print("| --- | --- | --- | --- | --- | --- |")
    failed = False
    for name, (arrivals, keys) in cases.items():
        with TemporaryDirectory() as folder:
            found = bills(Path(folder), arrivals, **keys)
        failed |= found.spread() > TOLERANCE
        amounts = " | ".join(f"{amount:.4f}" for amount in found[:3])
        print(f"| {name} | {amounts} | {found.spread():.2%} | {found.pings} |", flush=True)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
