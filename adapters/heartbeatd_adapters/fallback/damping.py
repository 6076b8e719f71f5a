"""Merges the diffs of content that changes at every poll into one item an hour."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from heartbeatd.adapter import Changes, Context, Item
from heartbeatd_adapters.fallback.content import MAX_ITEM_TEXT, cut, digest
from heartbeatd_adapters.fallback.lines import BETWEEN_HUNKS

_DAMP_AFTER = 10
_SETTLED_AFTER = 3
_PERIOD = timedelta(hours=1)
_ROOM = MAX_ITEM_TEXT - 200
_SEPARATOR = f"\n{BETWEEN_HUNKS}\n"
_WORD = re.compile(r"\w+")


@dataclass(frozen=True)
class Held:
    since: datetime
    """When the last item was reported."""
    changes: int = 0
    hunks: tuple[str, ...] = ()
    """The hunks of every diff, oldest first. One diff from first to last would lose a reverted change."""
    left_out: int = 0
    url: str = ""


@dataclass(frozen=True)
class Damping:
    streak: int = 0
    """The number of consecutive polls that changed or, while `held` is set, that did not."""
    held: Held | None = None
    told: bool = False
    """Whether the owner has had the notice about damping, which is sent once."""


def damp(items: Sequence[Item], before: Damping, context: Context, *, changed: bool) -> Changes[Damping]:
    now, held = context.now(), before.held
    if held is None:
        streak = before.streak + 1 if changed else 0
        if streak < _DAMP_AFTER:
            return Changes(items, replace(before, streak=streak))
        notice = (
            f"it has changed on {_DAMP_AFTER} polls in a row, so its changes come as one item an hour "
            f"until it settles; `heartbeatd try {context.name}` suggests a `volatile` pattern for the noise"
        )
        return Changes(items, Damping(0, Held(now), told=True), notice="" if before.told else notice)

    for item in items:
        held = _with_diff(held, item)
    streak = 0 if changed else before.streak + 1
    if streak >= _SETTLED_AFTER:
        return Changes(merged(held, context), Damping(told=True))
    if held.changes and abs(now - held.since) >= _PERIOD:
        return Changes(merged(held, context), Damping(streak, Held(now), told=True))
    return Changes([], Damping(streak, held, told=True))


def merged(held: Held | None, context: Context) -> list[Item]:
    """Merge the held diffs into one item. Rare changes come first, as readers may see only the start."""
    if not (held and held.changes):
        return []
    parts = [held.hunks[at] for alike in sorted(_by_shape(held.hunks), key=len) for at in alike]
    if held.left_out:
        parts.append(f"({held.left_out:,} more did not fit)")
    times = "once more" if held.changes == 1 else f"{held.changes:,} times"
    return [
        Item(
            id=digest(held.since.isoformat(), *held.hunks),
            subject=f"{context.name} changed {times}",
            text=_SEPARATOR.join(parts),
            url=held.url,
            thread=context.name,
            requested=True,
        )
    ]


def _with_diff(held: Held, item: Item) -> Held:
    hunks = [*held.hunks, *(cut(hunk, _ROOM // 2) for hunk in item.text.split(_SEPARATOR))]
    kept = _thinned(hunks)
    return Held(held.since, held.changes + 1, kept, held.left_out + len(hunks) - len(kept), item.url)


def _thinned(hunks: Sequence[str]) -> tuple[str, ...]:
    """Keep the hunks that fit in an item: the latest of each shape first, then the next latest."""
    ranked = sorted((age, len(alike), at) for alike in _by_shape(hunks) for age, at in enumerate(alike[::-1]))
    kept, room = [], _ROOM
    for *_, at in ranked:
        if (size := len(hunks[at]) + len(_SEPARATOR)) <= room:
            kept.append(at)
            room -= size
    return tuple(hunks[at] for at in sorted(kept))


def _by_shape(hunks: Sequence[str]) -> list[list[int]]:
    """Group the positions of hunks that change the same place and differ only in numbers."""

    def masked(line: str) -> str:
        return line if line.startswith("  ") else _WORD.sub(lambda w: w[0] if w[0].isalpha() else "#", line)

    groups: dict[tuple[str, ...], list[int]] = {}
    for at, hunk in enumerate(hunks):
        groups.setdefault(tuple(map(masked, hunk.split("\n"))), []).append(at)
    return list(groups.values())
