"""Evaluates `where` and `severe` over rows, in an SQLite database that lives for one poll."""

import sqlite3
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from difflib import get_close_matches
from functools import lru_cache

from heartbeatd.adapter import NeedsOperator
from heartbeatd_adapters.fallback.content import MAX_BYTES, Row, as_text, read_time, storable
from heartbeatd_adapters.fallback.expression import Expression, is_quantity, quoted, shown

_MAX_CPU_SECONDS = 10
_POSITION = quoted("row #")


@dataclass(frozen=True)
class Judgement:
    matching: dict[str, list[int]]
    """For each config key, the positions of the rows that match it."""
    faulty: dict[str, list[int]]
    """For each config key, the positions of the rows that could not be judged. They do not match."""
    problem: str


@lru_cache(maxsize=4096)
def compiled(text: str) -> tuple[Expression, list[str]]:
    """Parse an expression and list the fields that it reads, or raise ValueError.

    The fields come from SQLite's errors, which name one missing column at a time.
    """
    try:
        expression, fields = Expression(text), list[str]()
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    while True:
        try:
            with _table(fields, []) as db:
                db.execute(f"SELECT 1 FROM rows WHERE {expression.sql}")
                db.execute(f"SELECT {_first_fault(expression)} FROM rows")
            return expression, fields
        except sqlite3.Error as error:
            _, missing, field = str(error).partition("no such column: ")
            if not missing:
                raise ValueError(
                    f'not an SQL expression such as "used > 90" ({error}); '
                    "a field named like an SQL word, or with a dash or space, needs double quotes"
                ) from None
            if field in fields:
                raise ValueError(
                    f"{field} reaches into a field; write it like a ->> 'b', or flatten it with `rows`"
                ) from None
            fields.append(field)


def judge(conditions: Mapping[str, str], rows: Sequence[Row], known: Iterable[str]) -> Judgement:
    """Evaluate each config key's condition on the rows. `known` fields exist even without rows."""
    names = set(known).union(*rows)
    fields = {
        key: [_named(field, names, key) for field in compiled(text)[1]] for key, text in conditions.items()
    }
    matching, faulty, problem = {}, {}, ""
    with _table(set().union(*fields.values()), rows) as db:
        for key, text in conditions.items():
            expression = compiled(text)[0]
            try:
                checked = f"SELECT {_POSITION}, {_first_fault(expression)} `fault #` FROM rows"
                faults = dict(db.execute(f"{checked} WHERE `fault #` NOTNULL"))
                empty = next(_always_null(db, expression, fields[key], rows), None)
                found = db.execute(f"SELECT {_POSITION} FROM rows WHERE {expression.sql}").fetchall()
            except sqlite3.Error as error:  # its message may quote a row
                raise NeedsOperator(
                    f"`{key}` takes too long on these rows; make it simpler"
                    if getattr(error, "sqlite_errorcode", 0) == sqlite3.SQLITE_INTERRUPT
                    else f"`{key}` cannot be applied to these rows; check what its functions are given"
                ) from None
            matching[key] = [position for (position,) in found if position not in faults]
            if faults:
                problem = problem or f"`{key}` {list(expression.faults.values())[min(faults.values())]}"
            if empty:
                problem = problem or (
                    f"`{key}` reads {shown(empty)}, which is null in every row; correct it, "
                    f"or allow for that with {shown(f'{empty} is not null and ...')} or coalesce()"
                )
            all_faulty = empty and not matching[key]
            faulty[key] = list(range(len(rows)) if all_faulty else faults)
    return Judgement(matching, faulty, problem)


def nearest(text: str, rows: Sequence[Row], most: int) -> list[Row]:
    expression, fields = compiled(text)
    names = set[str]().union(*rows)
    with _table({_find_field(field, names) or field for field in fields}, rows) as db:
        order = f"{expression.sql} IS TRUE DESC, {expression.distance}"
        try:
            ranked = db.execute(f"SELECT {_POSITION} FROM rows ORDER BY {order} LIMIT {most}")
            return [rows[at] for (at,) in ranked]
        except sqlite3.Error:  # ranking evaluates parts that judging could skip
            return list(rows[:most])


def _first_fault(expression: Expression) -> str:
    """Return SQL for the index in `expression.faults` of a row's first fault, or null."""
    cases = (f"WHEN {fault} THEN {number}" for number, fault in enumerate(expression.faults))
    return f"CASE WHEN 0 THEN NULL {' '.join(cases)} END"


def _find_field(field: str, names: set[str]) -> str | None:
    """Find a field's name, ignoring case as SQL does."""
    return field if field in names else min((n for n in names if n.lower() == field.lower()), default=None)


def _named(field: str, names: set[str], key: str) -> str:
    if (name := _find_field(field, names)) or not names:
        return name or field.lower()
    close = get_close_matches(field, names, n=1)
    advice = (
        f'did you mean "{close[0]}"?' if close else "correct it, or put it in single quotes if it is text"
    )
    raise NeedsOperator(f'`{key}` names "{field}", which no row has; {advice}')


def _always_null(
    db: sqlite3.Connection, expression: Expression, fields: list[str], rows: Sequence[Row]
) -> Iterator[str]:
    """Yield the fields and JSON lookups that are null in every row, which suggests a misspelt name."""

    def is_ever_given(sql: str) -> bool:
        return bool(db.execute(f"SELECT 1 FROM rows WHERE ({sql}) NOTNULL LIMIT 1").fetchone())

    for field in fields:
        if rows and all(row.get(field) is None for row in rows) and not expression.expects_null(field):
            yield field
    for reach, json in expression.reaches.items():
        if not expression.expects_null(reach) and is_ever_given(json) and not is_ever_given(reach):
            yield reach


@contextmanager
def _table(fields: Iterable[str], rows: Sequence[Row]) -> Iterator[sqlite3.Connection]:
    fields = list({field.lower(): field for field in fields}.values())
    columns = "".join(f", {quoted(field)} COLLATE timely" for field in fields)
    values = ([_bindable(row.get(field)) for row in rows] for field in fields)
    with closing(sqlite3.connect(":memory:")) as db:
        db.create_collation("timely", _in_time_order)
        db.create_function(is_quantity.__name__, 1, is_quantity, deterministic=True)
        db.execute(f"CREATE TABLE rows ({_POSITION} INTEGER PRIMARY KEY{columns}) WITHOUT ROWID")
        insert = f"INSERT INTO rows VALUES (?{', ?' * len(fields)})"
        db.executemany(insert, zip(range(len(rows)), *values, strict=True))
        db.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, 2 * MAX_BYTES)
        deadline = time.thread_time() + _MAX_CPU_SECONDS
        db.set_progress_handler(lambda: time.thread_time() > deadline, 2000)
        yield db


def _bindable(value: object) -> object:
    if isinstance(value, int):
        return value if abs(value) < 2**63 else float(value)
    return value if value is None or isinstance(value, float) else storable(as_text(value))


def _in_time_order(one: str, other: str) -> int:
    """Collate times chronologically. As text, 2027-03-01T09:00Z would follow 2027-03-01 10:00."""
    first = read_time(one) if one[4:5] == other[4:5] == "-" else None
    if first and (second := read_time(other)):
        return (first > second) - (first < second)
    return (one > other) - (one < other)
