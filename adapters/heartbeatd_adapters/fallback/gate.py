"""Chooses the gate that the settings ask for, and keeps its state in the cursor."""

from dataclasses import dataclass, field, replace
from datetime import datetime

from heartbeatd.adapter import Changes, ComparedText, Context, Item
from heartbeatd_adapters.fallback.content import Content, cut, decoded, digest, field_text, listed, storable
from heartbeatd_adapters.fallback.damping import Damping, damp, merged
from heartbeatd_adapters.fallback.diff import Snapshot, changed_text, is_reselected, unpack, without_volatile
from heartbeatd_adapters.fallback.judge import compiled
from heartbeatd_adapters.fallback.lines import describe_change
from heartbeatd_adapters.fallback.rows import SeenRows, new_rows
from heartbeatd_adapters.fallback.settings import FallbackSettings
from heartbeatd_adapters.fallback.standing import standing_output
from heartbeatd_adapters.fallback.threshold import Alarm, tripped_rows
from heartbeatd_adapters.fallback.unreadable import REPLACEMENT, marked
from heartbeatd_adapters.fallback.wording import title_problem

EDITED = "its keys now read the content in another way, so it took a new baseline"


@dataclass(frozen=True)
class Cursor:
    """The state of the gate in use. The others keep none, so switching gates starts a new baseline."""

    snapshot: Snapshot | None = None
    damping: Damping = field(default_factory=Damping)
    rows: SeenRows | None = None
    alarm: Alarm | None = None
    lost_bytes: str | None = None
    """The content's `lost_bytes`. It is None only in a cursor of format 1, which decoded otherwise."""
    lost_revision: str = ""
    """A hash chain through the changes of `lost_bytes`."""
    told_at: datetime | None = None
    """With `expect_empty`, when the output that stands was last reported."""


def is_format_1(cursor: Cursor | None) -> bool:
    return cursor is not None and cursor.lost_bytes is None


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
    found = _gated(content, cursor, settings, context)
    items, revision = list(found.items), cursor.lost_revision if cursor else ""
    if cursor and cursor.lost_bytes and content.lost_bytes not in ("", cursor.lost_bytes):
        revision = digest(revision, cursor.lost_bytes, content.lost_bytes)
        if not any(item.degraded for item in items) and (text := _unreadable_part(content, settings)):
            subject = f"{context.name} changed where it is unreadable"
            item = Item(id=revision, subject=subject, text=storable(cut(text)), url=content.url)
            items.append(marked(replace(item, thread=context.name, requested=True)))
    after = replace(found.cursor, lost_bytes=content.lost_bytes, lost_revision=revision)
    return replace(found, items=items, cursor=_moved(cursor or after, after))


def _unreadable_part(content: Content, settings: FallbackSettings) -> str:
    """Return the lines or rows in which different bytes may have been read alike."""
    if not settings.id:
        lines = without_volatile(content.text(), settings.volatile).split("\n")
        return "\n".join(line for line in lines if REPLACEMENT in line)
    fields = [settings.id, *(compiled(settings.where)[1] if settings.where else ())]
    rows = (row for row in listed(content.value) if any(REPLACEMENT in field_text(row, f) for f in fields))
    return "\n".join(map(decoded, rows))


def _gated(
    content: Content, cursor: Cursor | None, settings: FallbackSettings, context: Context
) -> Changes[Cursor]:
    backfill = cursor is None and context.backfill_since is not None
    before = cursor or Cursor()
    left_over = merged(before.damping.held, context) if settings.id else []
    bad_title = title_problem(settings.title, listed(content.value), content.fields)
    if settings.where:
        judged = tripped_rows(content, before.alarm, settings, context)
        after = Cursor(alarm=judged.cursor)
        problem = judged.problem or bad_title
        return Changes([*left_over, *judged.items], after, problem=problem, reading=judged.reading)
    if settings.id:
        found = new_rows(content, before.rows, settings, context, backfill=backfill)
        lost = found.lost_place or bool(cursor and not before.rows)
        after = Cursor(rows=found.cursor)
        notice = found.notice or EDITED * lost
        return Changes([*left_over, *found.items], after, problem=bad_title, notice=notice, lost_place=lost)
    items, snapshot = changed_text(content, before.snapshot, settings, context, backfill=backfill)
    changed = before.snapshot is not None and snapshot.digest != before.snapshot.digest
    damped = damp(items, before.damping, context, changed=changed)
    comparable = before.snapshot and not (changed and is_reselected(before.snapshot, snapshot, content))
    lost = bool(cursor) and not (comparable or settings.expect_empty)
    items, told_at = list(damped.items), None
    if settings.expect_empty:
        items, told_at = standing_output(content, snapshot, damped, before.told_at, settings, context)
    after = Cursor(snapshot, damped.cursor, told_at=told_at)
    return Changes(items, after, notice=EDITED if lost else damped.notice, lost_place=lost)


def unchanged(cursor: Cursor, context: Context) -> Changes[Cursor]:
    """Record a poll whose content is unchanged. With `where` or `told_at`, call `compare` instead."""
    if not (cursor.damping.streak or cursor.damping.held):  # nearly every poll
        return Changes([], cursor)
    damped = damp([], cursor.damping, context, changed=False)
    return Changes(damped.items, _moved(cursor, replace(cursor, damping=damped.cursor)))


def _moved(before: Cursor, after: Cursor) -> Cursor:
    return before if after == before else after
