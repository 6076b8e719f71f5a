"""Rate-limits notifications: decides what may go to a destination now, and in how many messages."""

import math
from collections.abc import Sequence

from heartbeatd.base.units import HOUR, MINUTE
from heartbeatd.domain import Notification
from heartbeatd.notify.render import size

_URGENT_SHARE = 6
"""One in this many of an hour's messages is kept for VIPs and urgent sources."""
_HELD_AFTER = MINUTE
_MAX_MESSAGE = 24_000


def next_message(
    notes: Sequence[Notification],
    sent: Sequence[tuple[float, bool]],
    now: float,
    *,
    max_per_hour: int,
    fallback_after: float,
    gather: float,
) -> list[Notification] | float:
    """Return the notifications to send as one message, or the time to ask again.

    `sent` holds the time of each recent message, oldest first, and whether it was a fallback. With `gather`,
    fallbacks wait to be merged, since giving up on the agent releases several batches in a row.
    """
    sent = [message for message in sent if message[0] < now + MINUTE]  # or the clock was set back since
    this_hour = [at for at, _ in sent if at > now - HOUR]
    limit = max_per_hour - (0 if any(note.urgent for note in notes) else max_per_hour // _URGENT_SHARE)
    allowance = limit - len(this_hour)
    if allowance <= 0:
        return this_hour[-limit] + HOUR
    last_fallback = max((at for at, fallback in sent if fallback), default=-math.inf)
    gathered = min((note.created_at + gather for note in notes if note.kind == "fallback"), default=now)
    fallbacks_resume = max(last_fallback + fallback_after, gathered)
    ready = [note for note in notes if note.kind != "fallback" or fallbacks_resume <= now]
    if not ready:
        return fallbacks_resume
    held = any(now - note.created_at > _HELD_AFTER for note in ready)
    if len(ready) <= allowance and not held and all(note.kind != "fallback" for note in ready):
        return ready[:1]
    return _as_many_as_fit(ready)


def _as_many_as_fit(notes: list[Notification]) -> list[Notification]:
    merged, length = notes[:1], size(notes[0])
    for note in notes[1:]:
        if (length := length + size(note)) > _MAX_MESSAGE:
            break
        merged.append(note)
    return merged
