"""Seeded months of items. Each has 500 tokens, as the reference seat's do."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from datetime import UTC, datetime
from itertools import accumulate, takewhile
from random import Random
from typing import NamedTuple

from heartbeatd.base.units import DAY, HOUR
from heartbeatd.domain import Item
from heartbeatd.replay.trace import Arrival

DAYS = 30
START = datetime(2027, 3, 1, tzinfo=UTC).timestamp()  # a Monday
END = START + DAYS * DAY
SWEEP_NOISE = 12
"""Items a day that need nothing. Little noise favours the other policies, which pay more for each."""
ITEMS = {
    wake: Item(id="", sender="colleague@acme.example", subject=subject, text=("word " * 400)[:1994] + ".")
    for wake, subject in ((True, "event"), (False, "noise"))
}
WAKES, UNSURE, SLEEPS = (True, 0.95), (False, 0.55), (False, 0.95)


class Triage(NamedTuple):
    """How often, in percent, a triage wakes, is unsure and sleeps."""

    needed: tuple[int, int, int]
    noise: tuple[int, int, int]


PERFECT = Triage((100, 0, 0), (0, 0, 100))
ERRS = Triage((85, 5, 10), (5, 8, 87))
EAGER = Triage((100, 0, 0), (28, 0, 72))
TRIAGE = {"perfect": PERFECT, "errs": ERRS, "eager": EAGER}


def arrival(at: float, wake: bool, source: str = "") -> Arrival:
    return Arrival(item=ITEMS[wake], at=at, wake=wake, source=source)


def reference_seat(random: Random, source: str = "", days: int = DAYS) -> list[Arrival]:
    """48 items a day at random times in 12 hours, 2 of them actionable."""
    return [
        arrival(_in_active_hours(day + random.random()), number < 2, source)
        for day in range(days)
        for number in range(48)
    ]


def bulk_mail(random: Random, a_day: int, days: int = DAYS) -> list[Arrival]:
    """Noise from lists, in the same 12 hours."""
    item = replace(ITEMS[False], sender="news@list.example", bulk=True)
    times = (_in_active_hours(day + random.random()) for day in range(days) for _ in range(a_day))
    return [Arrival(item=item, at=at, wake=False) for at in times]


def triaged(random: Random, arrivals: list[Arrival], triage: Triage) -> list[Arrival]:
    def verdict(one: Arrival) -> tuple[bool, float]:
        return random.choices((WAKES, UNSURE, SLEEPS), triage.needed if one.wake else triage.noise)[0]

    return [replace(one, triage_said=verdict(one)) for one in arrivals]


def screened(random: Random, arrivals: list[Arrival]) -> list[Arrival]:
    """The reviewer is wrong on 1 needed item in 20, whether it woke or slept, and on 1 false wake in 10."""

    def is_wrong(one: Arrival) -> bool:
        return random.random() < (1 / 20 if one.wake else 0 if one.triage_said == SLEEPS else 1 / 10)

    return [replace(one, reviewer_said=one.wake != is_wrong(one)) for one in arrivals]


def half_simple(random: Random, arrivals: list[Arrival]) -> list[Arrival]:
    events = [number for number, one in enumerate(arrivals) if one.wake]
    simple = set(random.sample(events, len(events) // 2))
    return [replace(one, hard=number not in simple) for number, one in enumerate(arrivals)]


def daytime(random: Random, events: float) -> list[Arrival]:
    """Unlike the reference seat's, its days differ: events come at this mean rate, by chance."""
    return _month(random, map(_in_active_hours, _by_chance(random, events)))


def weekdays(random: Random, events: float) -> list[Arrival]:
    return [one for one in daytime(random, events) if (one.at - START) // DAY % 7 < 5]


def bursts(random: Random, events: float) -> list[Arrival]:
    """Of 1 to 9 events, each three minutes after the last on average."""
    times = []
    for start in map(_in_active_hours, _by_chance(random, events / 5)):
        times += accumulate((random.expovariate(1 / 180) for _ in range(random.randrange(9))), initial=start)
    return _month(random, times)


def all_hours(random: Random, events: float) -> list[Arrival]:
    return _month(random, (START + day * DAY for day in _by_chance(random, events)))


def fading(random: Random, events: float) -> list[Arrival]:
    """After ten days, nine events in ten stop coming, so what the planner has learnt turns false."""
    month = daytime(random, events)
    return [one for one in month if not one.wake or one.at < START + 10 * DAY or random.random() < 0.1]


SHAPES: dict[str, Callable[[Random, float], list[Arrival]]] = {
    shape.__name__: shape for shape in (daytime, weekdays, bursts, all_hours, fading)
}


def _month(random: Random, events: Iterable[float]) -> list[Arrival]:
    woken = [arrival(at, True) for at in events]
    return woken + [arrival(_in_active_hours(day), False) for day in _by_chance(random, SWEEP_NOISE)]


def _by_chance(random: Random, a_day: float) -> list[float]:
    """A Poisson process, in days."""
    return list(takewhile(lambda day: day < DAYS, accumulate(iter(lambda: random.expovariate(a_day), None))))


def _in_active_hours(day: float) -> float:
    whole, part = divmod(day, 1)
    return START + whole * DAY + (8 + 12 * part) * HOUR
