"""The review stage: has the reviewer read what slept, and delivers what it needs, marked as caught late.

Triage therefore decides when an item is read, not whether. While the agent's prompt is cached, a review takes
the place of the next cache ping, and so costs little more than its items. Otherwise sleeps gather for
`audit.wait`. What no reviewer reads ends in the digest.
"""

import math
import uuid
from collections.abc import Sequence
from dataclasses import replace
from sqlite3 import Connection
from typing import NamedTuple

from heartbeatd.base.clock import Timer
from heartbeatd.base.errors import Failure, Transient
from heartbeatd.base.logs import log
from heartbeatd.base.text import cut, one_line
from heartbeatd.base.units import DAY, HOUR, MINUTE
from heartbeatd.config.backends import BackendConfig
from heartbeatd.config.model import Seat
from heartbeatd.domain import Outcome, QueuedItem, ReviewQueue
from heartbeatd.gates import agent, triage
from heartbeatd.llm.backend import TimedOut
from heartbeatd.llm.budget import OverBudget
from heartbeatd.llm.cache_plan import PING_EVERY
from heartbeatd.llm.client import Answer, ModelClient
from heartbeatd.pipeline.agent import prompt_for
from heartbeatd.pipeline.batch import WAIT_FOR_TRIAGE
from heartbeatd.pipeline.health import Health
from heartbeatd.pipeline.jobs.keep_warm import KeepWarm
from heartbeatd.pipeline.outcomes import add_step, count, finish
from heartbeatd.pipeline.runtime import Runtime
from heartbeatd.pipeline.scheduler import AT_ONCE, Stage
from heartbeatd.store import reviews, wakes
from heartbeatd.store.failures import AGENT, AUDIT
from heartbeatd.store.reviews import ReviewStatus

HEADLINE_TEXT = 200
_MAX_WARM_WAIT = 110 * MINUTE
"""This leaves time for the poll before the review and the delivery after it, within two hours."""
_GATE_WAIT = 3 * DAY
"""A poll that did not trip joins any review of personal items, but seldom buys a call of its own."""
_BACKOFF = HOUR
_MAX_ITEM_BACKOFF = 4 * HOUR
_EXPIRES_AFTER = DAY


class _Next(NamedTuple):
    at: float
    queue: ReviewQueue = "personal"
    retries: int = 0


