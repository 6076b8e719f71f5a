"""Decides what may go to a destination now: quiet hours, the hourly limit, and the gap between fallbacks.

The limit is a token bucket, so a burst is followed by short waits and never by a long silence. Notifications
with a priority have a second bucket of the same size.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from heartbeatd.base.units import HOUR, MINUTE
from heartbeatd.domain import Hold, Notification, Priority, Sent

MAX_POSTS = 3
_BURST = 5 / 12
"""The share of an hour's messages that may go at once."""
_KEPT_FROM_KEYWORDS = 2 / 5
"""The share of the second bucket that keyword hits cannot use, since anyone can write a keyword."""
_MERGE_AFTER = MINUTE


class Bucket:
    """One allowance. With its burst and its refills, no hour has more than `max_per_hour` posts."""

    def __init__(self, name: str, max_per_hour: int, sent: Sequence[Sent]) -> None:
        self.name = name
        self.size = math.ceil(max_per_hour * _BURST)
        self._refill = HOUR / (max_per_hour - self.size + 1)
        last = next((one for one in reversed(sent) if one.allowance == name), None)
        # The limit may have been raised since.
        self.refilled_at = min(last.refilled_at, last.at + self.size * self._refill) if last else 0

    def free_at(self, tokens: int) -> float:
        """Return when it will hold this many tokens."""
        return self.refilled_at - (self.size - tokens) * self._refill if tokens <= self.size else math.inf

    def tokens(self, now: float) -> int:
        return self.size - math.ceil(max(self.refilled_at - now, 0) / self._refill - 1e-6)

    def counted(self, now: float, *, fallback: bool) -> Sent:
        """Return the record of a post that takes a token now."""
        return Sent(now, fallback, self.name, max(self.refilled_at, now) + self._refill)


class Message(NamedTuple):
    notes: list[Notification]
    bucket: Bucket
    max_posts: int
    sent: int = 0
    """How many of its posts have gone."""
    is_split: bool = False

    @property
    def can_split(self) -> bool:
        """Whether some of its notifications can go first, and leave a token for the others."""
        return len(self.notes) > 1 and not self.sent and (self.is_split or self.max_posts > 1)


class Pacer:
    """One destination's limits at one moment."""

    def __init__(
        self,
        sent: Sequence[Sent],
        now: float,
        *,
        max_per_hour: int,
        quiet_until: float | None,
        fallback_after: float,
        gather: float,
    ) -> None:
        """Fallbacks wait to `gather`, since an agent that is given up on frees several batches in a row."""
        sent = [one for one in sent if one.at < now + MINUTE]  # the rest predate a clock that was set back
        self._now, self._quiet_until, self._gather = now, quiet_until, gather
        self._ordinary, self._second = (Bucket(name, max_per_hour, sent) for name in ("ordinary", "priority"))
        self._unlimited = Bucket("released", max_per_hour, ())
        self._kept = math.ceil(self._second.size * _KEPT_FROM_KEYWORDS)
        self._fallbacks_resume = max((one.at + fallback_after for one in sent if one.fallback), default=0)

    def hold(self, note: Notification) -> Hold | None:
        """Return what keeps a notification waiting longest, or None if it may go now."""
        if note.released:
            return None
        holds = [Hold(min(b.free_at(kept + 1) for b, kept in self._buckets(note)), "the hourly limit")]
        if self._quiet_until and not note.urgent:
            holds.append(Hold(self._quiet_until, "quiet hours"))
        if note.kind == "fallback" and not note.priority:
            gathered = note.created_at + self._gather if note.created_at <= self._now else 0
            holds.append(Hold(max(self._fallbacks_resume, gathered), "the gap between plain deliveries"))
        return longest if (longest := max(holds)).until > self._now else None

    def next_message(self, ready: Sequence[Notification]) -> Message:
        """Choose from notifications that nothing holds, which come with the highest priority first.

        They go one at a time while there is a token for each. After that they merge, as all-clears do.
        """
        first, now = ready[0], self._now
        bucket, kept = next((b, kept) for b, kept in self._buckets(first) if b.free_at(kept + 1) <= now)
        notes = [note for note in ready if (bucket, kept) in self._buckets(note)]
        tokens = max(bucket.tokens(now) - kept, 1)
        merged = any(n.kind == "fallback" or n.released or now - n.created_at > _MERGE_AFTER for n in notes)
        all_clears = [note for note in notes if note.low and note.kind == "wake"]
        alone = all_clears if first in all_clears else [first]
        return Message(notes if merged or len(notes) > tokens else alone, bucket, min(tokens, MAX_POSTS))

    def _buckets(self, note: Notification) -> list[tuple[Bucket, int]]:
        """Return the buckets that a notification may draw on, each with the tokens that it must leave."""
        if note.released:
            return [(self._unlimited, 0)]
        second = [(self._second, self._kept if note.priority == Priority.KEYWORD else 0)]
        return [*(second if note.priority else ()), (self._ordinary, 0)]
