"""The deliver stage: sends the outbox to each destination, and retries with backoff until it is accepted."""

import math
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from sqlite3 import Connection

from heartbeatd.base.clock import Timer
from heartbeatd.base.errors import Failure
from heartbeatd.base.logs import log
from heartbeatd.base.secrets import Secret, scrub
from heartbeatd.base.units import HOUR, MINUTE
from heartbeatd.config.model import Seat
from heartbeatd.domain import Notification
from heartbeatd.gates.echo import fingerprint
from heartbeatd.notify import pacing
from heartbeatd.notify.render import render
from heartbeatd.notify.send import Rejected, Unconfirmed
from heartbeatd.pipeline.health import Health
from heartbeatd.pipeline.runtime import Runtime
from heartbeatd.pipeline.scheduler import AT_ONCE
from heartbeatd.store import outbox
from heartbeatd.store.failures import Subject

Send = Callable[[Secret, str, str], Awaitable[None]]
_MAX_MERGED = 200
_GATHER = 3
_MAX_BACKOFF = 5 * MINUTE


@dataclass
class _Retries:
    failures: int = 0
    backoff: Timer | None = None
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


class DeliverStage:
    def __init__(self, runtime: Runtime, health: Health, send: Send) -> None:
        self._runtime = runtime
        self._health = health
        self._send = send
        self._retries: dict[tuple[str, str, str], _Retries] = {}

    def forget_backoff(self) -> None:
        self._retries.clear()

    async def run(self, name: str, route: str, destination: str) -> float | None:
        """Send the next message to one destination, and return when to send or retry again."""
        runtime, now = self._runtime, self._runtime.clock.now()
        seat = runtime.seats[name]
        destinations = runtime.destinations(seat, route)
        if destination not in destinations:
            return None
        quiet_until = runtime.quiet_until(seat, route, now)
        since = now - max(HOUR, seat.agent.fallback_after)

        def look(db: Connection) -> tuple[list[Notification], list[tuple[float, bool]]]:
            others = destinations.keys() - {destination}
            notes = outbox.unsent(db, name, route, others, _MAX_MERGED, urgent_only=bool(quiet_until))
            return notes, outbox.sent_since(db, name, destination, since) if notes else []

        notes, sent = await runtime.store.read(look)
        if not notes:
            await runtime.store.write_unsynced(outbox.close_delivered, name, route, destinations, now)
            return quiet_until
        retries = self._retries.get((name, route, destination), _Retries())
        set_aside = retries.set_aside
        clean = [note for note in notes if note.id not in set_aside]
        if retries.backoff and (retry_at := retries.backoff.ends_at) and not (clean and set_aside):
            return retry_at
        batch = pacing.next_message(
            clean or [notes[retries.failures % len(notes)]],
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
            await self._send_message(seat, batch, destination, destinations[destination])
        except Failure as failure:
            retries.failed(failure, ids)
            longest = HOUR if isinstance(failure, Unconfirmed) else _MAX_BACKOFF  # each may be a repeat
            retries.backoff = Timer(
                runtime.clock, runtime.backoff(retries.failures, first=2, longest=longest)
            )
            self._retries[name, route, destination] = retries
            # Only another destination could carry the news.
            await self._health.failing(name, subject, failure, tell=len(destinations) > 1)
            return retries.backoff.ends_at
        self._retries[name, route, destination] = _Retries(rejected=retries.rejected - ids)
        await self._health.recovered(name, subject)
        return AT_ONCE

    async def _send_message(
        self, seat: Seat, notes: Sequence[Notification], destination: str, url: Secret | None
    ) -> None:
        runtime = self._runtime
        message = render(notes, excerpts=url is not None, public_url=runtime.config.daemon.public_url)
        title, body = map(scrub, message)
        await runtime.store.write_unsynced(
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
    """Name a destination by its position, because its URL is a secret."""
    return Subject("notify", f"url {position + 1}" + (f" of {route}" if route else ""))
