"""The reference seat's monthly bill with each kind of triage, beside two baselines with the same verdicts.

    python -m benchmarks.cost.targets [--seeds 20] [--first-seed 0] [--days 30] [NAME...]

It exits 1 if a target is missed, or an item that the row may not miss.
"""

import argparse
import sys
from collections.abc import Callable
from functools import partial
from random import Random
from statistics import mean, median
from typing import NamedTuple

from benchmarks.cost import seats, traffic
from benchmarks.cost.reference import reference_gate, ungated_agent
from heartbeatd.base.units import DAY, MINUTE
from heartbeatd.config.model import DEFAULT_SEAT, Config
from heartbeatd.replay.scores import Result
from heartbeatd.replay.trace import Arrival

BULK = 250
SHARING = [f"seat-{number}" for number in range(100)]


class Row(NamedTuple):
    target: float | None = None
    """Dollars a seat-month, or turns a day for an agent that can act."""
    triage: traffic.Triage = traffic.ERRS
    config: Callable[[], Config] = seats.one_seat
    bulk: traffic.Triage | None = None
    """How triage judges the bulk mail, if there is any."""


ROWS = {
    "perfect": Row(11.00, traffic.PERFECT),
    "errs": Row(11.50),
    "eager": Row(12.50, traffic.EAGER),
    "bulk": Row(20.00, bulk=traffic.PERFECT),
    "sampled": Row(8.50, config=partial(seats.one_seat, audit={"rate": 0.05})),
    "screened": Row(4, config=partial(seats.acting_seat, screen=True)),
    "unscreened": Row(config=partial(seats.acting_seat, screen=False)),
    "bulk_errs": Row(bulk=traffic.ERRS),
    "half_simple": Row(config=partial(seats.one_seat, agent={"simple_model": "claude-haiku-5-5"})),
    "shared": Row(config=partial(seats.many_seats, SHARING, shared=27_000)),
}


class Month(NamedTuple):
    figure: float
    """For one seat, in the target's unit."""
    baselines: tuple[float, ...]
    """The reference gate and the ungated agent, and then, in dollars, each with terse answers."""
    may_miss: int
    result: Result


def arrivals_for(row: Row, config: Config, seed: int, days: int = traffic.DAYS) -> list[Arrival]:
    """Return a month of items. For one seed, all rows have the same 48 a day at the same times."""
    random, errors, seat = Random(f"traffic {seed}"), Random(f"errors {seed}"), config.seats[DEFAULT_SEAT]
    arrivals = [
        one for source in config.sources or [""] for one in traffic.reference_seat(random, source, days)
    ]
    arrivals = traffic.triaged(errors, arrivals, row.triage)
    if row.bulk:
        arrivals += traffic.triaged(errors, traffic.bulk_mail(random, BULK, days), row.bulk)
    if seat.agent.simple_model:
        return traffic.half_simple(random, arrivals)
    return traffic.screened(errors, arrivals) if seat.agent.traits.can_act else arrivals


def month(row: Row, seed: int, days: int = traffic.DAYS) -> Month:
    """Run a month. Fewer days are scaled up, and so is the cost of starting with a cold cache."""
    config = row.config()
    seat, arrivals = config.seats[DEFAULT_SEAT], arrivals_for(row, config, seed, days)
    result = seats.run(config, arrivals, seed, until=traffic.START + days * DAY)
    assert not result.bypassed, "the budget would flatter the bill"
    if seat.agent.traits.can_act:
        own, *others = (one.wakes / days for one in (result, result.reference_gate, result.ungated))
        twice_wrong = sum(
            a.wake and a.triage_said == traffic.SLEEPS and not a.reviewer_said for a in arrivals
        )
        return Month(own, tuple(others), twice_wrong, result)
    seat_months = (len(config.sources) or 1) * days / traffic.DAYS
    baselines = tuple(
        baseline(arrivals, prefix=seats.PREFIX, terse=terse) / seat_months
        for terse in (False, True)
        for baseline in (reference_gate, ungated_agent)
    )
    may_miss = result.reference_gate.missed if seat.review_rate < 1 else 0
    return Month(result.cost_usd / seat_months, baselines, may_miss, result)


def cells(row: Row, months: list[Month]) -> dict[str, object]:
    figures, results = [one.figure for one in months], [one.result for one in months]
    reference, ungated, *terse = (f"{mean(x):.2f}" for x in zip(*(m.baselines for m in months), strict=True))
    late = [result.late_delay_s for result in results if result.late_delay_s]
    waits = late and (median(one.median for one in late), max(one.longest for one in late))
    return {
        "target": "" if row.target is None else f"{row.target:.2f}",
        "mean": f"{mean(figures):.2f}",
        "range": f"{min(figures):.2f} to {max(figures):.2f}",
        "reference gate": reference,
        "ungated": ungated,
        "both, terse": ", ".join(terse),
        "dollars a run": f"{mean(result.cost_usd for result in results):.2f}",
        "needed": sum(result.needed for result in results),
        "missed": sum(result.missed for result in results),
        "may miss": sum(one.may_miss for one in months),
        "the gate missed": sum(result.reference_gate.missed for result in results),
        "late": sum(result.late for result in results),
        "minutes late: median, longest": ", ".join(f"{seconds / MINUTE:.0f}" for seconds in waits),
        "sleeps reviewed": f"{sum(r.audited for r in results) / sum(map(_sleeps, results)):.1%}",
    }


def _sleeps(result: Result) -> int:
    return result.verdicts.get("audit", 0) + result.verdicts.get("sleep", 0)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"{', '.join(ROWS)}; default: the targets")
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--days", type=int, default=traffic.DAYS)
    options = parser.parse_args()
    if not set(options.names) <= ROWS.keys():
        parser.error(f"choose from {', '.join(ROWS)}")
    failed = False
    for number, name in enumerate(options.names or [name for name, row in ROWS.items() if row.target]):
        row = ROWS[name]
        months = [month(row, options.first_seed + n, options.days) for n in range(options.seeds)]
        failed |= row.target is not None and mean(one.figure for one in months) > row.target
        failed |= any(one.result.missed > one.may_miss for one in months)
        line = {"row": name} | cells(row, months)
        if not number:
            print("|", " | ".join(line), "|\n" + "| --- " * len(line) + "|")
        print("|", " | ".join(map(str, line.values())), "|", flush=True)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
