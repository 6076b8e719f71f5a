"""What an owner can do to an item. Every interface calls these, inside a transaction of its own."""

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from sqlite3 import Connection, Row

from heartbeatd.base import patterns
from heartbeatd.base.patterns import Pattern
from heartbeatd.base.senders import list_name, matches_no_sender
from heartbeatd.base.text import counted, one_line, unknown, without_links
from heartbeatd.base.units import DAY
from heartbeatd.domain import OWNER, QueuedItem, Watch
from heartbeatd.reports.period import local, zone_of
from heartbeatd.store import browse, feedback, mutes, queue, steering, watches
from heartbeatd.store.feedback import Label
from heartbeatd.store.mutes import Mute
from heartbeatd.store.steering import Snooze

MAX_WATCHES = 100
WATCH_FOR = 7 * DAY
_LONGEST_WATCH = 366 * DAY
_MAX_NOTE = 300
PASS_EVERY_MUTE = "VIP, severe, urgent and watched items still pass."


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
    if label == "missed" and feedback.label_of(db, id, OWNER) != label:
        wake(db, id, now)
    if label:
        set_label(db, queued, label, now)


def set_label(
    db: Connection,
    queued: QueuedItem,
    label: Label,
    now: float,
    made_by: str = OWNER,
    until: float | None = None,
) -> None:
    day = local(queued.seen_at, zone_of(db)).date().isoformat()
    feedback.give(db, queued, label, now, day, made_by, until)


def wake(db: Connection, id: int, now: float) -> None:
    """Send an item to the agent now, and deliver it whatever the agent says."""
    if not steering.force(db, _item(db, id)["id"], now):
        raise ItemBusy(id)


def wake_all(db: Connection, seat: str | None) -> tuple[int, int]:
    """Release the items that wait for the agent and the notifications in the outbox, and count each."""
    return steering.release_waiting(db, seat), steering.release_outbox(db, seat)


def snooze(db: Connection, what: Snooze, until: float, made_by: str = OWNER) -> None:
    """Hold a thread, a sender or a source until this time. A time in the past ends its snooze."""
    steering.snooze(db, what, until, made_by)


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


def mute_like(db: Connection, id: int, now: float, until: float | None) -> Mute:
    """Mute an item's list, else its sender, and return the mute. A longer one of the owner's stays."""
    what = mute_of(db, id)._replace(until=until)
    old = mutes.same(db, what, now)
    if old and old.made_by == OWNER and (old.until or math.inf) >= (until or math.inf):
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


def watch(
    db: Connection,
    seat: str,
    now: float,
    *,
    sender: str = "",
    words: str = "",
    thread: str = "",
    source: str = "",
    note: str = "",
    until: float | None = None,
    every_time: bool = False,
    or_else: bool = False,
    made_by: str = OWNER,
) -> Watch:
    """Open a watch and return it. Signal the daemon afterwards, so that it learns of the deadline.

    `thread` is the number of one of the thread's items, or the thread's own id. `until` defaults to a week.
    """
    until = now + WATCH_FOR if until is None else until
    if not until > now:
        raise ActionError("that deadline has passed; give one in the future")
    if until > now + _LONGEST_WATCH:
        raise ActionError("a watch lasts a year at most; give an earlier deadline")
    if len(note) > _MAX_NOTE:
        raise ActionError(f"a note has at most {_MAX_NOTE} characters")
    note = without_links(one_line(note, _MAX_NOTE))
    if not (sender or words or thread or source):
        if every_time or not or_else:
            raise ActionError(
                "that watch would match everything; name a sender, words, a thread or a source, "
                "or for a reminder give a note and or-else"
            )
        if not note:
            raise ActionError("a reminder needs a note")
    if source and source not in (names := [row["name"] for row in browse.active_sources(db, seat)]):
        raise ActionError(unknown("source", one_line(source, 80), names) if names else "there is no source")
    new = Watch(seat, until, source=source, note=note, every_time=every_time, or_else=or_else)
    new = new._replace(
        sender=sender and _condition(db, seat, "sender", sender),
        words=words and _condition(db, seat, "subject", words),
        made_by=made_by,
        made_at=now,
    )
    if thread:
        item = _in_thread(db, seat, thread)
        if source not in ("", item["source"]):
            raise ActionError(f"that thread is not in source {source}; leave the source out")
        new = new._replace(thread=item["thread"], thread_item=item["id"], source=item["source"])
    if watches.count_open(db, seat) >= MAX_WATCHES:
        raise ActionError(f"a seat has at most {MAX_WATCHES} open watches; end one first")
    return watches.add(db, new)


def unwatch(db: Connection, seat: str | None, id: int) -> Watch:
    """End an open watch and return it. Another seat's is refused like an unknown one. None is any seat."""
    found = watches.get_open(db, id) if 0 < id < 2**63 else None
    if not found or seat not in (None, found.seat):
        raise ActionError(f"there is no open watch {id}; `heartbeatd watch` lists them")
    watches.end(db, id, "cancelled")
    return found


def _condition(db: Connection, seat: str, kind: patterns.Kind, text: str) -> str:
    """Normalise a watch's sender or words, which are written as in a mute."""
    try:
        pattern = patterns.parse(kind, text)
    except ValueError as error:
        raise ActionError(str(error)) from None
    if pattern.matches_everything:
        raise ActionError(f'"{pattern.text}" would match everything; name a sender or some words')
    if pattern.is_bare_name and not mutes.recent_matches(db, Mute(seat, pattern))[0]:
        raise ActionError(matches_no_sender(pattern.text))
    return pattern.text


def _in_thread(db: Connection, seat: str, thread: str) -> Row:
    """Return the seat's item that has this number, or else one in the thread that has this id."""
    thread, number = one_line(thread, 500), re.fullmatch(r"#?([0-9]{1,18})", thread.strip())
    item = browse.item(db, int(number[1])) if number else None
    if not item or item["seat"] != seat:
        item = watches.item_in_thread(db, seat, thread) if thread else None
    if not item:
        raise ActionError(f'there is no item or thread "{thread}"; give the number of an item in the thread')
    if not item["thread"]:
        raise ActionError(f"item {item['id']} has no thread; watch its sender or some words")
    return item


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
            if feedback.label_of(db, item["id"], OWNER) != "missed":  # which says more
                give_feedback(db, item["id"], "useful", now)
        return f"Marked {which} as useful."
    if action == "mute":
        muted = mute_like(db, first, now, now + 30 * DAY)
        length = "for 30 days" if muted.until == now + 30 * DAY else "already, for longer"
        return f"Muted {muted} {length}. {PASS_EVERY_MUTE}"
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
