"""The deliver stage: sends the outbox to each destination, and retries with backoff until it is accepted."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from sqlite3 import Connection

from heartbeatd.base.clock import Timer
from heartbeatd.base.errors import Failure, NeedsOperator
from heartbeatd.base.logs import log
from heartbeatd.base.secrets import Secret, scrub
from heartbeatd.base.units import HOUR, MINUTE
from heartbeatd.config.model import Seat
from heartbeatd.domain import Notification
from heartbeatd.gates.echo import fingerprint
from heartbeatd.notify.pacing import Hold, Message, Pacer
from heartbeatd.notify.render import Capacity, Post, render, shortest
from heartbeatd.notify.send import Rejected, Unconfirmed, capacity_of
from heartbeatd.pipeline.health import Health
from heartbeatd.pipeline.runtime import Runtime
from heartbeatd.pipeline.scheduler import AT_ONCE
from heartbeatd.store import outbox
from heartbeatd.store.failures import Subject

Send = Callable[[Secret, str, str], Awaitable[None]]
_MAX_MERGED = 1000
_GATHER = 3
_MAX_BACKOFF = 5 * MINUTE
_SHORTEN_AFTER_REFUSALS = 2
_SHORTEN_AFTER_FAILURES = 5
_SHORT_POST = 400


@dataclass
class _Failed:
    """A notification that a destination has not taken."""

    failures: int = 0
    refusals: int = 0
    """How often the service rejected it while it was alone in its message."""
    max_merged: int = _MAX_MERGED
    """Halved at each rejection, which isolates the notification that the service objects to."""


@dataclass
class _Destination:
    """What is known of one URL. Failed notifications wait for the backoff, and new ones may pass them."""

    capacity: Capacity
    failed: dict[int, _Failed] = field(default_factory=dict)
    failures: int = 0
    backoff: Timer | None = None
    is_down: bool = False
    """Whether a new notification has failed too during this backoff, so that all must wait."""
    unfinished: tuple[list[Notification], list[Post]] | None = None
    """A message of which some posts have gone, with those that have not."""

    def candidates(self, ready: list[Notification], backing_off: bool) -> list[Notification]:
        new = [note for note in ready if note.id not in self.failed]
        failed = sorted(
            (note for note in ready if note.id in self.failed),
            key=lambda note: (self.failed[note.id].refusals, -note.priority),
        )
        if backing_off:
            return [] if self.is_down else new
        if not failed or (new and new[0].priority > failed[0].priority):
            return new
        if self.unfinished and {note.id for note in self.unfinished[0]} <= {note.id for note in ready}:
            return self.unfinished[0]
        most = self.failed[failed[0].id].max_merged
        return [note for note in failed if self.failed[note.id].max_merged == most][:most]

    def should_shorten(self, notes: Sequence[Notification], failure: Failure) -> bool:
        if isinstance(failure, NeedsOperator | Unconfirmed) or not (first := self.failed.get(notes[0].id)):
            return False
        refused = isinstance(failure, Rejected) and first.refusals >= _SHORTEN_AFTER_REFUSALS
        return refused or (first.failures >= _SHORTEN_AFTER_FAILURES and not isinstance(failure, Rejected))

    def record(self, notes: Sequence[Notification], failure: Failure) -> None:
        for note in notes:
            failed = self.failed.setdefault(note.id, _Failed())
            failed.failures += 1
            if isinstance(failure, Rejected):
                failed.refusals += len(notes) == 1
                failed.max_merged = max(len(notes) // 2, 1)


class DeliverStage:
    def __init__(self, runtime: Runtime, health: Health, send: Send) -> None:
        self._runtime = runtime
        self._health = health
        self._send = send
        self._destinations: dict[tuple[str, str, str], _Destination] = {}

    def forget_backoff(self) -> None:
        self._destinations.clear()

    async def run(self, seat_name: str, route: str, destination: str) -> float | None:
        """Send the next message to one destination, and return when to send or retry again."""
        runtime, key = self._runtime, (seat_name, route, destination)
        seat = runtime.seats[seat_name]
        urls = runtime.destinations(seat, route)
        if destination not in urls:
            return None
        others, url = urls.keys() - {destination}, urls[destination]
        if not (notes := await runtime.store.read(outbox.unsent, seat_name, route, others, _MAX_MERGED)):
            await runtime.store.write_unsynced(
                outbox.close_delivered, seat_name, route, urls, runtime.clock.now()
            )
            self._destinations.pop(key, None)
            return None
        state = self._destinations.get(key) or _Destination(await capacity_of(url) if url else Capacity())
        self._destinations[key] = state
        pacer = await self._pacer(seat, route, destination)
        holds = {note.id: hold for note in notes if (hold := pacer.hold(note))}
        retry_at = state.backoff.ends_at if state.backoff else 0
        if not (ready := state.candidates([note for note in notes if note.id not in holds], bool(retry_at))):
            holds = {
                n.id: holds.get(n.id, Hold(retry_at, "a retry, since the URL is failing")) for n in notes
            }
            await runtime.store.write_unsynced(outbox.hold, holds)
            await runtime.store.write_unsynced(
                outbox.close_delivered, seat_name, route, urls, runtime.clock.now()
            )
            return min(holds.values()).until
        message = pacer.next_message(ready)
        if state.unfinished and ready is state.unfinished[0]:
            message = message._replace(notes=ready)
        subject = subject_for(route, list(urls).index(destination))
        if failure := await self._attempt(state, message, destination, url):
            state.record(message.notes, failure)
            state.is_down = bool(retry_at) and not isinstance(failure, Rejected)
            if not retry_at:
                state.failures += 1
                longest = (
                    HOUR if isinstance(failure, Unconfirmed) else _MAX_BACKOFF
                )  # each may be a duplicate
                state.backoff = Timer(
                    runtime.clock, runtime.backoff(state.failures, first=2, longest=longest)
                )
            # Only another destination could carry the news.
            await self._health.failing(seat_name, subject, failure, tell=len(urls) > 1)
        else:
            state.failures, state.backoff, state.is_down = 0, None, False
            await self._health.recovered(seat_name, subject)
        return AT_ONCE

    async def _pacer(self, seat: Seat, route: str, destination: str) -> Pacer:
        runtime, now = self._runtime, self._runtime.clock.now()
        since = now - max(HOUR, seat.agent.fallback_after)
        return Pacer(
            await runtime.store.read(outbox.sent_since, seat.name, destination, since),
            now,
            max_per_hour=runtime.route(seat, route).max_per_hour,
            quiet_until=runtime.quiet_until(seat, route, now),
            fallback_after=seat.agent.fallback_after,
            gather=0 if runtime.once else min(seat.agent.batch_wait, _GATHER),
        )

    async def _attempt(
        self, state: _Destination, message: Message, destination: str, url: Secret | None
    ) -> Failure | None:
        """Send a message in full or, if that keeps failing, in shorter forms. Return the first failure."""
        notes, public_url = message.notes, self._runtime.config.daemon.public_url
        resumed = state.unfinished[1] if state.unfinished and state.unfinished[0] is notes else None
        max_posts = 1 if state.unfinished else message.max_posts
        posts = resumed or render(notes, state.capacity, max_posts, excerpts=bool(url), public_url=public_url)
        count = len(posts)
        try:
            await self._send_posts(message, posts, destination, url, drafted=bool(resumed))
        except Failure as failure:
            if len(posts) < count:
                state.unfinished = notes, posts
            if not (
                state.should_shorten(notes, failure)
                and await self._send_short(state, message, destination, url)
            ):
                return failure
        if state.unfinished and state.unfinished[0] is notes:
            state.unfinished = None
        return None

    async def _send_short(
        self, state: _Destination, message: Message, destination: str, url: Secret | None
    ) -> bool:
        capacity = state.capacity._replace(limit=min(state.capacity.limit, _SHORT_POST))
        for posts in (render(message.notes, capacity, excerpts=False), [shortest(message.notes)]):
            with suppress(Failure):
                await self._send_posts(message, posts, destination, url, drafted=False)
                return True
        return False

    async def _send_posts(
        self, message: Message, posts: list[Post], destination: str, url: Secret | None, *, drafted: bool
    ) -> None:
        """Send each post and count it against the limit. Those that have gone are removed from the list."""
        store, clock, notes = self._runtime.store, self._runtime.clock, message.notes
        title, body = scrub(posts[0].title), scrub("\n".join(post.body for post in posts))
        if not drafted:
            marks = fingerprint(((scrub(post.title), scrub(post.body)) for post in posts), notes)
            await store.write_unsynced(outbox.draft, notes, destination, marks, clock.now())

        def commit(db: Connection) -> None:
            outbox.count_post(db, notes[0].ref, destination, sent)
            if not posts:
                outbox.add_receipts(db, notes, destination)

        while posts:
            if url:
                await self._send(url, scrub(posts[0].title), scrub(posts[0].body))
            del posts[0]
            sent = message.bucket.spend(clock.now())
            await store.write(commit)
        log.info(
            "delivered",
            seat=notes[0].seat,
            to=url.reveal().partition(":")[0] if url else "log",
            items=[line.item for note in notes for line in note.lines if line.item],
            title=title,
            **({} if url else {"text": body.replace(notes[0].ref, "").strip()}),
        )


def subject_for(route: str, position: int) -> Subject:
    """Name a destination by its position, because its URL is a secret."""
    return Subject("notify", f"url {position + 1}" + (f" of {route}" if route else ""))
