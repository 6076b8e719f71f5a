"""Seats unlike the reference seat, with the budget off.

    python -m benchmarks.cost.sweep [--seeds 10] [--triage errs] [--contexts TOKENS...] [--real FILE...]

A cell is the total of its seeds. It exits 1 if one costs more than the ungated agent, or over 5% more than a
run with no cache, or misses an item. `--real` takes arrival times from what `replay` reads; JSON Lines are
split by their `owner`. Each inbox runs with its own labels, if any, and with 1 item in 24 and 1 in 3 needed.
"""

import argparse
import gzip
import json
import math
import sys
from collections import defaultdict
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from random import Random
from typing import NamedTuple

from benchmarks.cost import seats, traffic
from benchmarks.cost.reference import reference_gate, ungated_agent
from heartbeatd.replay.files import read_trace
from heartbeatd.replay.trace import Arrival

EVENTS = (0.2, 1, 1.5, 2, 5, 50)
PREFIXES = (2_000, 13_000, 30_000, 150_000)
MAX_OVER_NO_CACHE = 1.05


class Cell(NamedTuple):
    """The bill as a ratio to each baseline's."""

    to_reference: float
    to_ungated: float
    to_terse_ungated: float
    to_no_cache: float
    worst_run: float
    """The highest ratio to no cache of any one seed."""
    missed: int

    def holds(self) -> bool:
        return self.to_ungated <= 1 and self.to_no_cache <= MAX_OVER_NO_CACHE and not self.missed


def cell(traces: list[list[Arrival]], prefix: int, triage: traffic.Triage, *, until: float = 0) -> Cell:
    """Run each trace with the planner and with no cache, where reviews come only every `audit.wait`."""
    traces = [traffic.triaged(Random(f"errors {trace[0].at}"), trace, triage) for trace in traces]
    configs = (
        seats.one_seat(prefix, agent=keys, budget={"daily_usd": False}) for keys in ({}, seats.UNCACHED)
    )
    planned, uncached = (
        [seats.run(config, trace, seed, until=until) for seed, trace in enumerate(traces)]
        for config in configs
    )
    usd = sum(result.cost_usd for result in planned)
    return Cell(
        usd / sum(reference_gate(trace, prefix=prefix) for trace in traces),
        usd / sum(ungated_agent(trace, prefix=prefix) for trace in traces),
        usd / sum(ungated_agent(trace, prefix=prefix, terse=True) for trace in traces),
        usd / sum(result.cost_usd for result in uncached),
        max(one.cost_usd / other.cost_usd for one, other in zip(planned, uncached, strict=True)),
        sum(result.missed for result in planned),
    )


def real_traces(path: Path) -> Iterator[tuple[str, list[Arrival]]]:
    arrivals = read_trace(path).arrivals
    owners = [""] * len(arrivals)
    if ".jsonl" in path.suffixes:
        with (gzip.open if path.suffix == ".gz" else open)(path, "rb") as file:
            owners = [json.loads(line).get("owner") for line in file if line.strip()]
    inboxes = defaultdict(list)
    for owner, one in zip(owners, arrivals, strict=True):
        inboxes[owner].append(one)
    random = Random(0)
    for inbox in inboxes.values():
        if any(one.wake for one in inbox):
            yield "its labels", [traffic.arrival(one.at, bool(one.wake)) for one in inbox]
        for one_in in (24, 3):
            yield f"1 in {one_in}", [traffic.arrival(one.at, random.random() < 1 / one_in) for one in inbox]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seeds", type=int, default=10, help="0 leaves only the real traces")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--triage", choices=traffic.TRIAGE, default="errs")
    parser.add_argument("--contexts", nargs="+", type=int, default=PREFIXES, metavar="TOKENS")
    parser.add_argument("--real", nargs="+", type=Path, default=[], metavar="FILE")
    options = parser.parse_args()
    groups = defaultdict(list)

    def sweep(group: str, name: str, traces: list[list[Arrival]], until: float = 0) -> None:
        for prefix in options.contexts:
            found = cell(traces, prefix, traffic.TRIAGE[options.triage], until=until)
            groups[group].append(found)
            figures = " ".join(f"{key}={value:.4g}" for key, value in found._asdict().items())
            verdict = "" if found.holds() else " FAILS"
            print(f"{group} {name} {prefix=} {figures}{verdict}", file=sys.stderr, flush=True)

    for path in options.real:
        for number, (actionable, trace) in enumerate(real_traces(path), 1):
            sweep(f"{path.name}, {actionable}", f"trace={number}", [trace])
    for (name, shape), events in product(traffic.SHAPES.items(), EVENTS if options.seeds else ()):
        seeds = min(options.seeds, math.ceil(options.seeds * 5 / events))  # a busy month varies little
        months = [shape(Random(f"{name} {events} {options.first_seed + n}"), events) for n in range(seeds)]
        sweep(name, f"{events=}", months, until=traffic.END)
    print("| traffic | cells | reference gate | ungated | ungated, terse | no cache | worst run | missed |")
    print("| --- " * 8 + "|")
    for group, cells in groups.items():
        *ratios, worst, missed = zip(*cells, strict=True)
        ranges = " | ".join(f"{min(ratio):.2f} to {max(ratio):.3f}" for ratio in ratios)
        print(f"| {group} | {len(cells)} | {ranges} | {max(worst):.3f} | {sum(missed)} |")
    return int(not all(found.holds() for cells in groups.values() for found in cells))


if __name__ == "__main__":
    sys.exit(main())
