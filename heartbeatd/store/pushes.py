"""Stores which sources receive pushes, and the last push that each accepted."""

from collections.abc import Sequence
from sqlite3 import Connection
from typing import NamedTuple

from heartbeatd.store import kv

_SOURCES = "pushed_sources"


class LastPush(NamedTuple):
    id: str
    """The push's id, which its duplicates share."""
    content: str
    """A hash of the push's content."""
    first_at: float
    at: float


def register(db: Connection, sources: Sequence[str]) -> None:
    kv.put(db, kv.DAEMON, _SOURCES, sources)


def last_times(db: Connection) -> dict[str, float | None]:
    """Return the time of the last push for every source that receives pushes."""
    rows = db.execute(
        "SELECT name, json_extract(value, '$[#-1]') FROM marks WHERE seat = ? AND name GLOB 'last_push *'",
        (kv.DAEMON,),
    )
    times = {name.removeprefix("last_push "): at for name, at in rows}
    return {source: times.get(source) for source in kv.get(db, kv.DAEMON, _SOURCES) or ()}


def last(db: Connection, source: str) -> LastPush | None:
    found = kv.get(db, kv.DAEMON, f"last_push {source}")
    return LastPush(*found) if found else None


def save_last(db: Connection, source: str, push: LastPush) -> None:
    kv.put(db, kv.DAEMON, f"last_push {source}", push)
