"""Polls a source twice, as the daemon would, and keeps the results in memory."""

import asyncio
import signal
from collections.abc import Awaitable, Callable, Sequence
from contextlib import aclosing
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import TypeVar, cast

import anyio

from heartbeatd.adapter import Reading
from heartbeatd.base.clock import Clock
from heartbeatd.base.errors import Failure, unexpected
from heartbeatd.base.secrets import scrub
from heartbeatd.base.text import cut, one_line, printable
from heartbeatd.base.units import DAY
from heartbeatd.config.kinds import adapter_type
from heartbeatd.config.model import Config, Source
from heartbeatd.domain import Item
from heartbeatd.gates import triage
from heartbeatd.gates.rules import apply_rules
from heartbeatd.pipeline.ingest import cleaned
from heartbeatd.pipeline.sources.source import OpenSource, trial_context
from heartbeatd.trial.unstable import Unstable, unstable_between

PAUSE = 1.1  # so that a clock that shows seconds has moved
RECENT = 7 * DAY
_MAX_SHOWN = 5
_LONGEST_TEXT = 2000
T = TypeVar("T")


@dataclass(frozen=True)
class Judged:
    subject: str
    sender: str
    at: datetime | None
    url: str
    text: str
    degraded: str
    verdict: str | None
    """None if the triage model would decide."""
    why: str


@dataclass(frozen=True)
class Decision:
    decision: str
    numbers: dict[str, float]
    detail: str
    nearest: str
    """The rows that came closest to tripping it."""


@dataclass
class Run:
    count: int = 0
    items: list[Judged] = field(default_factory=list)
    """The newest few."""
    more: bool = False
    """It was stopped with pages still to read."""
    reading: Decision | None = None
    notice: str = ""


@dataclass
class Trial:
    source: str
    kind: str
    paused: str
    ok: bool = True
    errors: list[str] = field(default_factory=list)
    runs: list[Run] = field(default_factory=list)
    content: str | None = None
    """The start of what is compared, if that is the whole content."""
    unstable: Unstable | None = None
    sample: Run | None = None

    def fail(self, why: object) -> None:
        self.ok = False
        self.errors = list(dict.fromkeys([*self.errors, one_line(scrub(str(why)), 1000)]))


async def try_source(source: Source, config: Config, pause: float = PAUSE, recent: float = RECENT) -> Trial:
    trial = Trial(source.name, source.keys.kind, source.keys.paused)
    try:
        await _Gatherer(source, config, trial).gather(pause, recent)
    except Failure as failure:
        trial.fail(failure)
    except Exception as error:  # an adapter can raise anything as it is built
        trial.fail(f"{unexpected(error)}; please report this bug")
    return trial


class _Gatherer:
    def __init__(self, source: Source, config: Config, trial: Trial) -> None:
        self._source, self._config, self._trial = source, config, trial
        self._seat = config.seats[source.seat]
        self._clock = Clock()
        self._seen: set[str] = set()

    async def gather(self, pause: float, recent: float) -> None:
        trial, compared_text = self._trial, adapter_type(self._source.keys.kind).compared_text
        async with self._watch(None) as watch:
            trial.runs.append(await self._run(watch))
            if first := compared_text(watch.cursor):
                text = first.without(first.volatile)
                trial.content = "(too large to show)" if text is None else _shown(text)
            await self._clock.sleep(pause)
            trial.runs.append(await self._run(watch))
            trial.unstable = unstable_between(first, compared_text(watch.cursor))
        all_shown = trial.content is not None or trial.runs[0].reading
        if recent and not all_shown:
            async with self._watch(datetime.fromtimestamp(max(0, self._clock.now() - recent), UTC)) as watch:
                trial.sample = await self._run(watch, to_the_end=False)

    def _watch(self, since: datetime | None) -> aclosing[OpenSource]:
        async def unseen(ids: Sequence[str]) -> list[str]:
            return [id for id in ids if id not in self._seen]

        context = trial_context(self._source, self._config, since, unseen)
        return aclosing(OpenSource(self._source, context))

    async def _run(self, watch: OpenSource, *, to_the_end: bool = True) -> Run:
        run, items = Run(), list[Item]()
        deadline = anyio.current_time() + self._source.keys.timeout
        while True:
            changes = await watch.changes()
            watch.cursor = changes.cursor
            watch.encoded(watch.cursor)  # a cursor that cannot be stored would fail in the daemon
            for item in changes.items:
                if str(item.id) not in self._seen:
                    self._seen.add(str(item.id))
                    items.append(item)
            if changes.problem:
                self._trial.fail(changes.problem)
            if changes.reading:
                run.reading = _decision(changes.reading)
            run.notice = _shown(changes.notice) or run.notice
            enough = len(items) >= _MAX_SHOWN and not to_the_end
            if not changes.more or changes.problem or enough or anyio.current_time() > deadline:
                break
        newest = sorted(map(cleaned, items), key=lambda item: -item.at.timestamp() if item.at else 0)
        run.items = list(map(self._judged, newest[:_MAX_SHOWN]))
        run.count, run.more = len(items), changes.more
        return run

    def _judged(self, item: Item) -> Judged:
        verdict = apply_rules(item, self._source)
        if not verdict and not self._seat.triage.traits.is_called:
            verdict = triage.builtin(item)
        return Judged(
            subject=_shown(item.subject),
            sender=_shown(item.sender),
            at=item.at,
            url=_shown(item.url),
            text=_shown(item.text),
            degraded=_shown(item.degraded),
            verdict=verdict.name if verdict else None,
            why=verdict.why if verdict else "no rule applies, so the triage model decides",
        )


def _decision(reading: Reading) -> Decision:
    nearest = reading.sample().text if reading.sample else ""
    return Decision(reading.decision, dict(reading.numbers), _shown(reading.detail), _shown(nearest))


def _shown(text: str) -> str:
    return printable(cut(scrub(text), _LONGEST_TEXT))


def run_until_signalled(work: Callable[[], Awaitable[T]]) -> T:
    """Run `work`. SIGTERM or SIGHUP, unless ignored, lets it clean up and exits with 128 plus the signal."""
    heeded = [each for each in (signal.SIGTERM, signal.SIGHUP) if signal.getsignal(each) != signal.SIG_IGN]
    received: list[int] = []

    async def race() -> T | None:
        with anyio.CancelScope() as scope:

            def cancel(number: int) -> None:
                received.append(number)
                scope.cancel()

            for number in heeded:  # closing the loop removes them
                asyncio.get_running_loop().add_signal_handler(number, cancel, number)
            return await work()
        return None

    result = anyio.run(race)
    if received:
        raise SystemExit(128 + received[0])
    return cast(T, result)
