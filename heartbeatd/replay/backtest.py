"""Runs the daemon's pipeline over past polls, cut off from every source, destination and file."""

import logging
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import aclosing, closing, contextmanager
from dataclasses import dataclass, replace
from datetime import datetime
from random import Random
from sqlite3 import Connection

import anyio
import structlog

from heartbeatd.base.clock import VirtualClock
from heartbeatd.base.secrets import scrub
from heartbeatd.base.units import DAY, MINUTE
from heartbeatd.config.backends import BackendConfig
from heartbeatd.config.model import Config, Seat, Source
from heartbeatd.llm.backend import Backend
from heartbeatd.llm.prices import Prices
from heartbeatd.pipeline.ingest import ingest
from heartbeatd.pipeline.wiring import Pipeline
from heartbeatd.replay.live import Bill, Live, Models
from heartbeatd.replay.oracle import Oracle, SimulatedCache
from heartbeatd.replay.polls import Poll
from heartbeatd.replay.trace import Arrival, ReplayError
from heartbeatd.store import failures, history, sources
from heartbeatd.store.connection import Store
from heartbeatd.store.database import open_in_memory

_MAX_DRAIN = 7 * DAY


@dataclass(frozen=True)
class Record:
    polls: Sequence[Poll]
    fates: list[history.Fate]
    """One for each arrival, in the order of the polls."""
    calls: list[history.Call]
    agent_wakes: int


def backtest(
    config: Config,
    polls: Sequence[Poll],
    *,
    seed: int = 0,
    until: float = 0,
    models: Models | None = None,
    advance: Callable[[int], object] = lambda _: None,
) -> Record:
    """Run until every item is settled and `until` has passed. Without `models`, the labels answer."""
    with closing(open_in_memory()) as db:
        return _Backtest(db, config, polls).run(seed, until, models, advance)


def likely_bill(config: Config, polls: Sequence[Poll], *, seed: int = 0) -> Bill:
    """Estimate the real cost of a backtest with real models, assuming that they answer like the oracle."""
    with closing(open_in_memory()) as db:
        rehearsal = _Backtest(db, config, polls)
        cache = SimulatedCache()
        models = Models(
            Prices.of(config),
            lambda backend, now: Oracle(backend, now, rehearsal.identify, cache),
            VirtualClock(0),
        )
        rehearsal.run(seed, 0, models, lambda _: None)
        return models.bill


class _Backtest:
    def __init__(self, db: Connection, config: Config, polls: Sequence[Poll]) -> None:
        self._db = db
        self._polls = polls
        self._config = _isolated(config, polls)
        self._arrivals = [arrival for poll in polls for arrival in poll.arrivals]

    def identify(self, id: int) -> tuple[Arrival, history.Asked]:
        asked = history.asked(self._db, id)
        return self._arrivals[int(asked.key)], asked

    def run(self, seed: int, until: float, models: Models | None, advance: Callable[[int], object]) -> Record:
        with _no_logs():
            anyio.run(self._play, seed, until, models, advance)
        db = self._db
        if models and models.failure:
            spent = "an unknown sum" if models.bill.usd is None else f"${models.bill.usd:.2f}"
            raise ReplayError(f"the replay stopped, having spent {spent}: {scrub(str(models.failure))}")
        if bugs := [state.message for state in failures.load(db) if state.subject == failures.DAEMON]:
            raise ReplayError(bugs[0])
        return Record(self._polls, history.fates(db), history.calls(db), history.agent_wakes(db))

    async def _play(
        self, seed: int, until: float, models: Models | None, advance: Callable[[int], object]
    ) -> None:
        config, cache, clock = self._config, SimulatedCache(), VirtualClock(self._polls[0].at)

        def open_backend(backend: BackendConfig, now: Callable[[], datetime]) -> Backend:
            if models and (backend.traits.tool_less or backend.command):
                return Live(backend, now, models, cache)
            return Oracle(backend, now, self.identify, cache)

        def stopped() -> bool:
            return bool(models and models.failure)

        pipeline = Pipeline(
            config, Store(self._db), clock=clock, random=Random(seed), open_backend=open_backend, send=_drop
        )
        try:
            async with aclosing(pipeline):
                await pipeline.start()
                await self._feed(pipeline, advance, stopped)
                gathering = max(seat.agent.batch_wait for seat in config.seats.values())
                await pipeline.scheduler.skip_to(max(until, clock.time + gathering))
                deadline = clock.time + max(seat.audit.wait for seat in config.seats.values()) + _MAX_DRAIN
                while history.has_pending_work(self._db) and clock.time < deadline and not stopped():
                    await pipeline.scheduler.skip_to(clock.time + MINUTE)
        finally:
            if models:
                await models.aclose()

    async def _feed(
        self, pipeline: Pipeline, advance: Callable[[int], object], stopped: Callable[[], bool]
    ) -> None:
        """Ingest the polls. An item's id is its position, so that none is dropped as a duplicate."""
        runtime = pipeline.runtime
        row = sources.register(self._db, [sources.Listing("", "", "", "", "")], runtime.clock.now())[""].id
        fed = 0
        for number, poll in enumerate(self._polls):
            if poll.at > runtime.clock.now():
                await pipeline.scheduler.skip_to(poll.at)
            if stopped():
                return
            items = [replace(arrival.item, id=str(n)) for n, arrival in enumerate(poll.arrivals, fed)]
            await ingest(runtime, runtime.sources[poll.source.name], row, items)
            fed += len(items)
            advance(len(items))
            if not number % 100:  # nothing else here need yield, and Ctrl-C must get through
                await anyio.lowlevel.checkpoint()


def _isolated(config: Config, polls: Sequence[Poll]) -> Config:
    """Return the config without anything that could poll, ping, notify or act."""

    def seat_of(seat: Seat) -> Seat:
        agent = seat.agent.model_copy(update={"command": None, "url": None})
        return replace(
            seat, agent=agent, notify=seat.notify.model_copy(update={"urls": (), "briefing": False})
        )

    def source_of(source: Source) -> Source:
        route = source.route and source.route.model_copy(update={"urls": ()})
        return replace(source, keys=source.keys.model_copy(update={"paused": "replay"}), route=route)

    polled = {poll.source.name: poll.source for poll in polls}
    return replace(
        config,
        daemon=config.daemon.model_copy(update={"ping_url": None, "keep": math.inf}),
        seats={name: seat_of(seat) for name, seat in config.seats.items()},
        sources={name: source_of(source) for name, source in polled.items()},
    )


async def _drop(*_post: object) -> None:
    pass


@contextmanager
def _no_logs() -> Iterator[None]:
    before = structlog.get_config()["wrapper_class"]
    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger(logging.CRITICAL))
    try:
        yield
    finally:
        structlog.configure(wrapper_class=before)
