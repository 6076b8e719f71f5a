"""Stores and announces verdicts, whichever gate gave them."""

from collections import Counter
from collections.abc import Sequence
from sqlite3 import Connection

from heartbeatd.config.model import Seat
from heartbeatd.daemon.agenda import Stage
from heartbeatd.daemon.runtime import Runtime
from heartbeatd.logs import log
from heartbeatd.store import queue, tallies, wakes
from heartbeatd.store.queue import Queued, Verdict
from heartbeatd.words import one_line

_LONGEST_QUOTE = 4
Judged = Sequence[tuple[Queued, Verdict]]


def record(db: Connection, seat: Seat, judged: Judged, now: float, day: str) -> None:
    counts = Counter[tuple[str, str, str]]()
    for queued, verdict in judged:
        held_until, due_at = 0.0, now
        if verdict.vip:
            due_at = 0
        elif verdict.name in queue.WAKING:
            if queued.item.thread and (woke_at := wakes.thread_woke_at(db, queued)):
                held_until = woke_at + seat.agent.cooldown
            due_at = max(now + seat.agent.batch_wait, held_until)
        queue.judge(db, queued.id, verdict, now, held_until=held_until, due_at=due_at)
        counts[seat.name, queued.source, verdict.name] += 1
        counts[seat.name, queued.source, "sleep"] += verdict.name == "audit"
    tallies.add(db, day, counts)


def announce(runtime: Runtime, seat: Seat, judged: Judged) -> None:
    for queued, verdict in judged:
        log.info(
            "verdict",
            verdict=verdict.name,
            item=queued.id,
            source=queued.source,
            seat=seat.name,
            subject=one_line(queued.item.subject, 80),
            why=unquoted(verdict.why, queued.item.text),
        )
    if judged:
        runtime.agenda.nudge(Stage.WAKE, seat.name)


def unquoted(reason: str, text: str) -> str:
    """A model may quote an item in its reason, and the log holds no item's text."""
    words = reason.split()
    for start in range(len(words) - _LONGEST_QUOTE):
        if " ".join(words[start : start + _LONGEST_QUOTE + 1]) in text:
            return " ".join([*words[:start], "[quotes the item]"])
    return reason
