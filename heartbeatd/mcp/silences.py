"""Limits what the agent silences, since a mail can fool it.

Each silence ends by itself, spares VIPs and leaves the owner's own choices alone. The owner's notice, with
the command that undoes it, is stored in the same transaction.
"""

import shlex
from datetime import datetime
from sqlite3 import Connection

from heartbeatd import actions
from heartbeatd.actions import PASS_EVERY_MUTE, ActionError
from heartbeatd.base.senders import is_sender
from heartbeatd.base.text import one_line, span
from heartbeatd.base.units import DAY
from heartbeatd.config.model import DEFAULT_SEAT
from heartbeatd.domain import AGENT, OWNER, Label, Notification, QueuedItem, Watch
from heartbeatd.notify.notes import headline
from heartbeatd.reports.period import local, zone_of
from heartbeatd.store import access, feedback, mutes, outbox
from heartbeatd.store.mutes import Mute
from heartbeatd.store.steering import Snooze

LONGEST = 30 * DAY
_TITLE = "heartbeatd: your agent"
_MAX_UNTOLD = 20
"""Notices that wait share one message, so a flood of them could push one out of it."""


def label(db: Connection, queued: QueuedItem, label: Label, now: float) -> str:
    """Label an item for a time. Unlike the owner's, a `missed` from the agent does not deliver it."""
    id, own = queued.id, feedback.lesson_of(db, queued.id)
    if any(one and one.made_by == OWNER for one in (own, *feedback.on_its_like(db, queued))):
        raise ActionError(f"the owner has labelled item {id} or its like, and only they can change that")
    if label == "noise":
        spare_item(db, id)
    if own and own.label == label:
        return f"Item {id} is marked as {label} already."
    actions.set_label(db, queued, label, now, AGENT, now + LONGEST)
    if label != "noise":
        return f"Marked item {id} as {label} for {span(LONGEST)}."
    did = f"marked {_named(queued)} as noise, so its like can sleep for {span(LONGEST)}."
    return _tell(db, queued.seat, now, "marked an item as noise", did, ["feedback", str(id), "none"])


def mute(db: Connection, what: Mute, length: float, now: float) -> str:
    """Mute for a time, or with a length of 0 end the agent's own mute."""
    if not length:
        if not mutes.remove(db, what, now, only_by=AGENT):
            raise ActionError(f"you have not muted {what}, and only the owner can end theirs")
        return f"Unmuted {what}."
    kind, text = what.pattern
    _spare_sender(db, what.seat, text * (kind == "sender"))
    if (old := mutes.same(db, what, now)) and old.made_by == OWNER:
        return f"The owner has muted {what} already."
    actions.mute(db, what._replace(until=now + length, made_by=AGENT), now)
    undo = ["unmute", f"--{kind}", text, *_seat_option(what.seat)]
    return _tell(
        db, what.seat, now, "set a mute", f"muted {what} for {span(length)}. {PASS_EVERY_MUTE}", undo
    )


def snooze(db: Connection, what: Snooze, like: QueuedItem | None, length: float, now: float) -> str:
    """Snooze for a time, or with a length of 0 end the agent's own snooze. A thread is named by `like`."""
    if like:
        name, named_by = f"the thread of {_named(like)}", [str(like.id)]
    elif what.sender:
        name, named_by = f"the sender {what.sender}", ["--sender", what.sender, *_seat_option(what.seat)]
    else:
        name, named_by = f"source {what.source}", ["--source", what.source or ""]
    actions.snooze(db, what, now + length, AGENT)
    if not length:
        return f"No snooze of yours holds {name} now."
    _spare_sender(db, what.seat, what.sender or "")
    did = f"snoozed {name} for {span(length)}. {PASS_EVERY_MUTE}"
    return _tell(db, what.seat, now, "set a snooze", did, ["snooze", *named_by, "--for", "0"])


def cancel_watch(db: Connection, seat: str, id: int, now: float) -> str:
    watch = actions.unwatch(db, seat, id)
    if watch.made_by != OWNER:
        return f"Cancelled watch {id}."
    _spare_sender(db, seat, watch.sender)
    if watch.thread_item:
        spare_item(db, watch.thread_item, only_vips=True)
    until = local(watch.until, zone_of(db))
    what = f"watch for items {watch.what}" if watch.what else "reminder"
    did = f"cancelled your {what}, which would have ended on {until:%b %d %H:%M}."
    return _tell(db, seat, now, "cancelled a watch", did, _setting(watch, until))


def spare_item(db: Connection, id: int, *, only_vips: bool = False) -> None:
    if access.holds(db, id, access.NAMES_A_VIP if only_vips else access.BEYOND_THE_AGENT):
        raise ActionError(f"item {id} is a VIP's or is always delivered, so only the owner can silence it")


def _spare_sender(db: Connection, seat: str, sender: str) -> None:
    """Refuse a pattern that names only VIPs. A wider one is taken, and the VIPs within it still pass."""
    allowed = access.load(db, seat)
    if sender and allowed and any(is_sender(vip, sender) for vip in allowed.vips):
        raise ActionError(f"{sender} is a VIP, so only the owner can silence them")


def _tell(db: Connection, seat: str, now: float, title: str, did: str, undo: list[str]) -> str:
    """Queue the owner's notice, and return the answer for the agent."""
    if not (allowed := access.load(db, seat)) or not allowed.has_urls:
        raise ActionError("the owner could not be told of this, so it is refused until they set notify.urls")
    if outbox.count_unsent(db, seat, _TITLE) >= _MAX_UNTOLD:
        raise ActionError(f"the owner has yet to hear of your last {_MAX_UNTOLD} changes; try again later")
    notice = f"Your agent {did}\nTo undo it: {shlex.join(['heartbeatd', *undo])}"
    title = f"{_TITLE} {title}"
    outbox.post(
        db, Notification(seat=seat, kind="health", created_at=now, lines=(), title=title, preface=notice)
    )
    return f"You {did} The owner is told, and can undo it."


def _setting(watch: Watch, until: datetime) -> list[str]:
    """Return the command that sets a watch again."""
    options = {
        "--sender": watch.sender,
        "--words": watch.words,
        "--thread": str(watch.thread_item or ""),
        "--source": "" if watch.thread else watch.source,
        "--note": watch.note,
        "--until": f"{until:%Y-%m-%dT%H:%M:%S}",
    }
    flags = ["--every-time"] * watch.every_time + ["--or-else"] * watch.or_else
    words = [word for option in options.items() if option[1] for word in option]
    return ["watch", *words, *flags, *_seat_option(watch.seat)]


def _named(queued: QueuedItem) -> str:
    return f"#{queued.id} ({one_line(headline(queued.item.sender, queued.item.subject), 100)})"


def _seat_option(seat: str) -> list[str]:
    return ["--seat", seat] * (seat != DEFAULT_SEAT)
