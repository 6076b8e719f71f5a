"""What an owner can do to an item. Every interface calls these, inside a transaction of its own."""

import math
from collections.abc import Sequence
from contextlib import suppress
from sqlite3 import Connection, Row

from heartbeatd.base.patterns import Pattern
from heartbeatd.base.senders import list_name
from heartbeatd.base.text import counted
from heartbeatd.base.units import DAY
from heartbeatd.reports.period import local, zone_of
from heartbeatd.store import browse, feedback, mutes, queue, steering
from heartbeatd.store.feedback import Label
from heartbeatd.store.mutes import OWNER, Mute
from heartbeatd.store.steering import Snooze


class ActionError(Exception):
    """The action was refused and changed nothing. The message says why."""


class NoSuchItem(ActionError):
    def __init__(self, id: int) -> None:
        super().__init__(f"there is no item {id}; `heartbeatd items` lists those that are kept")


class ItemBusy(ActionError):
    def __init__(self, id: int) -> None:
        super().__init__(f"item {id} is being judged now; `heartbeatd why {id}` shows how far it is")


def give_feedback(db: Connection, id: int, label: Label | None, now: float) -> None:
    """Label an item, and deliver it if it was missed. None takes a label back, even of a deleted item."""
    if label is None and feedback.take_back(db, id):
        return
    if not (queued := queue.get(db, id)):
        raise NoSuchItem(id)
    if label == "missed" and feedback.label_of(db, id) != label:
        wake(db, id, now)
    if label:
        feedback.give(db, queued, label, now, local(queued.seen_at, zone_of(db)).date().isoformat())


def wake(db: Connection, id: int, now: float) -> None:
    """Send an item to the agent now, and deliver it whatever the agent says."""
    if not steering.force(db, _item(db, id)["id"], now):
        raise ItemBusy(id)


def wake_all(db: Connection, seat: str | None) -> tuple[int, int]:
    """Release the items that wait for the agent and the notifications in the outbox, and count each."""
    return steering.release_waiting(db, seat), steering.release_outbox(db, seat)


def snooze(db: Connection, what: Snooze, until: float) -> None:
    """Hold a thread, a sender or a source until this time. A time in the past ends its snooze."""
    steering.snooze(db, what, until)


def snooze_like(db: Connection, id: int, what: str, until: float) -> None:
    """Snooze an item's "thread", "sender" or "source"."""
    item = _item(db, id)
    choices = {
        "thread": Snooze(item["seat"], item["source"], item["thread"]),
        "sender": Snooze(item["seat"], sender=item["sender"].lower()),
        "source": Snooze(item["seat"], item["source"]),
    }
    if what not in choices:
        raise ActionError("choose a thread, a sender or a source to snooze")
    if not item[what]:
        others = " or ".join(other for other in choices if item[other])
        raise ActionError(f"item {id} has no {what}; snooze its {others}")
    if what == "sender" and "*" in item["sender"]:
        raise ActionError("the * in this sender would hold others too; snooze its thread or source")
    snooze(db, choices[what], until)


def mute(db: Connection, what: Mute, now: float) -> None:
    """Keep what matches from every model and notification, in place of any mute of the same thing."""
    if what.pattern.matches_everything:
        raise ActionError("that would mute everything; name a sender, a list or some words of a subject")
    if what.until is not None and what.until <= now:
        raise ActionError("that mute would have ended already; give it a longer time")
    mutes.add(db, what, now)


def mute_like(db: Connection, id: int, now: float, until: float | None, made_by: str = OWNER) -> Mute:
    """Mute an item's list, else its sender, and return the mute. A longer one that is in force stays."""
    what = mute_of(db, id)._replace(until=until, made_by=made_by)
    if (old := mutes.same(db, what, now)) and (old.until or math.inf) >= (until or math.inf):
        return old
    mute(db, what, now)
    return what


def mute_of(db: Connection, id: int) -> Mute:
    """Return the mute for an item's list, else for its sender, without storing it."""
    if not (queued := queue.get(db, id)):
        raise NoSuchItem(id)
    item = queued.item
    name = list_name(item.list_id)
    pattern = Pattern("list", name) if name else Pattern("sender", item.sender.casefold())
    if not pattern.text:
        raise ActionError(f"item {id} has no list and no sender; mute some words of its subject")
    if "*" in pattern.text:
        raise ActionError(f"the * in this {pattern.kind} would mute others too; mute words of its subject")
    return Mute(queued.seat, pattern, item.unverified)


def unmute(db: Connection, what: Mute, now: float) -> None:
    """End a mute. What it has already muted stays so."""
    if not mutes.remove(db, what, now):
        raise ActionError(f"there is no mute of {what.pattern}; `heartbeatd mute` lists them")


def unmute_like(db: Connection, id: int, now: float) -> list[Mute]:
    """End every mute that covers an item, and return them."""
    if not (queued := queue.get(db, id)):
        raise NoSuchItem(id)
    if not (covering := mutes.covering(db, queued.seat, queued.item, now)):
        raise ActionError(f"no mute covers item {id}; `heartbeatd mute` lists them")
    for what in covering:
        mutes.remove(db, what, now)
    return covering


def responses(db: Connection, id: int) -> list[str]:
    """Return the actions that `respond` can take on an item."""
    with suppress(ActionError):
        mute_of(db, id)
        return ["useful", "mute", "snooze"]
    return ["useful", "snooze"]


def respond(db: Connection, action: str, ids: Sequence[int], now: float) -> str:
    """Do what a notification's button says to those of its items that are kept, and say what was done."""
    if not (items := [item for id in ids if (item := browse.item(db, id))]):
        raise NoSuchItem(ids[0])
    first = items[0]["id"]
    which = f"#{first}" if len(items) == 1 else counted(len(items), "item")
    if action == "useful":
        for item in items:
            if feedback.label_of(db, item["id"]) != "missed":  # which says more, and keeps its like waking
                give_feedback(db, item["id"], "useful", now)
        return f"Marked {which} as useful."
    if action == "mute":
        muted = mute_like(db, first, now, now + 30 * DAY)
        length = "for 30 days" if muted.until == now + 30 * DAY else "already, for longer"
        return f"Muted {muted} {length}. VIP, urgent and severe items still come."
    kinds = {item["id"]: _narrowest(item) for item in items}
    for id, what in kinds.items():
        snooze_like(db, id, what, now + DAY)
    return f"Snoozed the {' or '.join(dict.fromkeys(kinds.values()))} of {which} for a day."


def _narrowest(item: Row) -> str:
    """Choose the least that can be snoozed to hold what follows an item."""
    if item["thread"]:
        return "thread"
    return "sender" if item["sender"] and "*" not in item["sender"] else "source"


def _item(db: Connection, id: int) -> Row:
    if not (item := browse.item(db, id)):
        raise NoSuchItem(id)
    return item
