"""Buffers what quiet polls leave behind, so that many polls share one write with no fsync."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from sqlite3 import Connection

from heartbeatd.base.secrets import scrub
from heartbeatd.base.text import cut, printable
from heartbeatd.config.model import Source
from heartbeatd.pipeline.runtime import Runtime
from heartbeatd.pipeline.scheduler import AT_ONCE, Stage
from heartbeatd.store import counters, journal, sources
from heartbeatd.store.journal import Entry
from heartbeatd.store.sources import Progress

_FLUSH_AFTER = 2


class PollBuffer:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._progress: dict[int, Progress] = {}
        self._polls = defaultdict[str, Counter[tuple[str, str, str]]](Counter)
        self._journal: list[Entry] = []

    def plan(self, progress: Progress, next_poll: float, *, urgent: bool = False) -> float:
        """Record when a source is polled next, and return that time."""
        progress.next_poll, progress.deadline = next_poll, None
        self.save(progress, urgent=urgent)
        return next_poll

    def save(self, progress: Progress, *, urgent: bool = False) -> None:
        self._progress[progress.id] = progress
        self._flush_soon(urgent=urgent)

    def count_poll(self, source: Source, now: float, *, empty: bool) -> None:
        counts = self._polls[self._runtime.config.day(now)]
        counts[source.seat, source.name, "polls"] += 1
        counts[source.seat, source.name, "empty"] += empty

    def add_to_journal(
        self,
        source: Source,
        decision: str,
        numbers: Mapping[str, float],
        *texts: str,
        item: int | None = None,
    ) -> None:
        """Buffer a journal entry. `texts` are its detail and, from a gate, its condition and reason."""
        now, shown = (
            self._runtime.clock.now(),
            [printable(cut(scrub(t, source.secrets), 2000)) for t in texts],
        )
        detail, condition, reason = (*shown, "", "")[:3]
        self._journal.append(
            Entry(
                source.seat,
                source.name,
                now,
                now,
                1,
                decision,
                dict(numbers),
                detail,
                condition,
                reason,
                item,
            )
        )
        self._flush_soon()

    def _flush_soon(self, *, urgent: bool = False) -> None:
        soon = self._runtime.clock.now() + _FLUSH_AFTER
        self._runtime.scheduler.schedule(Stage.FLUSH_POLLS, at=AT_ONCE if urgent else soon)

    async def flush(self) -> None:
        progress, self._progress = list(self._progress.values()), {}
        days, self._polls = self._polls, defaultdict(Counter)
        entries, self._journal = self._journal, []

        def save(db: Connection) -> None:
            sources.save_progress(db, progress)
            for day, counts in days.items():
                counters.add(db, day, counts)
            for entry in entries:
                journal.append(db, entry)

        if progress or days or entries:
            await self._runtime.store.write_unsynced(save)
