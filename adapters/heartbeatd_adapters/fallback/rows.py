"""The gate for rows: each row with an unseen id is an item."""

from collections.abc import Sequence
from dataclasses import dataclass

from heartbeatd.adapter import MIB, Changes, Context, Item, NeedsOperator, scrub
from heartbeatd_adapters.fallback.content import (
    MAX_SEARCHED,
    Content,
    as_text,
    cut,
    decoded,
    digest,
    field_text,
    listed,
    storable,
)
from heartbeatd_adapters.fallback.ids import aliases
from heartbeatd_adapters.fallback.settings import FallbackSettings
from heartbeatd_adapters.fallback.unreadable import marked
from heartbeatd_adapters.fallback.wording import fields_line, filled, label

MAX_ROWS = 200_000
_MAX_GONE = 10_000
"""How many ids are remembered after their rows have gone."""
_LONGEST_HEADER = 300
_SUMMARY = 1000
_BOOKKEEPING = ("id", "updated")
_SAMPLED = 10
_WHOLESALE = 100
_OTHER_ROWS = "it lists other rows than before, so it took a new baseline"


@dataclass(frozen=True)
class SeenRows:
    view: str
    """A hash of the settings and origin that gave the baseline. It is part of every key."""
    field: str
    keys: str
    """The rows' hashes, separated by spaces, with the most recently present first."""
    room: int
    """How many keys to keep. It never shrinks, so one short reply cannot make a long list look new."""
    basis: str = ""
    """A hash of the settings and origin at the last poll, if they are no longer those of `view`."""
    sample: tuple[str, ...] = ()
    """The marks of a few rows, by which the listing is recognized after an edit or a move."""


def new_rows(
    content: Content, before: SeenRows | None, settings: FallbackSettings, context: Context, *, backfill: bool
) -> Changes[SeenRows]:
    field = settings.id or ""
    rows = rows_of(content, field)
    basis = digest(settings.identity(), settings.view(), content.origin)
    room = len(rows) + _MAX_GONE

    def baseline() -> tuple[list[str], SeenRows]:
        keys = [_key(row, field, basis) for row in rows]
        return keys, SeenRows(basis, field, _joined(keys, room), room, sample=sample_of(rows, field))

    if before is None:
        keys, start = baseline()
        if backfill and context.recovering:
            return Changes(_as_one(rows, keys, context), start)
        return Changes(_items(rows, keys, settings, context) if backfill else [], start)

    seen, view = before.keys.split(), before.view
    known, edited = set(seen), basis != (before.basis or view)
    keys = [_key(row, field, view) for row in rows]
    if before.field == field:
        fresh = [index for index, key in enumerate(keys) if key not in known]
        if fresh:
            also = aliases(content, field)
            fresh = [
                index
                for index in fresh
                if known.isdisjoint(digest(view, field, id) for id in also(field_text(rows[index], field)))
            ]
        if not (fresh or edited or content.earlier) and (before.sample or not rows):
            return Changes([], before)
    else:  # `id` was edited: its old field, while rows have it, tells one last time which are new
        comparable = rows if _any_has(rows, before.field) else []
        fresh = [index for index, row in enumerate(comparable) if _key(row, before.field, view) not in known]
        if rows and not comparable:
            return Changes([], baseline()[1], notice=_OTHER_ROWS, lost_place=True)
    fresh_rows, fresh_keys = [rows[index] for index in fresh], [keys[index] for index in fresh]

    if edited and seen:
        recognized = holds_any(rows, before.field, before.sample) if before.sample else len(fresh) < len(rows)
        if not recognized:  # its ids may mean other things, so none of them stays known
            items = _as_one(fresh_rows, fresh_keys, context)
            return Changes(items, baseline()[1], notice=_OTHER_ROWS if rows else "", lost_place=bool(rows))
    replaced = len(fresh) == len(rows) and min(len(rows), len(seen)) > _WHOLESALE
    room = max(room, before.room)
    after = SeenRows(view, field, _joined(keys + seen, room), room, basis, sample_of(rows, field))
    if replaced or (edited and len(fresh) > _WHOLESALE):
        notice = f"{len(fresh):,} rows were new at once, and came as one item"
        return Changes(_as_one(fresh_rows, fresh_keys, context), after, notice=notice, lost_place=True)
    return Changes(_items(fresh_rows, fresh_keys, settings, context), after)


def sample_of(rows: Sequence[object], field: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(_mark(row, field) for row in (*rows[:_SAMPLED], *rows[-_SAMPLED:])))


def holds_any(rows: Sequence[object], field: str, sample: Sequence[str]) -> bool:
    return not set(sample).isdisjoint(_mark(row, field) for row in rows)