class ReviewStage:
    def __init__(self, runtime: Runtime, client: ModelClient, health: Health, keep_warm: KeepWarm) -> None:
        self._runtime = runtime
        self._client = client
        self._health = health
        self._keep_warm = keep_warm
        self._backoff: dict[tuple[str, bool], Timer] = {}
        """By seat, and by whether it holds only retries. An item that spoils calls must not hold the rest."""
        self._cold_review: dict[str, Timer] = {}
        """Until each seat would next pay for a review if nothing were cached."""

    def forget_backoff(self) -> None:
        self._backoff.clear()

    async def run(self, name: str) -> float | None:
        """Make a seat's next review if it is due, or return when it will be."""
        runtime, store, now = self._runtime, self._runtime.store, self._runtime.clock.now()
        if not (seat := runtime.seats.get(name)):
            return None
        if not (reviewer := seat.auditor) or runtime.kept_from_models(seat):
            sources = runtime.kept_from_models(seat) if reviewer else None
            await store.write_unsynced(reviews.withdraw, name, now, sources)
        status = await store.read(reviews.status, name, now)
        if not reviewer or not (status.oldest or status.retry):
            return status.snooze_ends
        upcoming = await self._next(seat, status)
        due = max(upcoming.at, self._backoff_ends(seat, retries_only=False))
        if status.wake_open:  # a review must not delay a wake, whose end runs this job again
            due = max(due, now + _BACKOFF)
        if due <= now and (batch := await self._batch(seat, upcoming, now)):
            await self._review(seat, reviewer, batch)
        late = now - _EXPIRES_AFTER
        # After downtime everything is overdue, and a reviewer that works should still read it.
        stalled = any(self._backoff_ends(seat, retries_only=only) > now for only in (False, True))
        if stalled and (status.retry or min(status.oldest.values()) < late):
            await store.write_unsynced(reviews.expire, name, now, late - seat.audit.wait, late - _GATE_WAIT)
        return AT_ONCE if due <= now else min(due, status.snooze_ends or math.inf)

    async def _next(self, seat: Seat, status: ReviewStatus) -> _Next:
        """Return which review comes next, and when. At a tie, personal items go first and retries last."""
        runtime = self._runtime
        wait = seat.audit.wait if runtime.once else max(seat.audit.wait, seat.agent.batch_wait)
        wait += WAIT_FOR_TRIAGE if status.triage_pending else 0
        cached = seat.auditor is seat.agent and await self._client.last_cached(seat)
        before_ping = cached.at + PING_EVERY - 1 if cached and cached.ttl == "1h" else math.inf
        options = []
        if oldest := status.oldest.get("personal"):
            options.append(_Next(min(oldest + (min(wait, _MAX_WARM_WAIT) if cached else wait), before_ping)))
        if oldest := status.oldest.get("gate"):
            options.append(_Next(oldest + _GATE_WAIT))
        if oldest := status.oldest.get("bulk"):
            options.append(_Next(min(oldest + wait, before_ping), "bulk"))
        if retry := status.retry:
            at = max(retry.at, self._backoff_ends(seat, retries_only=True))
            options.append(_Next(at, retry.queue, retry.retries))
        now = runtime.clock.now()
        return min(options, key=lambda option: max(option.at, now))

    def _backoff_ends(self, seat: Seat, *, retries_only: bool) -> float:
        return timer.ends_at if (timer := self._backoff.get((seat.name, retries_only))) else 0

    async def _batch(self, seat: Seat, upcoming: _Next, now: float) -> list[QueuedItem]:
        """Return the newest items. Each retry takes a quarter as many, to isolate one that spoils a call."""
        read, limit = self._runtime.store.read, max(agent.BATCH >> 2 * upcoming.retries, 1)
        batch = await read(reviews.newest, seat.name, now, upcoming.queue, limit, upcoming.retries)
        if upcoming.queue == "personal" and not upcoming.retries:
            batch += await read(reviews.newest, seat.name, now, "gate", limit - len(batch))
        return batch

    async def _review(self, seat: Seat, reviewer: BackendConfig, batch: Sequence[QueuedItem]) -> None:
        answer, failure = None, None
        self._runtime.reviewing.add(seat.name)
        try:
            answer = await self._ask(seat, reviewer, batch)
            outcomes = agent.read_reply(batch, answer.reply, outside=False)
        except Failure as error:
            failure = error
            outcomes = agent.bypassed(batch, str(error)) if isinstance(error, TimedOut) else []
        finally:
            self._runtime.reviewing.remove(seat.name)
        if outcomes:
            await self._store(seat, outcomes, answer)
        if any(outcome.decision != "bypassed" for outcome in outcomes):
            await self._health.recovered(seat.name, AUDIT)
            if reviewer is seat.agent:
                await self._health.recovered(seat.name, AGENT)
            return
        self._backoff[seat.name, bool(outcomes and batch[0].retries)] = Timer(self._runtime.clock, _BACKOFF)
        if not isinstance(failure, OverBudget):
            await self._health.failing(seat.name, AUDIT, failure or Transient(outcomes[0].reason))

    async def _ask(self, seat: Seat, reviewer: BackendConfig, batch: Sequence[QueuedItem]) -> Answer:
        runtime, now = self._runtime, self._runtime.clock.now()
        prompt = await prompt_for(runtime, seat, reviewer, list(map(_as_read, batch)), uuid.uuid4().hex, now)
        # The cache planner must credit the cache only with the reviews that would be made without it.
        timer = self._cold_review.get(seat.name)
        extra = bool(timer and timer.remaining) and min(q.seen_at for q in batch) + seat.audit.wait > now
        answer = await self._client.ask(seat, "audit", reviewer, prompt, batch, in_place_of_ping=extra)
        if not extra:
            self._cold_review[seat.name] = Timer(runtime.clock, seat.audit.wait)
        if reviewer is seat.agent:
            self._keep_warm.used(seat, answer.prefixes)
        return answer

    async def _store(self, seat: Seat, outcomes: Sequence[Outcome], answer: Answer | None) -> None:
        runtime, now = self._runtime, self._runtime.clock.now()
        day = runtime.config.day(now)

        def commit(db: Connection) -> list[str]:
            needed = []
            asleep = [outcome for outcome in outcomes if reviews.is_asleep(db, outcome.queued.id)]
            for outcome in asleep:
                queued, decision = outcome.queued, outcome.decision
                add_step(db, "audit", outcome, answer, now, "unjudged" if decision == "bypassed" else "")
                if decision == "bypassed":
                    reviews.retry_at(
                        db, queued.id, now + min(_BACKOFF * 2**queued.retries, _MAX_ITEM_BACKOFF)
                    )
                elif decision != "needed" or queued.review == "gate":
                    wakes.finish(db, outcome, None, now)
                elif self._goes_to_agent(seat, queued):
                    reviews.pass_to_agent(db, queued.id, now)
                else:
                    needed.append(outcome)
            for outcome in (outcome for outcome in asleep if outcome.decision != "bypassed"):
                # A review counts on its item's day, so that each day shows which of its sleeps were read.
                queued, slept_on = outcome.queued, runtime.config.day(outcome.queued.seen_at)
                for prefix in _counted_as(queued):
                    count(db, slept_on, f"{prefix}audited", [(queued, 1)])
                    count(db, slept_on, f"{prefix}misses", [(queued, outcome.decision == "needed")])
            return finish(db, needed, now, day)

        for route in await runtime.store.write(commit):
            runtime.schedule_delivery(seat.name, route)
        for queued in (outcome.queued for outcome in outcomes if outcome.decision == "needed"):
            runtime.next_looks.pop(queued.source, None)
            about = {"item": queued.id, "source": queued.source, "seat": seat.name}
            if queued.review == "gate":
                log.info("gate_miss", **about)
            else:
                log.warning("audit_miss", **about, subject=one_line(queued.item.subject, 80))
                runtime.scheduler.schedule(Stage.BATCH, seat.name)

    def _goes_to_agent(self, seat: Seat, queued: QueuedItem) -> bool:
        """Say whether an agent that can act gets a needed sleep: behind a screen, or with no URL to tell."""
        return seat.screens or (
            seat.agent.traits.can_act and not self._runtime.route(seat, queued.route).urls
        )


def _as_read(queued: QueuedItem) -> QueuedItem:
    """Cut an item to what the reviewer reads: as much as triage did, or a headline."""
    text = cut(queued.item.text, HEADLINE_TEXT if queued.headline else triage.TEXT_LIMIT)
    return replace(queued, item=replace(queued.item, text=text))


def _counted_as(queued: QueuedItem) -> tuple[str, ...]:
    """Return the prefixes of the counters that an item's review adds to."""
    if queued.review == "bulk":
        return "", "headline_" if queued.headline else "bulk_"
    return ("gate_",) if queued.review == "gate" else ("",)
