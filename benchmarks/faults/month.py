"""Days pass in steps of half an hour, with items, a nightly outage of one source, and retention at work."""

from datetime import timedelta

from benchmarks.faults.life import wait_until
from benchmarks.faults.stage import KINDS, Stage
from heartbeatd.base.units import DAY, MINUTE

_MAX_GROWTH = {"tasks": 2, "files": 6, "threads": 8, "mb": 1, "blocks": 3000}
"""Bounded caches take about 1,700 of the blocks. A leak of one object an item would add 2,700."""

_LISTED_WHOLE = {"feed", "http", "command", "files", "sql", "ical"}
_LISTED = 25
"""The daemon must remember all that these sources list, and each coming meeting, so neither may pile up."""


def run(seed, size=30, kinds=KINDS, steps_a_day=48, **most_growth):
    """`size` is the number of days. Growth is counted from the end of the first third.

    In a short run caches are still filling by then, so `most_growth` can allow more.
    """
    with Stage(seed, kinds) as stage:
        stage.configure(
            daemon={"keep": "3d"},
            notify={"digest": "08:00"},
            sources={kind: {"every": "5m"} for kind in stage.worlds},
        )
        for kind in {"calendar", "ical"} & stage.worlds.keys():
            stage.worlds[kind].notice = timedelta(days=2)
        stage.begin()
        days, polled = [], list(stage.worlds)
        for day in range(size):
            broken = polled[day % len(polled)]
            for step in range(steps_a_day):
                if step == 0:
                    stage.worlds[broken].revoke()
                if step == 2:
                    stage.worlds[broken].restore()
                if step >= 2:
                    stage.publish(2)
                _step(stage, DAY / steps_a_day)
            stage.settle()
            for kind in _LISTED_WHOLE & stage.worlds.keys():
                stage.worlds[kind].keep_newest(_LISTED)
            days.append(stage.daemon.census(3))
        stage.configure(sources={kind: {"every": "1s"} for kind in stage.worlds})
        result, first, last = stage.reckon(), days[size // 3], days[-1]
        allowed = _MAX_GROWTH | most_growth
        if grown := [name for name, most in allowed.items() if last[name] > first[name] + most]:
            result["faults"]["grew"] = grown
        polls = len(stage.daemon.logged("tick"))
        shown = {day + 1: str(days[day]) for day in sorted({0, size // 3, 2 * size // 3, size - 1})}
        return result | {"polls": polls, "health_messages": len(stage.health_messages()), "days": shown}


def _step(stage, seconds):
    daemon, since = stage.daemon, len(stage.daemon.events())

    def all_polled():
        polls = daemon.logged("tick", since) + daemon.logged("source_failing", since)
        return stage.worlds.keys() <= {poll["source"] for poll in polls}

    for _ in range(100):
        stage.pass_time(seconds)
        stage.publish(1, ["webhook"])  # which also makes the daemon look at its clock
        if wait_until(all_polled, 1):
            return
        seconds = 2 * MINUTE  # a poll that was in flight has counted its backoff from the new time
    raise AssertionError(daemon.events()[-10:])
