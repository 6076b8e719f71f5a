"""The deliver stage: sends the outbox to each destination, a post at a time, and retries with backoff."""

import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from sqlite3 import Connection

import anyio

from heartbeatd.base.clock import Timer
from heartbeatd.base.errors import Failure
from heartbeatd.base.logs import log
from heartbeatd.base.secrets import Secret, scrub
from heartbeatd.base.units import HOUR, MINUTE
from heartbeatd.config.model import Seat
from heartbeatd.domain import Hold, Notification, Priority
from heartbeatd.gates.echo import fingerprint
from heartbeatd.notify.pacing import Message, Pacer
from heartbeatd.notify.render import Post, extras_of, render, short_forms, title_of
from heartbeatd.notify.send import Rejected, Send, Target, Unconfirmed, describe
from heartbeatd.notify.services import Extras
from heartbeatd.pipeline.health import Health, subject_for
from heartbeatd.pipeline.jobs.buttons import Buttons
from heartbeatd.pipeline.jobs.follow_ups import FollowUps
from heartbeatd.pipeline.runtime import Runtime
from heartbeatd.pipeline.scheduler import AT_ONCE
from heartbeatd.store import holds, outbox
from heartbeatd.store.failures import Subject

_MAX_MERGED = 1000
_GATHER = 3
_MAX_BACKOFF = 5 * MINUTE
_SHORTEN_EVERY = 5
"""A service that is down looks like one that fails on a message, so short forms are tried only so often."""


@dataclass
class _Destination:
    """One URL of one route, with its retries. What has failed waits for the backoff, and the rest passes."""

    seat: str
    route: str
    key: str
    failed: set[int] = field(default_factory=set)
    failures: int = 0
    backoff: Timer | None = None
    max_merged: int = _MAX_MERGED
    """Halved at each rejection, which isolates the notification that the service objects to."""


