"""Builds items from changes and reminders."""

import hashlib
import re
from collections.abc import Iterable
from typing import Any

from heartbeatd.adapter import DAY, MINUTE, FollowUp, Item, html_to_text
from heartbeatd_adapters.events.changes import Change, Owner
from heartbeatd_adapters.events.event import Event, damage
from heartbeatd_adapters.events.snapshot import Known, organizer
from heartbeatd_adapters.times import instant

_MAX_LISTED = 20
_REPLIES = {"needsAction": "none yet", "accepted": "yes", "tentative": "maybe", "declined": "no"}


def to_items(changes: Iterable[Change], owner: Owner, revision: str) -> list[Item]:
    """Build one item per meeting or series. `revision` gives a meeting that is moved back a new id."""
    threads: dict[str, list[Change]] = {}
    for change in changes:
        threads.setdefault(_thread(change.event), []).append(change)
    return [_item(thread, group, owner, revision) for thread, group in threads.items()]


def to_reminder(event: Event, meeting: Known, owner: Owner) -> Item:
    """Build a reminder. It has no thread, because a thread's cooldown could delay it past the start."""
    start = instant(meeting.start)
    facts = {"When": _when(meeting), "Join": event.get("hangoutLink")}
    return Item(
        id=f"reminder:{_thread(event)}:{start and int(start.timestamp())}",
        subject=meeting.title or "(no title)",
        text=_text(event, _facts(facts, event, meeting, owner)),
        sender="" if meeting.own else meeting.organizer,
        sender_name=organizer(event).get("displayName", ""),
        url=event.get("htmlLink", owner.link),
        to_me=True if owner.as_guest(event) else None,
        requested=True,
        degraded=damage(event),
    )


def invited_to(item: Item) -> str | None:
    """Return the id of the event whose invitation was unanswered when this item was built."""
    facts = item.text.partition("\n\n")[0].splitlines()
    is_open = f"Your reply: {_REPLIES['needsAction']}" in facts and not item.subject.startswith("Cancelled")
    return item.id.rpartition(":")[0] if item.thread and is_open else None


def answer_to(item: Item, event: Event, owner: Owner) -> FollowUp:
    """Say whether the owner has answered an invitation. An answer has no date, so a later edit's is used."""
    status, edited = owner.as_guest(event).get("responseStatus"), instant(event.get("updated", ""))
    if event.get("status") == "cancelled":
        return FollowUp("moot")
    if status == "needsAction":
        return FollowUp("nothing")
    if status not in _REPLIES:
        return FollowUp("unknown")
    return FollowUp("answered", edited if edited and item.at and edited > item.at else None)


def _thread(event: Event) -> str:
    """Return the id of the original series. An edit to "this and following" creates SERIES_RTIME."""
    return str(event.get("recurringEventId") or event["id"]).partition("_R")[0]


def _item(thread: str, changes: list[Change], owner: Owner, revision: str) -> Item:
    first, *others = changes
    event, after = first.event, first.after
    also = [f"Also {change.kind.lower()}: {_times(change)}" for change in others]
    if len(also) > _MAX_LISTED:
        also[_MAX_LISTED:] = [f"And {len(also) - _MAX_LISTED} more in this series."]
    facts = {
        "First meeting" if after.rule else "When": _times(first),
        "Repeats": " ".join(event.get("recurrence", ())),
    }
    lines = _facts(facts, event, after, owner) + also
    own = all(change.after.own for change in changes)
    if own:
        lines.append("You organize this, so it is your own edit unless a booking page or delegate made it.")
    state = repr((revision, [(change.event["id"], *change.after) for change in changes]))
    return Item(
        id=f"{event['id']}:{hashlib.sha256(state.encode()).hexdigest()[:12]}",
        subject=f"{first.kind} {'series' if after.rule else 'event'}: {after.title or '(no title)'}",
        text=_text(event, lines),
        sender="" if own else after.organizer,  # a VIP pattern for the company would match the owner
        sender_name=organizer(event).get("displayName", ""),
        at=instant(event.get("updated", "")),
        url=event.get("htmlLink", owner.link),
        thread=thread,
        to_me=True if owner.as_guest(event) else None,
        bulk=own,
        degraded=damage(event) if instant(after.start) else "its time could not be read",
    )


def _facts(first: dict[str, Any], event: Event, known: Known, owner: Owner) -> list[str]:
    reply = not known.own and _REPLIES.get(owner.as_guest(event).get("responseStatus", ""))
    facts = first | {"Where": event.get("location"), "Your reply": reply}
    return [f"{name}: {value}" for name, value in facts.items() if value]


def _text(event: Event, lines: list[str]) -> str:
    return "\n".join([*lines, "", _plain(event.get("description", ""))]).strip()


def _times(change: Change) -> str:
    was = f" (was {_when(change.before)})" if change.before and change.kind == "Moved" else ""
    return _when(change.after) + was


def _when(event: Known) -> str:
    start = instant(event.start)
    if not start:
        return "unknown"
    if "T" in event.start:
        return f"{start:%a %d %b %Y %H:%M %Z}, {event.seconds // MINUTE} min"
    days = event.seconds // DAY
    return f"{start:%a %d %b %Y}, {f'{days} days' if days > 1 else 'all day'}"


def _plain(description: str) -> str:
    """Convert a description to plain text. Google's editor writes HTML, and other clients do not."""
    return html_to_text(description) if re.search(r"(?i)</\w+>|<br\b", description) else description
