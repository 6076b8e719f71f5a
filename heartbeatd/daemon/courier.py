"""Carries the outbox to each destination, retrying until it is taken."""

import math
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from sqlite3 import Connection

from heartbeatd.config.model import Seat
from heartbeatd.config.secrets import Secret, scrub
from heartbeatd.daemon.agenda import AT_ONCE
from heartbeatd.daemon.health import Health
from heartbeatd.daemon.runtime import Runtime
from heartbeatd.errors import Failure
from heartbeatd.gates.echo import fingerprint
from heartbeatd.logs import log
from heartbeatd.notify import pacing
from heartbeatd.notify.render import render
from heartbeatd.notify.send import Rejected, Unconfirmed
from heartbeatd.store import outbox
from heartbeatd.store.outbox import Note
from heartbeatd.store.troubles import Subject
from heartbeatd.units import HOUR, MINUTE

Send = Callable[[Secret, str, str], Awaitable[None]]
_MOST_MERGED = 200
_GATHER = 3
_SLOWEST_RETRY = 5 * MINUTE


@dataclass
class _Setback:
    failures: int = 0
    retry_at: float = 0
    rejected: set[int] = field(default_factory=set)
    """Notes in a message that the service objected to. They go alone, and after the rest."""
    unconfirmed: set[int] = field(default_factory=set)
    """Notes that may have arrived. They too go after the rest, until a message is seen to arrive."""

    @property
    def set_aside(self) -> set[int]:
        return self.rejected | self.unconfirmed

    def failed(self, failure: Failure, ids: set[int]) -> None:
        self.failures += 1
        if isinstance(failure, Rejected):
            self.rejected |= ids
        elif isinstance(failure, Unconfirmed):
            self.unconfirmed |= ids
        elif not ids <= self.set_aside:  # the service is down, so all wait together
            self.rejected, self.unconfirmed = set(), set()


class Courier:
    def __init__(self, runtime: Runtime, health: Health, send: Send) -> None:
        self._runtime = runtime
        self._health = health
        self._send = send
        self._setbacks: dict[tuple[str, str, str], _Setback] = {}

    def forget_backoff(self) -> None:
        self._setbacks.clear()

    async def deliver(self, name: str, route: str, destination: str) -> float | None:
        runtime, now = self._runtime, self._runtime.clock.now()
        seat = runtime.seats[name]
        destinations = runtime.destinations(seat, route)
        if destination not in destinations:
            return None
        quiet_until = runtime.quiet_until(seat, route, now)
        since = now - max(HOUR, seat.agent.fallback_after)

        def look(db: Connection) -> tuple[list[Note], list[tuple[float, bool]]]:
            others = destinations.keys() - {destination}
            notes = outbox.unsent(db, name, route, others, _MOST_MERGED, urgent_only=bool(quiet_until))
            return notes, outbox.sent_since(db, name, destination, since) if notes else []

        notes, sent = await runtime.store.read(look)
        if not notes:
            await runtime.store.jot(outbox.close_delivered, name, route, destinations, now)
            return quiet_until
        setback = self._setbacks.get((name, route, destination), _Setback())
        set_aside = setback.set_aside
        clean = [note for note in notes if note.id not in set_aside]
        if now < setback.retry_at and not (clean and set_aside):
            return setback.retry_at
        batch = pacing.next_message(
            clean or [notes[setback.failures % len(notes)]],
            sent,
            now,
            max_per_hour=runtime.route(seat, route).max_per_hour,
            fallback_after=seat.agent.fallback_after,
            gather=0 if runtime.once else min(seat.agent.batch_wait, _GATHER),
        )
        if not isinstance(batch, list):
            return min(batch, quiet_until or math.inf)
        ids = {note.id for note in batch}
        subject = subject_for(route, list(destinations).index(destination))
        try:
            await self._carry(seat, batch, destination, destinations[destination])
        except Failure as failure:
            setback.failed(failure, ids)
            longest = HOUR if isinstance(failure, Unconfirmed) else _SLOWEST_RETRY  # each may be a repeat
            setback.retry_at = runtime.clock.now() + runtime.backoff(
                setback.failures, first=2, longest=longest
            )
            self._setbacks[name, route, destination] = setback
            # Only another destination could carry the news.
            await self._health.failing(name, subject, failure, tell=len(destinations) > 1)
            return setback.retry_at
        self._setbacks[name, route, destination] = _Setback(rejected=setback.rejected - ids)
        await self._health.recovered(name, subject)
        return AT_ONCE

    async def _carry(self, seat: Seat, notes: Sequence[Note], destination: str, url: Secret | None) -> None:
        runtime = self._runtime
        message = render(notes, excerpts=url is not None, public_url=runtime.config.daemon.public_url)
        title, body = map(scrub, message)
        await runtime.store.jot(
            outbox.draft, notes, destination, fingerprint(title, body), runtime.clock.now()
        )
        if url:
            await self._send(url, title, body)
        await runtime.store.write(outbox.sent, notes, destination, runtime.clock.now())
        log.info(
            "delivered",
            seat=seat.name,
            to=url.reveal().partition(":")[0] if url else "log",
            items=[line.item for note in notes for line in note.lines if line.item],
            title=title,
            **({} if url else {"text": body.removesuffix(notes[0].ref).strip()}),
        )


def subject_for(route: str, position: int) -> Subject:
    """How health names a destination, whose URL is a secret."""
    return Subject("notify", f"url {position + 1}" + (f" of {route}" if route else ""))
