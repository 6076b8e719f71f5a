"""The reference seat's monthly bill in four configurations, beside the reference gate's.

    python -m benchmarks.cost.targets [--seeds 20] [--first-seed 0] [NAME...]

It exits 1 if a target or an item is missed.
"""

import argparse
import sys
from random import Random
from statistics import mean
from typing import NamedTuple

from benchmarks.cost import seats, traffic
from benchmarks.cost.reference import reference_gate

TARGETS = {"default": 8.89, "keep_warm": 7.25, "half_simple": 5.10, "shared": 3.00}


class Month(NamedTuple):
    """For one seat."""

    usd: float
    reference_usd: float
    missed: int
    audited: float
    """The share of sleeps that the agent judged."""


def month(name: str, seed: int, sharing: int = 100) -> Month:
    random = Random(f"traffic {seed}")
    names = [f"seat-{number}" for number in range(sharing)] if name == "shared" else [""]
    arrivals = [one for source in names for one in traffic.reference_seat(random, source)]
    if name == "shared":
        config = seats.many_seats(names, shared=27_000, keep_warm=True)
    elif name == "half_simple":
        config = seats.one_seat(simple_model="claude-haiku-5-5")
        arrivals = traffic.half_simple(random, arrivals)
    else:
        config = seats.one_seat(keep_warm=name == "keep_warm")
    result = seats.run(config, arrivals, seed, until=traffic.END)
    assert not result.bypassed, "the budget would flatter the bill"
    return Month(
        result.cost_usd / len(names),
        reference_gate(arrivals, prefix=seats.PREFIX) / len(names),
        result.missed,
        result.audited / (result.items - result.needed),
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(TARGETS))
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--first-seed", type=int, default=0)
    options = parser.parse_args()
    if not set(options.names) <= TARGETS.keys():
        parser.error(f"choose from {', '.join(TARGETS)}")
    print("| configuration | target | mean | range | reference gate | missed | sleeps audited |")
    print("| --- | --- | --- | --- | --- | --- | --- |")
    failed = False
    for name in options.names or TARGETS:
        seeds = range(options.first_seed, options.first_seed + options.seeds)
        usd, reference, missed, audited = zip(*(month(name, seed) for seed in seeds), strict=True)
        failed |= mean(usd) > TARGETS[name] or any(missed)
        print(
            f"| {name} | {TARGETS[name]:.2f} | {mean(usd):.3f} | {min(usd):.2f} to {max(usd):.2f} "
            f"| {mean(reference):.2f} | {sum(missed)} | {mean(audited):.1%} |",
            flush=True,
        )
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
