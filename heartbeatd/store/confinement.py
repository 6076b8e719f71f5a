"""Confines a connection to one seat's rows (row-level security), so that no query has to remember to.

The rules are derived from the schema, so they cover a table from the day that it is added. A row belongs to
the seat in its `seat` or `its_seat` column, or else to that of the row it refers to. Other tables are closed.
"""

import re
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from sqlite3 import Connection, Cursor
from typing import Any

from heartbeatd.store import access
from heartbeatd.store.database import open_for_command

_OTHER_SEAT = "that row belongs to another seat"
_SHARED = {
    "marks": """seat = '' AND (name IN ('timezone', 'pushed_sources', 'calendar_kinds')
                               OR name GLOB 'last_push *')""",
    "search_partitions": "1",
}
"""The daemon's own rows that a seat's reports need to read."""
_ORDERED_BY_ROWID = ("steps", "journal")
_INDEX_HINT = re.compile(r"\bINDEXED BY \w+")
# A full-text index holds only the ids of items, which say nothing until they are joined to `items`.
_TABLES = """
    SELECT name, type = 'table',
           (SELECT name FROM pragma_table_info(t.name, 'main') WHERE name IN ('seat', 'its_seat'))
    FROM main.sqlite_master t
    WHERE type IN ('table', 'view') AND name NOT GLOB 'sqlite_*' AND NOT EXISTS (
        SELECT 1 FROM main.sqlite_master v
        WHERE v.sql GLOB 'CREATE VIRTUAL *' AND (t.name = v.name OR t.name GLOB v.name || '_*'))"""
_PARENT = """SELECT "table", "from" FROM pragma_foreign_key_list(?, 'main')
             WHERE EXISTS (SELECT 1 FROM pragma_table_info("table", 'main') WHERE name = 'seat')"""


class OtherSeat(Exception):
    """A write would have added to another seat."""


class _ThroughViews(Connection):
    """Drops index hints, which SQLite refuses on a view. With the seat known, it picks a good index."""

    def execute(self, sql: str, parameters: Any = (), /) -> Cursor:
        return super().execute(_INDEX_HINT.sub("", sql), parameters)


@contextmanager
def open_for_seat(state_dir: Path, seat: str, *, for_agent: bool = False) -> Iterator[Connection]:
    """Open the database for reading, with each table hidden behind a view of this seat's rows.

    `for_agent` also leaves out of `items` those that must reach no model, so that no search can match them.
    """
    with open_for_command(state_dir, _ThroughViews) as db:
        for table, _, owned in _rules(db, seat):
            visible = owned.replace("ROW.", "its.") + (f" OR {_SHARED[table]}" if table in _SHARED else "")
            if for_agent and table == "items":
                visible += f" AND {access.readable(_literal(seat))}"
            columns = "*, rowid AS rowid" if table in _ORDERED_BY_ROWID else "*"
            db.execute(f"CREATE TEMP VIEW {table} AS SELECT {columns} FROM main.{table} its WHERE {visible}")
        yield db


@contextmanager
def writing_as(db: Connection, seat: str) -> Iterator[None]:
    """Within a transaction, skip changes to other seats' rows, and raise `OtherSeat` at an addition."""
    refuse = f"RAISE(ABORT, '{_OTHER_SEAT}')"
    guards = (("INSERT", "NEW", refuse), ("DELETE", "OLD", "RAISE(IGNORE)"))
    triggers = {}
    for table, is_table, owned in _rules(db, seat):
        for event, row, action in (*guards, ("UPDATE", "OLD", "RAISE(IGNORE)")) if is_table else ():
            checks = f"SELECT {action} WHERE NOT ({owned.replace('ROW.', f'{row}.')});"
            if event == "UPDATE":
                checks += f"SELECT {refuse} WHERE NOT ({owned.replace('ROW.', 'NEW.')});"
            triggers[f"confine_{event}_{table}"] = f"BEFORE {event} ON main.{table} BEGIN {checks} END"
    try:
        for name, definition in triggers.items():
            db.execute(f"CREATE TEMP TRIGGER {name} {definition}")
        yield
    except sqlite3.IntegrityError as error:
        if str(error) == _OTHER_SEAT:
            raise OtherSeat from None
        raise
    finally:
        for name in triggers:
            db.execute(f"DROP TRIGGER IF EXISTS temp.{name}")


def _rules(db: Connection, seat: str) -> list[tuple[str, bool, str]]:
    """Return each table or view, whether it is a table, and the test that the seat owns its row `ROW`."""
    name, rules = _literal(seat), []
    for table, is_table, column in db.execute(_TABLES).fetchall():
        if column:
            owned = f"ROW.{column} IS {name}"
        elif parent := db.execute(_PARENT, (table,)).fetchone():
            # Put this way round, it lets a delete cascade from a parent that has just gone.
            other = f"SELECT 1 FROM main.{parent[0]} p WHERE p.rowid = ROW.{parent[1]} AND p.seat != {name}"
            owned = f"NOT EXISTS ({other})"
        else:
            owned = "0"
        rules.append((table, is_table, owned))
    return rules


def _literal(text: str) -> str:
    """Write text as SQL, since views and triggers take no parameters. Hexadecimal needs no escaping."""
    return f"(x'{text.encode().hex()}' || '')"
