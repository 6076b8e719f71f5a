"""Parses CSV, with any common separator, into rows."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice, zip_longest

from heartbeatd.adapter import NeedsOperator, Transient
from heartbeatd_adapters.fallback.content import MAX_BYTES, Content, Row, limit_parts
from heartbeatd_adapters.fallback.parsing import picked
from heartbeatd_adapters.fallback.settings import FallbackSettings

_SEPARATORS = ",;\t|"
_SAMPLE = 50
_EXCEL_HINT = re.compile(r'\A"?sep=.{1,2}[\r\n]+')
_MISSING = {"na", "n/a", "#n/a", "nan", "null", "none", "-"}
_NUMBER = (
    r"-?(0|[1-9]\d{{0,17}}|[1-9]\d{{0,2}}([{group} ']\d{{3}}){{1,5}})([{mark}]\d+)?([eE][-+]?\d{{1,2}})?"
)
_NUMBERS = {
    mark: re.compile(_NUMBER.format(mark=mark, group=group + "\xa0\u202f"), re.ASCII)
    for mark, group in (".,", ",.")
}

csv.field_size_limit(MAX_BYTES)


def read_csv(text: str, settings: FallbackSettings, rows: str | None = None) -> Content:
    """Parse CSV that has a header. A record with too many cells is kept as a string, like a bad JSON line."""
    if not text.strip() or text.lstrip().lower().startswith(("<!doctype", "<html")):
        got = "HTML, perhaps a login page" if text.strip() else "nothing"
        raise Transient(f"expected CSV but got {got}; check the source by hand")
    text, id = _EXCEL_HINT.sub("", text), "" if rows else settings.id or ""
    separator = max(_SEPARATORS, key=lambda each: _layout(text, each, id)[0])
    limit_parts(text.count(separator) + text.count("\n"))
    header, *records = islice(_records(text, separator, strict=True), _layout(text, separator, id)[1], None)
    names = _names(header, id)
    table: list[Row] = []
    malformed = []
    for record in records:
        if any(record[len(names) :]):
            malformed.append(separator.join(record))
        elif record != header:  # joined exports repeat it
            table.append({name: cell or None for name, cell in zip_longest(names, record[: len(names)])})
    if settings.where:  # elsewhere a cell stays as it was written
        for name in set(names) - {id}:
            _read_numbers(table, name, separator)
    if rows:
        chosen = picked(table, rows)
        return Content([*chosen, *malformed] if isinstance(chosen, list) else chosen)
    return Content([*table, *malformed], fields=tuple(names))


def _records(text: str, separator: str, *, strict: bool = False) -> Iterator[list[str]]:
    """Yield the records that are not empty. If `strict`, a quote that is never closed fails."""
    ended = False

    def lines() -> Iterator[str]:
        nonlocal ended
        yield from io.StringIO(text, newline="")
        ended = True

    line, reader = 1, csv.reader(lines(), delimiter=separator, skipinitialspace=True)
    for record in reader:
        if ended and strict:
            raise Transient(
                f"the CSV is cut off, or a quote on line {line} is never closed; check the source"
            )
        line = reader.line_num + 1
        if any(cells := [cell.strip() for cell in record]):
            yield cells


def _layout(text: str, separator: str, id: str) -> tuple[tuple[bool, bool, int, int], int]:
    """Return how well a separator fits, and the header's position, which is below any title."""
    records = list(islice(_records(text, separator), _SAMPLE))
    widths = Counter(map(len, records))
    width = max(widths, key=lambda each: (each > 1, widths[each], each), default=0)
    named = [at for at, record in enumerate(records) if id and id.lower() in map(str.lower, record)]
    full = [at for at, record in enumerate(records) if len(record) >= width and any(record[1:])]
    if not records:
        raise NeedsOperator("the CSV has no header; check the source by hand")
    start = next(iter([at for at in named if at in full] or named or full), 0)
    return (bool(named), len(records[start]) > 1, widths[width], width), start


def _names(header: list[str], id: str) -> list[str]:
    """Name the columns. An empty or repeated name gets its column's number."""
    while not header[-1]:
        header = header[:-1]
    names: dict[str, None] = {}
    for number, cell in enumerate(header, 1):
        name = id if id not in header and cell.lower() == id.lower() else " ".join(cell.split())
        names[name if name and name not in names else f"{name or 'column'} {number}"] = None
    return list(names)


def _read_numbers(table: list[Row], name: str, separator: str) -> None:
    """Convert a column's numbers. If its decimal mark is in doubt, those in doubt stay text."""
    cells = {cell for row in table if isinstance(cell := row[name], str)}
    point, comma = (
        {cell: _number(cell, mark) for cell in cells if _NUMBERS[mark].fullmatch(cell)} for mark in ".,"
    )
    numbers: dict[str, float | None] = {**point, **comma}
    only_point, only_comma = point.keys() - comma.keys(), comma.keys() - point.keys()
    for cell in point.keys() & comma.keys():
        if only_comma and not only_point:
            continue
        if (only_point and not only_comma) or separator == "," or (separator != ";" and "," not in cell):
            numbers[cell] = point[cell]
        elif point[cell] != comma[cell]:
            del numbers[cell]
    if numbers:
        numbers |= {cell: None for cell in cells if cell.lower() in _MISSING}
        for row in table:
            row[name] = numbers.get(str(row[name]), row[name])


def _number(cell: str, mark: str) -> float:
    plain = re.sub(rf"[^-+\deE{mark}]", "", cell).replace(",", ".")
    return int(plain) if plain.lstrip("-").isdigit() else float(plain)
