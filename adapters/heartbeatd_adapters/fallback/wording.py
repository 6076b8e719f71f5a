"""Words rows for a lock screen: a row as one line, and a source's `title` filled from its rows."""

import re
from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from typing import Annotated

from pydantic import AfterValidator, StringConstraints

from heartbeatd.adapter import NeedsOperator, scrub
from heartbeatd_adapters.fallback.content import Row, as_text, read_time, storable

_FIELD = re.compile(r"\{\s*([^{}\s][^{}]*?)\s*\}")
_COUNT = "count"
_NAMING = ("subject", "title", "name", "text")
_LISTED = 3
_LONGEST_VALUE = 80


def _template(title: str) -> str:
    if {"{", "}"} & set(_FIELD.sub("", title)):
        raise ValueError('a brace is unpaired or empty; write it like "{count} overdue: {customer}"')
    return title


Title = Annotated[str, StringConstraints(min_length=1, max_length=200), AfterValidator(_template)]


def fields_in(title: str) -> list[str]:
    return _FIELD.findall(title)


def filled(title: str | None, rows: Sequence[object]) -> str:
    """Fill a `title` from these rows. Return "" if there is none, or one of its fields has no value."""
    objects = [row for row in rows if isinstance(row, dict)]
    values = {name: listing(_value(row.get(name)) for row in objects) for name in fields_in(title or "")}
    if _COUNT in values and not any(_COUNT in row for row in objects):
        values[_COUNT] = f"{len(rows):,}"
    if not (title and all(values.values())):
        return ""
    return _FIELD.sub(lambda field: values[field[1]], title.replace("(s)", "s" * (len(rows) != 1)))


def title_problem(
    title: str | None, rows: Sequence[object], known: Sequence[str] = ()
) -> NeedsOperator | None:
    """Return the error if a `title` names a field that no row has. `known` fields exist without rows."""
    wanted = [name for name in fields_in(title or "") if name != _COUNT]
    names = set(known).union(*(row for row in rows if isinstance(row, dict))) if wanted else set()
    for name in wanted:
        if names and name not in names:
            close = get_close_matches(name, names, n=1)
            advice = f'did you mean "{close[0]}"?' if close else "correct it"
            return NeedsOperator(f'`title` names "{name}", which no row has; {advice}')
    return None


def listing(values: Iterable[str]) -> str:
    """Join the first few distinct values, and count the rest."""
    distinct = list(dict.fromkeys(filter(None, values)))
    more = len(distinct) - _LISTED
    return ", ".join(distinct[:_LISTED]) + f" and {more:,} more" * (more > 0)


def label(row: Row, id: str) -> str:
    """Return what a person would call a row: its name, else its id or its first words."""
    named = (_value(row.get(name)) for name in _NAMING)
    worded = (_value(value) for value in (row.get(id), *row.values()) if _is_words(value))
    return next(filter(None, (*named, *worded)), "") or _phrase(id, row.get(id))


def row_line(row: Row, id: str) -> str:
    """Write a row as one line that starts with its label. Empty fields are left out."""
    first = label(row, id)
    rest = (_phrase(name, value) for name, value in row.items() if _value(value) != first)
    return ": ".join(filter(None, (first, ", ".join(part for part in rest if part and part != first))))


def fields_line(row: Row) -> str:
    return ", ".join(filter(None, (_phrase(name, value) for name, value in row.items())))


def _phrase(name: str, value: object) -> str:
    text = _value(value)
    return text and f"{_value(name).replace('_', ' ')} {text}"


def _is_words(value: object) -> bool:
    return isinstance(value, str) and any(map(str.isalpha, value)) and not read_time(value)


def _value(value: object) -> str:
    if value is None or value in ([], {}):
        return ""
    if isinstance(value, bool):
        return "yes" if value else "no"
    parts = value if isinstance(value, list) else [value]
    text = ", ".join(f"{part:.12g}" if isinstance(part, float) else as_text(part) for part in parts)
    text = storable(" ".join(scrub(text).split()))
    return text if len(text) <= _LONGEST_VALUE else f"{text[: _LONGEST_VALUE - 1]}…"
