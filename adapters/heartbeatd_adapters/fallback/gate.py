"""Chooses the gate that the settings ask for, and keeps its state in the cursor."""

from dataclasses import dataclass, field, replace

from heartbeatd.adapter import Changes, ComparedText, Context
from heartbeatd_adapters.fallback.content import Content, listed
from heartbeatd_adapters.fallback.damping import Damping, damp, merged
from heartbeatd_adapters.fallback.diff import Snapshot, changed_text, is_reselected, unpack
from heartbeatd_adapters.fallback.lines import describe_change
from heartbeatd_adapters.fallback.rows import SeenRows, new_rows
from heartbeatd_adapters.fallback.settings import FallbackSettings
from heartbeatd_adapters.fallback.threshold import Alarm, tripped_rows
from heartbeatd_adapters.fallback.wording import title_problem

EDITED = "its keys now read the content in another way, so it took a new baseline"


@dataclass(frozen=True)
class Cursor:
    """The state of the gate in use. The others keep none, so switching gates starts a new baseline."""

    snapshot: Snapshot | None = None
    damping: Damping = field(default_factory=Damping)
    rows: SeenRows | None = None
    alarm: Alarm | None = None


def compared_text(cursor: Cursor) -> ComparedText | None:
    """Implement `Adapter.compared_text` for a source that uses these gates."""
    if not (snapshot := cursor.snapshot):
        return None
    return ComparedText(
        digest=snapshot.digest,
        volatile=snapshot.volatile,
        expect_empty=snapshot.expect_empty,
        without=lambda volatile: unpack(snapshot, volatile),
        diff=describe_change,
    )


def compare(
    content: Content, cursor: Cursor | None, settings: FallbackSettings, context: Context
) -> Changes[Cursor]:
    """Return the items that are new in `content`. This can take seconds, so call it in a thread."""
    backfill = cursor is None and context.backfill_since is not None
    before = cursor or Cursor()
    left_over = merged(before.damping.held, context) if settings.id else []
    bad_title = title_problem(settings.title, listed(content.value), content.fields)
    if settings.where:
        judged = tripped_rows(content, before.alarm, settings, context)
        after = _moved(before, Cursor(alarm=judged.cursor))
        problem = judged.problem or bad_title
        return Changes([*left_over, *judged.items], after, problem=problem, reading=judged.reading)
    if settings.id:
        found = new_rows(content, before.rows, settings, context, backfill=backfill)
        lost = found.lost_place or bool(cursor and not before.rows)
        after = _moved(before, Cursor(rows=found.cursor))
        notice = found.notice or EDITED * lost
        return Changes([*left_over, *found.items], after, problem=bad_title, notice=notice, lost_place=lost)
    items, snapshot = changed_text(content, before.snapshot, settings, context, backfill=backfill)
    changed = before.snapshot is not None and snapshot.digest != before.snapshot.digest
    damped = damp(items, before.damping, context, changed=changed)
    comparable = before.snapshot and not (changed and is_reselected(before.snapshot, snapshot, content))
    lost = bool(cursor) and not (comparable or settings.expect_empty)
    after = _moved(before, Cursor(snapshot, damped.cursor))
    return Changes(damped.items, after, notice=EDITED if lost else damped.notice, lost_place=lost)


def unchanged(cursor: Cursor, context: Context) -> Changes[Cursor]:
    """Record a poll whose content is known to be unchanged. With `where`, call `compare` instead."""
    if not (cursor.damping.streak or cursor.damping.held):  # nearly every poll
        return Changes([], cursor)
    damped = damp([], cursor.damping, context, changed=False)
    return Changes(damped.items, _moved(cursor, replace(cursor, damping=damped.cursor)))


def _moved(before: Cursor, after: Cursor) -> Cursor:
    return before if after == before else after
