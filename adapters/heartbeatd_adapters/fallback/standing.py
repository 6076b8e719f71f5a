"""Treats the output of an `expect_empty` source as a standing problem, with repeats and an all-clear."""

from dataclasses import replace
from datetime import datetime, timedelta

from heartbeatd.adapter import Changes, Context, Item
from heartbeatd_adapters.fallback.content import Content, digest
from heartbeatd_adapters.fallback.damping import Damping
from heartbeatd_adapters.fallback.diff import Snapshot, changed_text
from heartbeatd_adapters.fallback.settings import FallbackSettings

_PROBLEM = "expect_empty"


def standing_output(
    content: Content,
    snapshot: Snapshot,
    damped: Changes[Damping],
    told_at: datetime | None,
    settings: FallbackSettings,
    context: Context,
) -> tuple[list[Item], datetime | None]:
    """Return a poll's items, and when the output that stands was last reported."""
    now, found, stands = context.now(), damped.items, snapshot.digest != digest("")
    if stands and not found and told_at and is_due(told_at, now, settings.repeat):
        again, _ = changed_text(content, None, settings, context, backfill=False)
        found = [replace(item, id=digest(snapshot.revision, told_at.isoformat())) for item in again]
    items = [replace(item, problem=_PROBLEM) for item in found]
    if items or (stands and not told_at):
        told_at = now
    if told_at and not stands and not damped.cursor.held:  # merged changes must come before their all-clear
        return [*items, all_clear(_PROBLEM, snapshot.revision, context)], None
    return items, told_at


def all_clear(problem: str, revision: str, context: Context) -> Item:
    return Item(id=digest(revision, "clear"), subject=f"{context.name} is clear again", resolves=problem)


def is_due(told_at: datetime | None, now: datetime, repeat: timedelta) -> bool:
    """Return whether to repeat an alert. The slack stops a slightly early daily poll from skipping a day."""
    return told_at is None or abs(now - told_at) >= repeat - min(repeat / 100, timedelta(seconds=10))
