"""Lists the owner's mutes and labels, and says what a label will do."""

from dataclasses import dataclass
from datetime import datetime
from sqlite3 import Connection

from heartbeatd.base.patterns import Kind
from heartbeatd.domain import Label, Priority
from heartbeatd.reports.period import local, zone_of
from heartbeatd.store import browse, feedback, mutes, queue


@dataclass(frozen=True)
class Muted:
    seat: str
    kind: Kind
    pattern: str
    unverified_only: bool
    what: str
    """The three fields above, in words."""
    made_at: datetime
    made_by: str
    until: datetime | None


@dataclass(frozen=True)
class Labelled:
    item: int
    label: Label
    given_at: datetime
    seat: str
    source: str
    sender: str
    subject: str
    made_by: str


def list_mutes(db: Connection, seat: str | None, now: float, limit: int = -1) -> list[Muted]:
    return _described(db, mutes.in_force(db, seat, now, limit))


def mutes_of_item(db: Connection, id: int, now: float) -> list[Muted]:
    queued = queue.get(db, id)
    return _described(db, mutes.covering(db, queued.seat, queued.item, now) if queued else [])


def list_labels(db: Connection, seat: str | None) -> list[Labelled]:
    zone = zone_of(db)
    return [
        Labelled(
            one.item,
            one.label,
            local(one.given_at, zone),
            one.seat,
            one.source,
            one.sender,
            one.subject,
            one.made_by,
        )
        for one in feedback.newest(db, seat)
    ]


def effect_of_label(db: Connection, id: int) -> str:
    """Say what an item's label does to the next of its kind, or return "" if it has none."""
    if not (lesson := feedback.lesson_of(db, id)) or not (queued := queue.get(db, id)):
        return ""
    if not lesson.likeness:
        return "It teaches nothing, since the sender may be forged." if queued.item.unverified else ""
    first = next(iter(browse.steps(db, id)), None)
    by_rules = first is not None and first.gate == "rules"
    if lesson.label == "missed":
        ignored = by_rules and lesson.verdict == "ignore"
        return "Its like stays ignored until you change rules.ignore." if ignored else "Its like will wake."
    if lesson.label == "useful" or lesson.verdict == "ignore":
        return ""
    if by_rules:
        return "It woke by a rule, and a label never overrules one."
    if queued.priority == Priority.URGENT:
        return "Its source is urgent, so its like is judged as before."
    return "Its like will no longer interrupt you."


def _described(db: Connection, found: list[mutes.Mute]) -> list[Muted]:
    zone = zone_of(db)
    return [
        Muted(
            mute.seat,
            *mute.pattern,
            mute.unverified_only,
            str(mute),
            local(mute.made_at, zone),
            mute.made_by,
            local(mute.until, zone) if mute.until else None,
        )
        for mute in found
    ]
