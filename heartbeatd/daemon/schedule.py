"""When a source is next polled."""

from datetime import tzinfo
from random import Random

from heartbeatd.config.model import Source
from heartbeatd.config.times import next_cron
from heartbeatd.store.sources import Progress
from heartbeatd.units import DAY

LONGEST_LIMIT = DAY
"""A service that names a later time is asked again anyway, in case its header was wrong."""

_LONGEST_SLOT = 3
"""Polls start on shared ticks, since several in one turn of the loop cost far less than one at a time."""
_STAGGER = 0.015


def following(source: Source, progress: Progress, started: float, zone: tzinfo, random: Random) -> float:
    """Counted from the source's first time, so that neither jitter nor lateness adds up."""
    if source.keys.cron:
        return next_cron(source.keys.cron, started, zone)
    every = source.keys.every
    beats = round((started - progress.phase) / every) + 1
    slot = min(every / 10, _LONGEST_SLOT)
    tick_before = (progress.phase + beats * every) // slot
    return (tick_before + random.randrange(2)) * slot  # that one or the next, which is the jitter


def resume(source: Source, progress: Progress, now: float, zone: tzinfo) -> float:
    """After a start or an edit. A new source takes its baseline at once; a missed time is made up once."""
    last = progress.last_success
    if last is None or last > now or (progress.next_poll or 0) <= last:  # the last is a backlog half read
        return now
    return next_cron(source.keys.cron, last, zone) if source.keys.cron else last + source.keys.every


def stagger(source: Source, position: int) -> float:
    """Sources that fall due together start one after another."""
    return position * _STAGGER % source.keys.every
