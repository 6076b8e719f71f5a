"""Finds the `expect_by` deadlines that a source has missed. A period runs from one deadline to the next."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, tzinfo
from sqlite3 import Connection

from heartbeatd.base.text import counted
from heartbeatd.base.units import MINUTE
from heartbeatd.config.model import Config, Source
from heartbeatd.config.times import next_cron
from heartbeatd.domain import Item
from heartbeatd.store import expectations, problems, pushes
from heartbeatd.store.expectations import Expectation
from heartbeatd.store.sources import Progress

_PROBLEM = "expect_by"
_LISTED = 7
_ON_TIME = 5 * MINUTE
_MOMENT = 1e-3
"""Added to the start of a period, it gives a time within that period."""


def register(db: Connection, config: Config, stored: Mapping[str, Progress], now: float) -> None:
    """Start a period for each source whose `expect_by` is new or changed. A paused source misses nothing."""
    lines = {
        s.name: s.keys.expect_by for s in config.sources.values() if s.keys.expect_by and not s.keys.paused
    }
    expectations.keep_only(db, (stored[name].id for name in lines))
    for name, line in lines.items():
        schedule, before = f"{line} {config.zone}", expectations.get(db, stored[name].id)
        if not before or before.schedule != schedule:
            push = pushes.last(db, name)
            last = before.last_arrival if before else push.at if push else stored[name].last_item
            is_met = last is not None and next_cron(line, last, config.zone) > now
            arrivals = [now + _MOMENT] if is_met else []
            expectations.save(db, stored[name].id, Expectation(schedule, now, arrivals, last))


@dataclass(frozen=True)
class Deadlines:
    """One source's deadlines. `row` is the source's row in the store."""

    source: Source
    row: int
    zone: tzinfo

    def after(self, moment: float) -> float:
        return next_cron(self.source.keys.expect_by or "", moment, self.zone)

    def record(self, db: Connection, times: Sequence[float | None], now: float) -> bool:
        """Record that something came at each of these times. Return whether that ended a reported miss.

        None stands for an item with no date. If it is the first poll past a deadline, it counts as in time.
        """
        if not times or not (state := expectations.get(db, self.row)):
            return False
        undated = max(self._passed(state, now), default=now)
        dated = {undated if at is None else min(at, now) for at in times}
        # What bears an earlier date was not there when that period was checked.
        came = {max(at, state.checked_until + _MOMENT) for at in dated}
        by_period = {self._met_by(at): at for at in sorted({*state.arrivals, *came})}
        last = max(*dated, state.last_arrival or 0)
        expectations.save(db, self.row, state._replace(arrivals=list(by_period.values()), last_arrival=last))
        subject = f"{self.source.name} has been heard from again"
        return bool(problems.resolve(db, self.row, Item(id="", subject=subject, resolves=_PROBLEM), now))

    def missed(self, db: Connection, polled_at: float) -> list[Item]:
        """Return one item for the unchecked deadlines up to `polled_at` by which nothing came, if any."""
        if not (state := expectations.get(db, self.row)):
            return []
        met = set(map(self._met_by, state.arrivals))
        if not (missed := [deadline for deadline in self._passed(state, polled_at) if deadline not in met]):
            return []
        name, last = self.source.name, state.last_arrival
        subject = f"{name}: nothing came by {self._written(missed[0])}"
        lines = [f"The last came {self._written(last)}." if last else "Nothing has come since it was set up."]
        if missed[1:]:
            subject = f"{name}: nothing came by {counted(len(missed), 'deadline')}"
            latest = ", ".join(map(self._written, missed[-_LISTED:]))
            lines.insert(0, f"Missed{', most recently' * (len(missed) > _LISTED)}: {latest}.")
        if polled_at - missed[0] > _ON_TIME:
            lines.append(
                "heartbeatd was stopped or could not read the source then, so it may have missed something."
            )
        item = Item(
            id=f"expect_by {missed[-1]}",
            subject=subject,
            text="\n".join(lines),
            thread=name,
            requested=True,
            direct=True,
            problem="" if last and last > missed[-1] else _PROBLEM,
        )
        return [item]

    def mark_checked(self, db: Connection, polled_at: float) -> None:
        """Close the periods that ended by `polled_at`, so that no miss is told twice."""
        if (state := expectations.get(db, self.row)) and (passed := list(self._passed(state, polled_at))):
            later = [at for at in state.arrivals if at > passed[-1]]
            expectations.save(db, self.row, state._replace(checked_until=passed[-1], arrivals=later))

    def _met_by(self, arrival: float) -> float:
        """Return the deadline that an arrival meets. One that comes exactly at a deadline is in time."""
        return self.after(arrival - _MOMENT / 10)

    def _passed(self, state: Expectation, now: float) -> Iterator[float]:
        deadline = state.checked_until
        while (deadline := self.after(deadline)) <= now:
            yield deadline

    def _written(self, moment: float) -> str:
        return f"{datetime.fromtimestamp(moment, self.zone):%a %-d %b %H:%M}"
