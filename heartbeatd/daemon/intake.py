"""Takes a poll's items into the queue: dedupe, echoes, then the rules."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import UTC
from sqlite3 import Connection
from urllib.parse import quote

from heartbeatd.adapter import Reading
from heartbeatd.config.model import Source
from heartbeatd.daemon import verdicts
from heartbeatd.daemon.agenda import Stage
from heartbeatd.daemon.runtime import Runtime
from heartbeatd.gates import agent, echo
from heartbeatd.gates.questions import asks_the_owner
from heartbeatd.gates.rules import apply_rules
from heartbeatd.item import Item
from heartbeatd.store import outbox, questions, queue, sources, tallies
from heartbeatd.store.queue import Queued, Verdict
from heartbeatd.words import cut, one_line, printable

_LONGEST_SEARCHED = 1_000_000
_LONGEST_STORED = 20_000
ECHO = Verdict("ignore", "rules", "our own notification, come back")


async def take_in(
    runtime: Runtime,
    source: Source,
    row: int,
    items: Sequence[Item],
    also: Callable[[Connection], None] = lambda _: None,
    *,
    ours: bool = False,
) -> int:
    """Commits them in one transaction with `also`, and says how many were new.

    Items that are `ours` are made from earlier ones, which have been through the rules already.
    """
    now = runtime.clock.now()
    day, seat = runtime.day(now), runtime.seats[source.seat]

    def commit(db: Connection) -> tuple[int, verdicts.Judged]:
        new = tokens = 0
        judged = []
        for raw in items:
            if sources.see(db, row, str(raw.id)):
                item = cleaned(raw)
                queued = _enqueue(db, source, item, now)
                sent = [message for ref in echo.refs_in(item) for message in outbox.fingerprints(db, ref)]
                verdict = ECHO if echo.is_echo(item, sent) else apply_rules(item, source, raised=ours)
                if verdict:
                    judged.append((queued, verdict))
                followed = (
                    source.keys.unanswered_after and not ours and not (verdict and verdict.name == "ignore")
                )
                if followed and asks_the_owner(item):
                    questions.add(db, row, queued.id, min(item.at.timestamp(), now) if item.at else now)
                new += 1
                tokens += (len(item.subject) + min(len(item.text), agent.TEXT_LIMIT)) // 4
        verdicts.record(db, seat, judged, now, day)
        tallies.add(db, day, {(seat.name, source.name, "item_tokens"): tokens})
        also(db)
        return new, judged

    new, judged = await runtime.store.write(commit)
    verdicts.announce(runtime, seat, judged)
    if new > len(judged):
        runtime.agenda.nudge(Stage.TRIAGE, seat.name)
    return new


async def sample_gate(runtime: Runtime, source: Source, reading: Reading) -> None:
    """One sample a source waits at a time, so a fast schedule buys no extra calls."""
    seat, now = runtime.seats[source.seat], runtime.clock.now()
    audit, sample = seat.audit, reading.sample
    if not (sample and seat.auditor and source.keys.agent and runtime.random.random() < audit.gate_rate):
        return

    def commit(db: Connection) -> None:
        if not queue.has_gate_sample(db, seat.name, source.name):
            queued = _enqueue(db, source, replace(cleaned(sample()), requested=False), now)
            # Observe mode sends samples at once, and this one must still wait.
            queue.make_gate_sample(db, queued.id, audit.gate_rate, now, now + audit.wait * (audit.rate == 1))

    await runtime.store.jot(commit)
    runtime.agenda.nudge(Stage.WAKE, seat.name)


def _enqueue(db: Connection, source: Source, item: Item, now: float) -> Queued:
    return queue.add(
        db,
        replace(item, text=cut(item.text, _LONGEST_STORED)),
        seat=source.seat,
        source=source.name,
        route=source.name if source.route else "",
        urgent=source.keys.urgent,
        now=now,
    )


def cleaned(item: Item) -> Item:
    """Whatever an adapter hands over can be stored, sent and shown."""

    def line(value: object, limit: int) -> str:
        return one_line(str(value or ""), limit)

    url = line(item.url, 2000)
    try:
        at = item.at and (item.at if item.at.tzinfo else item.at.replace(tzinfo=UTC)).astimezone(UTC)
    except (AttributeError, OverflowError):
        at = None
    return replace(
        item,
        id=line(item.id, 300),
        subject=line(item.subject, 500),
        text=printable(str(item.text or "")[:_LONGEST_SEARCHED]),
        sender=line(item.sender, 320),
        sender_name=line(item.sender_name, 200),
        at=at if at and 1970 < at.year < 3000 else None,
        url=quote(url, safe="%/:?#@!$&'*+,;=") if url.lower().startswith(("http://", "https://")) else "",
        thread=line(item.thread, 500),
        attachments=tuple(line(name, 200) for name in (item.attachments or ())[:50]),
        degraded=line(item.degraded, 300),
    )
