"""Assigns each item to the poll that would have fetched it."""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from datetime import tzinfo
from typing import NamedTuple

from heartbeatd.adapter import Settings
from heartbeatd.config.model import DEFAULT_SEAT, Config, Source
from heartbeatd.config.tables import SourceKeys
from heartbeatd.config.times import next_cron
from heartbeatd.replay.trace import Arrival


class Poll(NamedTuple):
    at: float
    source: Source
    arrivals: list[Arrival]


def polls_for(
    config: Config, arrivals: Iterable[Arrival], *, source: str | None = None, every: float | None = None
) -> list[Poll]:
    """Return the non-empty polls in order. `source` and `every` override the items and the config."""
    usual = _usual_source(config)
    sources = {usual.name: usual, **config.sources}
    if every:
        changes = {"every": every, "cron": None}
        sources = {name: replace(s, keys=s.keys.model_copy(update=changes)) for name, s in sources.items()}
    found = defaultdict[tuple[float, str], list[Arrival]](list)
    for arrival in sorted(arrivals, key=lambda arrival: arrival.at):
        name = source or (arrival.source if arrival.source in sources else usual.name)
        found[_next_poll(sources[name].keys, arrival.at, config.zone), name].append(arrival)
    return [Poll(at, sources[name], found[at, name]) for at, name in sorted(found)]


def _usual_source(config: Config) -> Source:
    """Return the source for items that name none: the config's only source, or one with default keys."""
    if len(config.sources) == 1:
        return next(iter(config.sources.values()))
    rules = config.seats[DEFAULT_SEAT].rules
    keys = SourceKeys(kind="replay")
    return Source(name="(replay)", seat=DEFAULT_SEAT, keys=keys, settings=Settings(), rules=rules, route=None)


def _next_poll(keys: SourceKeys, at: float, zone: tzinfo) -> float:
    if keys.cron:
        return next_cron(keys.cron, math.ceil(at) - 1, zone)
    return math.ceil(at / keys.every) * keys.every
