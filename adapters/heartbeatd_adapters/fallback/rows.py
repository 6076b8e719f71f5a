"""The gate for rows: each row with an unseen id is an item."""

from dataclasses import dataclass

from heartbeatd.adapter import Context, Item, NeedsOperator
from heartbeatd_adapters.fallback.content import (
    MAX_ITEM_TEXT,
    Content,
    as_text,
    cut,
    digest,
    listed,
    storable,
)
from heartbeatd_adapters.fallback.settings import FallbackSettings

MAX_ROWS = 200_000
_MAX_GONE = 10_000
"""How many ids are remembered after their rows have gone."""
_LONGEST_HEADER = 300


@dataclass(frozen=True)
class SeenRows:
    view: str
    """A hash of the settings and origin that gave the rows. A different hash starts a new baseline."""
    field: str
    keys: str
    """The rows' hashes, separated by spaces, with the most recently present first."""
    room: int
    """How many keys to keep. It never shrinks, so one short reply cannot make a long list look new."""


def new_rows(
    content: Content, before: SeenRows | None, settings: FallbackSettings, context: Context, *, backfill: bool
) -> tuple[list[Item], SeenRows]:
    field = settings.id or ""
    rows = rows_of(content, field)
    view = digest(settings.identity(), settings.view(), content.origin)
    keys = [_key(row, field, view) for row in rows]
    room = len(rows) + _MAX_GONE
    if before is None or before.view != view:
        baseline = SeenRows(view, field, _joined(keys, room), room)
        return _items(rows, keys, field, context) if backfill else [], baseline

    seen = before.keys.split()
    known = set(seen)
    if before.field == field:
        fresh = [index for index, key in enumerate(keys) if key not in known]
        if not fresh:
            return [], before
    else:  # `id` was edited: its old field, while rows have it, tells one last time which are new
        comparable = rows if _any_has(rows, before.field) else []
        fresh = [index for index, row in enumerate(comparable) if _key(row, before.field, view) not in known]
    room = max(room, before.room)
    items = _items([rows[index] for index in fresh], [keys[index] for index in fresh], field, context)
    return items, SeenRows(view, field, _joined(keys + seen, room), room)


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
        return as_text(row)
    others = [f"{name}: {as_text(value)}" for name, value in row.items() if name != "text"]
    return "\n\n".join(filter(None, [cut(field_text(row, "text")), "\n".join(others)]))


def _items(rows: list[object], keys: list[str], field: str, context: Context) -> list[Item]:
    by_key: dict[str, list[object]] = {}
    for key, row in zip(keys, rows, strict=True):
        by_key.setdefault(key, []).append(row)
    return [row_item(key, alike, field, context) for key, alike in by_key.items()]


def row_item(key: str, alike: list[object], field: str, context: Context) -> Item:
    """Build one item from rows that share an id. The first row gives the subject, sender and URL."""
    row, *duplicates = alike
    subject, sender, url = (field_text(row, name).strip() for name in ("subject", "from", "url"))
    url = url if url.lower().startswith(("http://", "https://")) and len(url.split()) == 1 else ""
    display_name, _, address = sender.removesuffix(">").rpartition("<")
    rest = row
    if isinstance(row, dict):
        shown = ("from", "url" if url else None, "subject" if len(subject) <= _LONGEST_HEADER else None)
        rest = {name: value for name, value in row.items() if name not in shown}
    degraded = ""
    if not field_text(row, field):
        degraded = f'the row has no "{field}"' if isinstance(row, dict) else "the row is not a JSON object"
    texts = [_row_text(rest), *(_row_text(other) for other in duplicates if other != row)]
    return Item(
        id=key,
        subject=_header(subject) or f"New row in {context.name}",
        text=storable(cut("\n\n".join(texts), 2 * MAX_ITEM_TEXT)),
        sender=_header(address),
        sender_name=_header(display_name).strip('"'),
        url=storable(url),
        degraded=degraded,
    )


def _key(row: object, field: str, view: str) -> str:
    """Hash a row's id or, if it has none, its whole content."""
    id = field_text(row, field)
    return digest(view, field, id) if id else digest(view, as_text(row))


def _any_has(rows: list[object], field: str) -> bool:
    return any(field_text(row, field) for row in rows)


def field_text(row: object, name: str) -> str:
    value = row.get(name) if isinstance(row, dict) else None
    return "" if value is None else as_text(value)


def _header(text: str) -> str:
    return storable(" ".join(text[:_LONGEST_HEADER].split()))


def _joined(keys: list[str], most: int) -> str:
    return " ".join(list(dict.fromkeys(keys))[:most])
