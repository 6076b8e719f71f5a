"""Checks the simulation against the product.

    python -m benchmarks.cost.agreement [--days 14]

The daemon's pipeline polls a source every minute on a virtual clock, and calls a fake Messages API on
loopback through the real SDK. The fake keeps its own cache and bill. Then a replay is given the
same verdicts and config, and the items at the times when those polls found them. It exits 1 unless that bill,
the ledger and the replay agree within 2%.
"""

import argparse
import sys
from contextlib import aclosing
from dataclasses import replace
from functools import partial
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory
from typing import NamedTuple

import anyio
from structlog.testing import capture_logs

from benchmarks.cost import seats, traffic
from heartbeatd.base.units import DAY, HOUR
from heartbeatd.config.load import load_config
from heartbeatd.pipeline.review import HEADLINE_TEXT
from heartbeatd.replay.trace import Arrival
from tests.fakes.messages import Says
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
    """Replay runs no empty polls. With their jitter drawn elsewhere, both sample the same items."""

    def __init__(self, seed: int) -> None:
        super().__init__(seed)
        jitter = Random(seed)
        self.uniform, self.randrange = jitter.uniform, jitter.randrange


def bills(
    folder: Path, arrivals: list[Arrival], *, shared: int = 0, rate: float = 1, **agent: object
) -> Bills:
    """Each source in `arrivals` is a seat."""
    arrivals = sorted(arrivals, key=lambda one: one.at)
    # An item's subject is its position, by which the fake finds its verdicts.
    arrivals = [replace(one, item=replace(one.item, subject=str(n))) for n, one in enumerate(arrivals)]
    names = sorted({one.source for one in arrivals})
    contexts = {name: seats.write_context(folder, name, seats.PREFIX - shared) for name in names}
    tables = {
        "audit": {"rate": rate},
        "budget": {"daily_usd": False},
        "agent": agent
        | {"shared_context": [seats.write_context(folder, "shared", shared)] if shared else []},
        "seats": {name: {"agent": {"context": contexts[name]}, "notify": {"urls": PHONE}} for name in names},
        "sources": {"mail": None}
        | {name: {"kind": "scripted", "feed": name, "seat": name} for name in names},
    }
    until = arrivals[-1].at + 13 * HOUR  # past the last review
    fake, ledger, pings, seen_at = anyio.run(_run_daemon, folder, arrivals, tables, until)
    polled = [replace(one, at=seen_at[one.item.subject]) for one in arrivals]
    replayed = seats.run(load_config(folder / "config.toml", adapters=False), polled, 0, every=1, until=until)
    return Bills(fake, ledger, replayed.cost_usd, pings)


async def _run_daemon(
    folder: Path, arrivals: list[Arrival], tables: dict, until: float
) -> tuple[float, float, int, dict[str, float]]:
    with capture_logs() as logs:
        async with aclosing(Rig(folder, logs)) as rig:
            rig.clock.time, rig.random = arrivals[0].at - 60, SameSamples(0)
            api = rig.models(partial(_answer, arrivals))
            await rig.start(**tables)
            for one in arrivals:
                await rig.pipeline.scheduler.skip_to(one.at)
                item = one.item
                rig.publish(
                    item.text, feed=one.source, subject=item.subject, sender=item.sender, bulk=item.bulk
                )
            await rig.pipeline.scheduler.skip_to(until)
            ledger = rig.db.execute("SELECT total(cost_usd) FROM calls").fetchone()[0]
            seen_at = dict(rig.db.execute("SELECT subject, seen_at FROM items"))
            return api.bill, ledger, len(rig.logged("cache_ping")), seen_at


def _answer(arrivals: list[Arrival], request: dict, body: dict) -> Says:
    verdicts, dismissals = [], 0
    for item in request["items"]:
        one = arrivals[int(item["subject"])]
        wake, confidence = one.triage_said or (one.wake, 1.0)
        triaged = {"wake": wake, "confidence": confidence, "hard": one.hard, "why": ""}
        verdicts.append({"id": item["id"], "needed": one.wake, **triaged})
        dismissals += 0 if one.wake else 10 if len(item["text"]) <= HEADLINE_TEXT else 40
    if "format" in body["output_config"]:
        return Says({"verdicts": verdicts}, output_tokens=50 * len(verdicts))
    return Says({"verdicts": verdicts}, output_tokens=dismissals + 800 * any(v["needed"] for v in verdicts))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--days", type=int, default=14, choices=range(1, traffic.DAYS + 1), metavar="N")
    days, random = parser.parse_args().days, Random(0)
    sys.path.append(str(Path(__file__).parents[2] / "tests" / "plugins"))  # registers the scripted source

    def seat(name: str = "one", triage: traffic.Triage = traffic.ERRS) -> list[Arrival]:
        return traffic.triaged(random, traffic.reference_seat(random, name, days), triage)

    end = traffic.START + days * DAY
    bursts = [replace(one, source="one") for one in traffic.bursts(random, 10) if one.at < end]
    bulk = [replace(one, source="one") for one in traffic.bulk_mail(random, 50, days)]
    cases = {
        "perfect": (seat(triage=traffic.PERFECT), {}),
        "errs": (seat(), {}),
        "errs, 50 bulk mails a day": (seat() + bulk, {}),
        "errs, `audit.rate = 0.05`": (seat(), {"rate": 0.05}),
        "errs, half of the needed items are easy": (
            traffic.half_simple(random, seat()),
            {"simple_model": HAIKU},
        ),
        "errs, 4 seats share 27,000 tokens": (
            [one for name in "abcd" for one in seat(name)],
            {"shared": 27_000},
        ),
        "errs, bursts of 10 events a day": (traffic.triaged(random, bursts, traffic.ERRS), {}),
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
