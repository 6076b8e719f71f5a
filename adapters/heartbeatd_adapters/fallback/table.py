"""Parses CSV, with any common separator, into rows."""

import csv
import io
import re
import unicodedata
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
_FENCE = re.compile(r"\A\s*```\w*\s|^```\s*\Z", re.MULTILINE)
_NEGATIVE = re.compile(r"\((.+)\)|(.+)-")
_MISSING = {"na", "n/a", "#n/a", "nan", "null", "none", "-"}
_NUMBER = (
    r"-?(0|[1-9]\d{{0,17}}|[1-9]\d{{0,2}}([{group} ']\d{{3}}){{1,5}})([{mark}]\d+)?([eE][-+]?\d{{1,2}})?"
)
_NUMBERS = {
    mark: re.compile(_NUMBER.format(mark=mark, group=group), re.ASCII) for mark, group in (".,", ",.")
}

csv.field_size_limit(MAX_BYTES)


def read_csv(text: str, settings: FallbackSettings, rows: str | None = None) -> Content:
    """Parse CSV that has a header. A record with too many cells is kept as a string, like a bad JSON line."""
    if not text.strip() or text.lstrip().lower().startswith(("<!doctype", "<html")):
        got = "HTML, perhaps a login page" if text.strip() else "nothing"
        raise Transient(f"expected CSV but got {got}; check the source by hand")
    text, id = _EXCEL_HINT.sub("", _FENCE.sub("", text)), "" if rows else settings.id or ""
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
        _read_numbers(table, [name for name in names if name != id], separator)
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


def _read_numbers(table: list[Row], names: list[str], separator: str) -> None:
    """Convert the cells that are numbers. One whose decimal mark the table leaves in doubt stays text."""
    cells = {cell: _plain(cell) for row in table for name in names if isinstance(cell := row[name], str)}
    point, comma = (
        {cell: _number(plain, mark) for cell, plain in cells.items() if _NUMBERS[mark].fullmatch(plain)}
        for mark in ".,"
    )
    has_point, has_comma = bool(point.keys() - comma.keys()), bool(comma.keys() - point.keys())
    numbers = point | comma
    for cell in point.keys() & comma.keys():
        usual = separator == "," or (separator != ";" and "," not in cell)
        if has_point != has_comma:
            numbers[cell] = (point if has_point else comma)[cell]
        elif usual:
            numbers[cell] = point[cell]
        elif point[cell] != comma[cell]:
            del numbers[cell]
    for name in names:
        if any(row[name] in numbers for row in table):
            for row in table:
                cell = str(row[name])
                row[name] = None if cell.lower() in _MISSING else numbers.get(cell, row[name])


def _plain(cell: str) -> str:
    """Remove a currency sign, and write a negative number with a leading hyphen."""
    cell = unicodedata.normalize("NFKC", cell).replace("\u2212", "-")
    cell = re.sub("[$€£¥]", "", cell).strip()
    negative = _NEGATIVE.fullmatch(cell)
    return f"-{negative[1] or negative[2]}" if negative else cell


def _number(cell: str, mark: str) -> float:
    plain = re.sub(rf"[^-+\deE{mark}]", "", cell).replace(",", ".")
    return int(plain) if plain.lstrip("-").isdigit() else float(plain)
