"""The ingest stage: drops duplicates and echoes, applies the rules and `steering`, and queues the rest."""

import math
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from datetime import UTC
from sqlite3 import Connection
from typing import Literal
from urllib.parse import quote

from heartbeatd.adapter import Reading
from heartbeatd.base.logs import log
from heartbeatd.base.secrets import Secret, scrub
from heartbeatd.base.senders import list_name
from heartbeatd.base.text import HIDDEN, cut, one_line, printable
from heartbeatd.config.model import Seat, Source
from heartbeatd.domain import WAKING, Item, QueuedItem, Verdict
from heartbeatd.gates import agent, echo, triage
from heartbeatd.gates.unanswered import asks_the_owner
from heartbeatd.gates.watches import Candidate
from heartbeatd.pipeline.runtime import Runtime
from heartbeatd.pipeline.scheduler import Stage
from heartbeatd.pipeline.sources.deadlines import Deadlines
from heartbeatd.pipeline.steering import apply_watches, first_verdict
from heartbeatd.store import (
    counters,
    follow_ups,
    outbox,
    problems,
    queue,
    returns,
    reviews,
    sources,
    unanswered,
    wakes,
)

_MAX_SEARCHED = 1_000_000
_MAX_STORED = 20_000
_MAX_SUMMARY = 1000
_MAX_QUOTED_WORDS = 4
Judged = Sequence[tuple[QueuedItem, Verdict]]
ECHO = Verdict("ignore", "rules", "our own notification, come back")


async def ingest(
    runtime: Runtime,
    source: Source,
    row: int,
    items: Sequence[Item],
    also: Callable[[Connection], None] = lambda _: None,
    *,
    ours: bool = False,
    read_before: float | None = math.inf,
    pushed: bool = False,
) -> int:
    """Store the items in one transaction with `also`, and return how many were new.

    Items that are `ours` are made from earlier ones, which have been through the rules already.
    `read_before` is as in `Candidate`. By default the items have only just come, as in a push.
    A push meets `expect_by` even if it holds nothing new.
    """
    now = runtime.clock.now()
    day, seat = runtime.config.day(now), runtime.seats[source.seat]

    only_by_agent = seat.agent.tells_the_owner and not (source.route or seat.notify).urls

    def commit(db: Connection) -> tuple[int, bool, Judged]:
        new = tokens = 0
        judged, arrivals, cleared = [], list[float | None]([now] * pushed), False
        for raw in items:
            if raw.resolves:
                ended = problems.resolve(db, row, cleaned(raw, source.secrets), now)
                follow_ups.mark_cleared(db, ended, now, day, has_digest=bool(seat.digest))
                cleared |= bool(ended)
            elif sources.mark_if_new(db, row, str(raw.id)):
                item = cleaned(replace(raw, direct=False) if only_by_agent else raw, source.secrets)
                queued = _enqueue(db, source, item, now)
                if item.problem:
                    problems.report(db, row, item.problem, queued.id, now)
                back = None if ours else _came_back(db, queued)
                if not (ours or back == "echo" or pushed):
                    arrivals.append(item.at.timestamp() if item.at else None)
                verdict = ECHO if back == "echo" else first_verdict(db, source, queued, item, skip_rules=ours)
                if not ours and back in (None, "reply"):
                    candidate = Candidate(item, now, read_before, quotes_us=bool(back))
                    verdict = apply_watches(db, source, queued, candidate, verdict)
                if verdict and verdict.name == "sleep":
                    judged.append((queued, triage.routed(verdict, queued, seat, source, runtime.random)))
                elif verdict:
                    judged.append((queued, verdict))
                followed = (
                    source.keys.unanswered_after and not ours and (not verdict or verdict.name in WAKING)
                )
                if followed and asks_the_owner(item):
                    unanswered.add(db, row, queued.id, min(item.at.timestamp(), now) if item.at else now)
                new += 1
                tokens += (len(item.subject) + min(len(item.text), agent.TEXT_LIMIT)) // 4
        store_verdicts(db, seat, judged, now, day)
        counters.add(db, day, {(seat.name, source.name, "item_tokens"): tokens})
        if source.keys.expect_by:
            cleared |= Deadlines(source, row, runtime.config.zone).record(db, arrivals, now)
        also(db)
        return new, cleared, judged

    new, cleared, judged = await runtime.store.write(commit)
    if cleared:
        runtime.scheduler.schedule(Stage.ALL_CLEAR, seat.name)
    announce_verdicts(runtime, seat, judged)
    if new > len(judged):
        runtime.scheduler.schedule(Stage.TRIAGE, seat.name)
    return new


def _came_back(db: Connection, queued: QueuedItem) -> Literal["echo", "wrapped", "reply"] | None:
    """Say how an item holds our own message, if it does. A wrapper makes an echo only once it is known."""
    item, refs = queued.item, echo.refs_in(queued.item)
    sent = [message for ref in refs for message in outbox.fingerprints(db, ref)]
    if item.bounce and not sent:
        sent = [one for one in returns.latest_posts(db, queued.seat) if echo.is_returned_by(item, one)]
    if not (back := echo.as_return(item, sent)):
        return None
    if not back.added:
        return "echo"
    earlier = returns.add(db, queued, back.message, back.wrapper)
    if back.is_personal_reply and returns.reply_time(db, refs, item) >= echo.MIN_REPLY_TIME:
        return "echo" if earlier.hops >= echo.MAX_PERSONAL_HOPS else "reply"
    is_known = earlier.wrapper_looped or (item.bulk and earlier.wrapper_seen)
    return "echo" if is_known or earlier.hops >= echo.MAX_HOPS else "wrapped"


