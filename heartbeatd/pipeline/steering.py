"""Applies the owner's mutes, labels and watches: to new items, to those that already wait, and in prompts."""

from collections.abc import Sequence
from functools import partial
from sqlite3 import Connection

from heartbeatd.config.model import Seat, Source
from heartbeatd.domain import OWNER, WAKING, Item, Lesson, QueuedItem, Verdict
from heartbeatd.gates import labels
from heartbeatd.gates.rules import apply_rules, may_be_vip
from heartbeatd.gates.watches import Candidate, watched
from heartbeatd.pipeline.runtime import Runtime
from heartbeatd.reports.privacy import may_reach_a_model
from heartbeatd.store import feedback, mutes, watches


def first_verdict(
    db: Connection, source: Source, queued: QueuedItem, item: Item, *, skip_rules: bool = False
) -> Verdict | None:
    """Return what the rules, mutes and labels make of a new item. `item` is it with its whole text."""
    lesson = labels.deciding(feedback.on_its_like(db, queued))
    if lesson and lesson.made_by != OWNER and may_be_vip(item, source):
        lesson = None
    covering = mutes.covering(db, queued.seat, item, queued.seen_at)
    if lesson and (lesson.label, lesson.made_by) == ("missed", OWNER):
        # It is the narrower wish, so only a later mute by the owner overrules it.
        covering = [mute for mute in covering if mute.made_by == OWNER and mute.made_at > lesson.given_at]
    mute = next(map(str, covering), "")
    verdict = apply_rules(item, source, skip_rules=skip_rules, mute=mute)
    return verdict or (labels.apply_label(lesson, item, source) if lesson else None)


def apply_watches(
    db: Connection, source: Source, queued: QueuedItem, candidate: Candidate, verdict: Verdict | None
) -> Verdict | None:
    """Fire the watches that a new item matches, and return its verdict, which they overrule."""
    in_force = watches.in_force_for(db, queued, candidate.earliest)
    if not source.keys.agent or (verdict and verdict.name == "ignore"):
        # The agent could otherwise learn this item's words from which of its watches fire.
        in_force = [watch for watch in in_force if watch.made_by == OWNER]
    if not (hits := sorted(filter(None, map(candidate.hit, in_force)))):
        return verdict
    watches.count_hits(db, hits)
    watches.mark_item(db, queued.id, hits)
    return watched(hits, verdict)


async def apply_new_mutes(runtime: Runtime) -> None:
    """Mute the waiting items that a new mute covers. This is the daemon's job, since it knows the VIPs."""

    def commit(db: Connection) -> None:
        now = runtime.clock.now()
        for mute in mutes.take_new(db, now):
            seat = runtime.seats.get(mute.seat)
            for queued in mutes.waiting_under(db, mute):
                source = seat and runtime.source_of(seat, queued.source)
                verdict = source and apply_rules(queued.item, source, mute=str(mute))
                passes = queued.keyword or queued.watches or (queued.always_told and mute.made_by != OWNER)
                if verdict and verdict.muted and not passes:
                    mutes.withdraw(db, queued, verdict.why, now, runtime.config.day(now))

    if await runtime.store.read(mutes.any_new):
        await runtime.store.write(commit)


async def labels_for(runtime: Runtime, seat: Seat, batch: Sequence[QueuedItem], now: float) -> list[Lesson]:
    """Return the labels to show a model with this batch. None is of an item that is kept from models."""

    def may_show(db: Connection, lesson: Lesson) -> bool:
        if lesson.verdict == "ignore" or lesson.given_at > now:
            return False
        if lesson.made_by != OWNER:  # the prompt presents labels as the owner's
            return False
        if seat.keeps_sleeps_private and lesson.verdict not in WAKING and lesson.label != "missed":
            return False
        item = Item(id="", sender=lesson.sender, list_id=lesson.list_id, subject=lesson.subject)
        return may_reach_a_model(db, runtime.source_of(seat, lesson.source), item, now)

    def read(db: Connection) -> list[Lesson]:
        return labels.most_relevant(feedback.near(db, batch), batch, partial(may_show, db))

    return await runtime.store.read(read)