def _mark(row: object, field: str) -> str:
    """Hash a row's id and its longest text. Ids alone match by chance, and whole rows change too often."""
    texts = [value for value in row.values() if isinstance(value, str)] if isinstance(row, dict) else []
    return digest(field_text(row, field), max(texts, key=len, default=""))


def _as_one(rows: list[object], keys: list[str], context: Context) -> list[Item]:
    """Build one item for a listing that changed wholesale."""
    if not rows:
        return []
    item = Item(
        id=digest("wholesale", *keys),
        subject=f"{context.name} lists {len(rows):,} unfamiliar row{'' if len(rows) == 1 else 's'}",
        text=storable(cut("\n\n".join(map(_row_text, rows)), MIB)),
        summary="\n".join(fields_line(row) for row in rows[:_SAMPLED] if isinstance(row, dict)),
        requested=True,
    )
    return [marked(item)]


def rows_of(content: Content, field: str) -> list[object]:
    rows = listed(content.value)
    if len(rows) > MAX_ROWS:
        raise NeedsOperator(f"there are over {MAX_ROWS:,} rows; ask for fewer")
    if content.fields and field not in content.fields:
        raise NeedsOperator(f'there is no column "{field}"; set `id` to one of {", ".join(content.fields)}')
    if rows and not _any_has(rows, field):
        raise NeedsOperator(f'no row has a value for "{field}"; correct `id`, or point `rows` at the list')
    return rows


def _row_text(row: object) -> str:
    if not isinstance(row, dict):
        return decoded(row)
    others = [f"{name}: {decoded(value)}" for name, value in row.items() if name != "text"]
    return "\n\n".join(
        filter(None, [decoded(row["text"]) if field_text(row, "text") else "", "\n".join(others)])
    )


def _items(rows: list[object], keys: list[str], settings: FallbackSettings, context: Context) -> list[Item]:
    by_key: dict[str, list[object]] = {}
    for key, row in zip(keys, rows, strict=True):
        by_key.setdefault(key, []).append(row)
    return [row_item(key, alike, settings.id or "", settings.title, context) for key, alike in by_key.items()]


def row_item(key: str, alike: list[object], field: str, title: str | None, context: Context) -> Item:
    """Build one item from rows that share an id. The first row gives the subject, sender and URL."""
    row, *duplicates = alike
    subject, sender, url = (field_text(row, name).strip() for name in ("subject", "from", "url"))
    url = url if url.lower().startswith(("http://", "https://")) and len(url.split()) == 1 else ""
    display_name, _, address = sender.removesuffix(">").rpartition("<")
    rest, own_title = row, filled(title, [row])
    if isinstance(row, dict):
        in_header = len(subject) <= _LONGEST_HEADER and not own_title
        shown = ("from", "url" if url else None, "subject" if in_header else None)
        rest = {name: value for name, value in row.items() if name not in shown}
    degraded = ""
    if not field_text(row, field):
        degraded = f'the row has no "{field}"' if isinstance(row, dict) else "the row is not a JSON object"
    texts = [_row_text(rest), *(_row_text(other) for other in duplicates if other != row)]
    called = summary = ""
    if isinstance(row, dict):
        called = "" if subject or own_title else label(row, field)
        left_out = ("from", "url", "text", "subject", *(_BOOKKEEPING if subject else ()))
        untold = {name: value for name, value in row.items() if name not in left_out and value != called}
        words = (subject * bool(own_title), cut(field_text(row, "text"), _SUMMARY), fields_line(untold))
        summary = " · ".join(filter(None, words))
    item = Item(
        id=key,
        subject=own_title or _header(subject) or f"New row in {context.name}",
        generic_subject=bool(own_title or not subject),
        title=own_title or (called and f"New in {context.name}: {called}"),
        summary=storable(cut(summary, _SUMMARY)),
        text=storable(cut("\n\n".join(texts), MAX_SEARCHED)),
        sender=_header(address),
        sender_name=_header(display_name).strip('"'),
        url=storable(url),
        degraded=degraded,
    )
    return marked(item)


def _key(row: object, field: str, view: str) -> str:
    """Hash a row's id or, if it has none, its whole content."""
    id = field_text(row, field)
    return digest(view, field, id) if id else digest(view, as_text(row))


def _any_has(rows: list[object], field: str) -> bool:
    return any(field_text(row, field) for row in rows)


def _header(text: str) -> str:
    return storable(" ".join(scrub(text)[:_LONGEST_HEADER].split()))


def _joined(keys: list[str], most: int) -> str:
    return " ".join(list(dict.fromkeys(keys))[:most])
