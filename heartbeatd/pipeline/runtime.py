"""What every stage shares: the config in force, the store, the clock and the scheduler."""

import hashlib
from functools import lru_cache
from random import Random

from heartbeatd.base.clock import Clock, Timer
from heartbeatd.base.secrets import Secret
from heartbeatd.config.model import Config, Seat, Source
from heartbeatd.config.tables import Route
from heartbeatd.pipeline.scheduler import Scheduler, Stage
from heartbeatd.store.connection import Store

LOG_DESTINATION = "log"


class Runtime:
    def __init__(
        self, config: Config, store: Store, clock: Clock, random: Random, scheduler: Scheduler, *, once: bool
    ) -> None:
        self.store = store
        self.clock = clock
        self.random = random
        self.scheduler = scheduler
        self.once = once
        self.failed = False
        """Whether anything has failed, which decides the exit status of `run --once`."""
        self.reviewing: set[str] = set()
        """The seats that have a review in flight."""
        self.gathering: dict[str, Timer] = {}
        """The seats whose direct items and all-clears wait for the other uptime checks to answer."""
        self.next_looks: dict[str, float] = {}
        """When each source's next follow-up is due, so that a quiet poll need not ask the store."""
        self.seats: dict[str, Seat] = {}
        self.sources: dict[str, Source] = {}
        """Like `seats`, this keeps those that a reload removed, whose items must still be delivered."""
        self.configure(config)

    def configure(self, config: Config) -> None:
        self.config, self.configured_at = config, self.clock.now()
        self.next_looks.clear()
        self.seats |= config.seats
        self.sources |= config.sources
        self._index_sources()

    def recall(self, earlier: Config) -> None:
        """Add the seats and sources that only an earlier config had."""
        self.seats = {**earlier.seats, **self.seats}
        self.sources = {**earlier.sources, **self.sources}
        self._index_sources()

    def backoff(self, failures: int, *, first: float, longest: float) -> float:
        """Return the seconds to wait before a retry: exponential, with jitter."""
        return min(first * 2.0 ** min(failures - 1, 20), longest) * self.random.uniform(0.9, 1.1)

    def source_of(self, seat: Seat, name: str) -> Source | None:
        """Return the seat's source of this name, or None if it is gone or has moved to another seat."""
        source = self.sources.get(name)
        return source if source and source.seat == seat.name else None

    def kept_from_models(self, seat: Seat) -> list[str]:
        """Return the seat's sources that have `agent = false`."""
        return self._without_agent.get(seat.name, [])

    def checks(self, seat: str) -> set[str]:
        """Return the seat's uptime checks that are not paused."""
        sources = self.config.sources.values()
        return {s.name for s in sources if s.seat == seat and s.settings.is_check and not s.keys.paused}

    def gathering_until(self, seat: str) -> float:
        """Return when the seat stops waiting for its uptime checks, or 0 if it is not waiting."""
        return self.gathering[seat].ends_at if seat in self.gathering else 0

    def route(self, seat: Seat, name: str) -> Route:
        source = self.source_of(seat, name)
        return (source and source.route) or seat.notify

    def routes(self, seat: Seat) -> list[str]:
        """Return the seat's own route, which is "", and the names of its sources that have their own."""
        return ["", *self._own_routes.get(seat.name, ())]

    def quiet_until(self, seat: Seat, route: str, now: float) -> float | None:
        hours = self.route(seat, route).quiet_hours
        return hours.ends(now, self.config.zone) if hours else None

    def destinations(self, seat: Seat, route: str) -> dict[str, Secret | None]:
        """Return a route's URLs, keyed by a hash because they are secret. With no URL, it is the log."""
        return {_hash(url): url for url in self.route(seat, route).urls} or {LOG_DESTINATION: None}

    def schedule_delivery(self, seat: str, route: str) -> None:
        if seat in self.seats:
            for destination in self.destinations(self.seats[seat], route):
                self.scheduler.schedule(Stage.DELIVER, seat, route, destination)

    def _index_sources(self) -> None:
        self._own_routes: dict[str, list[str]] = {}
        self._without_agent: dict[str, list[str]] = {}
        for source in self.sources.values():
            if not source.keys.agent:
                self._without_agent.setdefault(source.seat, []).append(source.name)
            if source.route:
                self._own_routes.setdefault(source.seat, []).append(source.name)


@lru_cache(maxsize=8192)
def _hash(url: Secret) -> str:
    return hashlib.sha256(f"{url.origin} {url.name}".encode()).hexdigest()[:16]