class DeliverStage:
    def __init__(
        self, runtime: Runtime, health: Health, buttons: Buttons, follow_ups: FollowUps, send: Send
    ) -> None:
        self._runtime = runtime
        self._health = health
        self._buttons = buttons
        self._follow_ups = follow_ups
        self._send = send
        self._failing: dict[tuple[str, str, str], _Destination] = {}
        # Routes that share a URL share its allowances, so they take turns.
        self._turns = defaultdict[tuple[str, str], anyio.Lock](lambda: anyio.Lock(fast_acquire=True))

    def forget_backoff(self) -> None:
        self._failing.clear()

    async def run(self, seat: str, route: str, key: str) -> float | None:
        """Send the next post to one destination, or return when one will be due."""
        async with self._turns[seat, key]:
            return await self._run(self._failing.get((seat, route, key)) or _Destination(seat, route, key))

    async def _run(self, to: _Destination) -> float | None:
        runtime, seat = self._runtime, self._runtime.seats[to.seat]
        urls = runtime.destinations(seat, to.route)
        if to.key not in urls:
            return None
        notes = await runtime.store.read(
            outbox.unsent, to.seat, to.route, urls.keys() - {to.key}, _MAX_MERGED
        )
        pacer = await self._pacer(seat, to)
        retry_at = to.backoff.ends_at if to.backoff else 0
        held = {note.id: hold for note in notes if (hold := pacer.hold(note))}
        for id in to.failed & {note.id for note in notes} if retry_at else ():
            held[id] = max(filter(None, (held.get(id), Hold(retry_at, holds.FAILING_URL))))
        held |= await self._being_checked(seat, [note for note in notes if note.id not in held])
        if ready := [note for note in notes if note.id not in held]:
            subject = subject_for(to.route, list(urls).index(to.key))
            message = await self._next_message(to, pacer, notes, ready)
            if failure := await self._attempt(to, urls[to.key], message, subject):
                self._plan_retry(to, message, failure)
                # Only another destination could carry the news.
                await self._health.failing(to.seat, subject, failure, tell=len(urls) > 1)
            else:
                self._failing.pop((to.seat, to.route, to.key), None)
                await self._health.recovered(to.seat, subject)
                runtime.schedule_delivery(to.seat, to.route)  # the others say again what they hold
            return AT_ONCE

        def commit(db: Connection) -> None:
            holds.record(db, held)
            outbox.close_delivered(db, to.seat, to.route, urls, runtime.clock.now())

        await runtime.store.write_unsynced(commit)
        return min(held.values()).until if held else None

    async def _being_checked(self, seat: Seat, ready: list[Notification]) -> dict[int, Hold]:
        """Hold what is ready while its items are checked for replies, unless some of it must go at once.

        All is held or none, since a part that went ahead could take the last token from the rest.
        """
        if any(note.priority >= Priority.URGENT or note.released for note in ready):
            return {}
        items = {line.item for note in ready for line in note.lines if line.item}
        wait = await self._follow_ups.check(seat, items)
        holding = ready if wait.until and not wait.fresh else ()
        return {note.id: Hold(wait.until, "a check for your reply") for note in holding}

    async def _pacer(self, seat: Seat, to: _Destination) -> Pacer:
        runtime, now = self._runtime, self._runtime.clock.now()
        since = now - max(HOUR, seat.agent.fallback_after)
        return Pacer(
            await runtime.store.read(outbox.sent_since, to.seat, to.key, since),
            now,
            max_per_hour=runtime.route(seat, to.route).max_per_hour,
            quiet_until=runtime.quiet_until(seat, to.route, now),
            fallback_after=seat.agent.fallback_after,
            gather=0 if runtime.once else min(seat.agent.batch_wait, _GATHER),
        )

    async def _next_message(
        self, to: _Destination, pacer: Pacer, notes: list[Notification], ready: list[Notification]
    ) -> Message:
        """Go on with a message of which some posts have gone, unless something more pressing is ready."""
        ids, sent, posts = await self._runtime.store.read(outbox.unfinished, to.seat, to.route, to.key)
        by_id = {note.id: note for note in notes}
        if not ids or not by_id.keys() >= set(ids):
            message = pacer.next_message(ready)
            if len(message.notes) > to.max_merged and message.notes[0].id in to.failed:
                return message._replace(notes=message.notes[: to.max_merged], max_posts=1, is_split=True)
            return message
        if first := next((n for n in ready if n.id in ids and n.priority == ready[0].priority), None):
            return Message([by_id[id] for id in ids], pacer.next_message([first]).bucket, posts, sent)
        return pacer.next_message([note for note in ready if note.id not in ids])._replace(max_posts=1)

    async def _attempt(
        self, to: _Destination, url: Secret | None, message: Message, subject: Subject
    ) -> Failure | None:
        """Send a message's next post or, if that keeps failing, a short form. Return the first failure."""
        target, notes = await describe(url) if url else Target(is_dead_end=True), message.notes
        public_url, extras = self._runtime.config.daemon.public_url, extras_of(notes)
        ref = notes[0].ref if self._can_echo(target) else ""
        offer = await self._buttons.offer(notes, target if url else None)
        posts = render(
            notes,
            target.capacity,
            message.max_posts,
            excerpts=bool(url),
            public_url=public_url,
            pages=offer.pages,
            ref=ref,
        )
        number = min(message.sent, len(posts) - 1)
        extras = extras._replace(buttons=offer.buttons if number + 1 == len(posts) else "")
        if len(offer.pages) == len(notes) == 1 and not extras.tap:
            extras = extras._replace(tap=next(iter(offer.pages.values())))
        try:
            await self._post(to, url, message, posts, number, extras)
        except Failure as failure:
            # This count is stored, so it goes on across reloads and runs of `run --once`.
            earlier = state.failures if (state := self._health.failure(to.seat, subject)) else 0
            if isinstance(failure, Rejected):
                shorten = earlier > 0 and not message.can_split
            else:
                shorten = (earlier + 1) % _SHORTEN_EVERY == 0 and not isinstance(failure, Unconfirmed)
            for post in short_forms(notes, target.capacity, ref) if shorten else ():
                with suppress(Failure):
                    await self._post(to, url, message, [post], 0, Extras(extras.level))
                    return None
            return failure
        return None

    def _can_echo(self, target: Target) -> bool:
        """Say whether a source might read a post, which then needs its ref to be recognised."""
        watched = (source.settings.identity() for source in self._runtime.config.sources.values())
        named = (re.search(rf"\b{re.escape(name)}\b", what) for what in watched for name in target.addresses)
        return not target.is_dead_end or any(named)

    def _plan_retry(self, to: _Destination, message: Message, failure: Failure) -> None:
        runtime = self._runtime
        self._failing[to.seat, to.route, to.key] = to
        to.failed |= {note.id for note in message.notes}
        if isinstance(failure, Rejected) and message.can_split:
            to.max_merged, to.backoff = len(message.notes) // 2, None
        elif not (to.backoff and to.backoff.ends_at):
            to.failures += 1
            longest = HOUR if isinstance(failure, Unconfirmed) else _MAX_BACKOFF  # each may be a duplicate
            to.backoff = Timer(runtime.clock, runtime.backoff(to.failures, first=2, longest=longest))

    async def _post(
        self,
        to: _Destination,
        url: Secret | None,
        message: Message,
        posts: list[Post],
        number: int,
        extras: Extras,
    ) -> None:
        """Send one of a message's posts, and count it against the limit."""
        store, clock, notes = self._runtime.store, self._runtime.clock, message.notes
        posts = [Post(*map(scrub, post)) for post in posts]
        title, body = posts[number]
        ref, is_last = notes[0].ref + f"/{message.sent}" * bool(message.sent), number + 1 == len(posts)
        await store.write_unsynced(outbox.draft, ref, to.seat, to.key, fingerprint(posts, notes), clock.now())
        if url:
            await self._send(url, title, body, extras)
        fallback = is_last and any(note.kind == "fallback" and not note.priority for note in notes)

        def commit(db: Connection) -> None:
            outbox.count_post(db, ref, to.key, message.bucket.counted(clock.now(), fallback=fallback))
            if is_last:
                outbox.add_receipts(db, notes, to.key)
            if message.sent or not is_last:
                outbox.save_progress(db, notes, to.key, number + 1, len(posts))

        await store.write(commit)
        log.info(
            "delivered",
            seat=to.seat,
            to=url.reveal().partition(":")[0] if url else "log",
            items=[line.item for note in notes for line in note.lines if line.item and is_last],
            title=scrub(title_of(notes)),
            **({} if url else {"text": body}),
        )