async def sample_gate(runtime: Runtime, source: Source, reading: Reading) -> None:
    """Maybe queue a poll that did not trip for audit. Only one waits at a time, which bounds the cost."""
    seat, now = runtime.seats[source.seat], runtime.clock.now()
    audit, sample = seat.audit, reading.sample
    if not (sample and seat.auditor and source.keys.agent and runtime.random.random() < audit.gate_rate):
        return

    def commit(db: Connection) -> None:
        if not reviews.has_gate_sample(db, seat.name, source.name):
            queued = _enqueue(db, source, replace(cleaned(sample(), source.secrets), requested=False), now)
            reviews.make_gate_sample(db, queued.id, audit.gate_rate, now)

    await runtime.store.write_unsynced(commit)
    runtime.scheduler.schedule(Stage.REVIEW, seat.name)


def store_verdicts(db: Connection, seat: Seat, judged: Judged, now: float, day: str) -> None:
    """Store and count the verdicts of the rules or of triage, and set when each waking item is due."""
    counts = Counter[tuple[str, str, str]]()
    for queued, verdict in judged:
        held_until, due_at = 0.0, now
        if verdict.name in WAKING and not (verdict.vip or queued.item.direct):
            if queued.item.thread and (woke_at := wakes.thread_woke_at(db, queued)):
                held_until = woke_at + seat.agent.cooldown
            due_at = max(now + seat.agent.batch_wait, held_until)
        queue.judge(db, queued.id, verdict, now, held_until=held_until, due_at=due_at)
        counts[seat.name, queued.source, verdict.name] += 1
        counts[seat.name, queued.source, "sleep"] += verdict.name == "audit"
    counters.add(db, day, counts)


def announce_verdicts(runtime: Runtime, seat: Seat, judged: Judged) -> None:
    """Log stored verdicts, and schedule the stages that come next."""
    for queued, verdict in judged:
        log.info(
            "verdict",
            verdict=verdict.name,
            item=queued.id,
            source=queued.source,
            seat=seat.name,
            subject=one_line(queued.item.subject, 80),
            why=_unquoted(verdict.why, queued.item.text),
        )
    if judged:
        runtime.scheduler.schedule(Stage.BATCH, seat.name)
    if any(verdict.screened for _, verdict in judged):
        runtime.scheduler.schedule(Stage.SCREEN, seat.name)
    if any(verdict.review for _, verdict in judged):
        runtime.scheduler.schedule(Stage.REVIEW, seat.name)


def _unquoted(reason: str, text: str) -> str:
    """Cut a model's reason where it quotes the item, because the log holds no item's text."""
    words = reason.split()
    for start in range(len(words) - _MAX_QUOTED_WORDS):
        if " ".join(words[start : start + _MAX_QUOTED_WORDS + 1]) in text:
            return " ".join([*words[:start], "[quotes the item]"])
    return reason


def _enqueue(db: Connection, source: Source, item: Item, now: float) -> QueuedItem:
    return queue.add(
        db,
        replace(item, text=cut(item.text, _MAX_STORED), quoted=cut(item.quoted, _MAX_STORED)),
        seat=source.seat,
        source=source.name,
        route=source.name if source.route else "",
        urgent=source.keys.urgent,
        now=now,
    )


def cleaned(item: Item, own: Collection[Secret] = ()) -> Item:
    """Return the item with every field made safe to store, send and show, and with no secret in it."""

    def line(value: object, limit: int) -> str:
        return one_line(scrub(str(value or ""), own), limit)

    def body(value: object) -> str:
        return scrub(printable(str(value or "")[:_MAX_SEARCHED]), own)

    url = line(item.url, 2000)
    is_link = url.lower().startswith(("http://", "https://")) and HIDDEN not in url
    try:
        at = item.at and (item.at if item.at.tzinfo else item.at.replace(tzinfo=UTC)).astimezone(UTC)
    except (AttributeError, OverflowError):
        at = None
    return replace(
        item,
        id=line(item.id, 300),
        subject=line(item.subject, 500),
        text=body(item.text),
        quoted=body(item.quoted),
        title=line(item.title, 200),
        summary=cut(body(item.summary), _MAX_SUMMARY),
        sender=line(item.sender, 320),
        sender_name=line(item.sender_name, 200),
        claimed_senders=tuple(line(sender, 320) for sender in (item.claimed_senders or ())[:10]),
        at=at if at and 1970 < at.year < 3000 else None,
        url=quote(url, safe="%/:?#@!$&'*+,;=") if is_link else "",
        thread=line(item.thread, 500),
        list_id=list_name(line(item.list_id, 320)),
        attachments=tuple(line(name, 200) for name in (item.attachments or ())[:50]),
        degraded=line(item.degraded, 300),
        problem=line(item.problem, 300),
        resolves=line(item.resolves, 300),
    )
