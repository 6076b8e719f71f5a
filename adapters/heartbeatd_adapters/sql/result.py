"""Converts a query's rows to JSON values, within size limits."""

from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import timedelta
from decimal import Decimal

from heartbeatd.adapter import MIB, NeedsOperator
from heartbeatd_adapters.fallback.content import MAX_BYTES, Content, Row, describe_binary
from heartbeatd_adapters.fallback.rows import MAX_ROWS

_SMALLEST_VALUE = 8  # bytes counted for any value, a null too


def only_reading() -> NeedsOperator:
    return NeedsOperator("`query` must be one SELECT statement that only reads; correct it")


class Result:
    def __init__(self, columns: Iterable[str], origin: str) -> None:
        self._columns, self._origin = tuple(columns), origin
        self._rows: list[Row] = []
        self._size = 0
        if twice := [name for name, count in Counter(self._columns).items() if count > 1]:
            raise NeedsOperator(f'`query` gives two columns named "{twice[0]}"; rename one with AS')

    def add(self, rows: Iterable[Sequence[object]]) -> None:
        for row in rows:
            self._rows.append(dict(zip(self._columns, map(self._plain, row), strict=True)))
            self._size += _SMALLEST_VALUE * len(row)
            if len(self._rows) > MAX_ROWS or self._size > MAX_BYTES:
                raise NeedsOperator(
                    f"`query` gives over {MAX_ROWS:,} rows or {MAX_BYTES // MIB} MiB; ask for less"
                )

    def content(self) -> Content:
        return Content(self._rows, fields=self._columns, origin=self._origin)

    def _plain(self, value: object) -> object:
        if value is None or isinstance(value, (int, float)):
            return value
        if isinstance(value, str):
            self._size += len(value)
            return value
        if isinstance(value, Decimal):
            is_whole = value.is_finite() and abs(value) < 10**99 and value == int(value)
            return int(value) if is_whole else float(value)
        if isinstance(value, timedelta):
            return value.total_seconds()
        if isinstance(value, list):
            return [self._plain(inner) for inner in value]
        text = describe_binary(value) if isinstance(value, bytes) else str(value)
        self._size += len(text)
        return value if isinstance(value, dict) else text
