"""Stores every accepted config byte for byte. An unchanged file is stored only once."""

import json
from collections.abc import Sequence
from pathlib import Path
from sqlite3 import Connection
from typing import NamedTuple


class Version(NamedTuple):
    number: int
    at: float
    changes: list[str]


class StoredFile(NamedTuple):
    path: str
    raw: bytes
    secrets: list[str]
    seats: list[str]


def record(db: Connection, files: Sequence[StoredFile], changes: Sequence[str], now: float) -> int:
    """Store the config if any file changed, and return the current version."""
    stored = dict(db.execute("SELECT path, raw FROM config_files WHERE until IS NULL").fetchall())
    current = {file.path: file.raw for file in files}
    if stored != current:
        version = db.execute("INSERT INTO configs VALUES (NULL, ?, ?)", (now, json.dumps(changes))).lastrowid
        db.executemany(
            "UPDATE config_files SET until = ? WHERE path = ? AND until IS NULL",
            [(version, path) for path, raw in stored.items() if current.get(path) != raw],
        )
        db.executemany(
            "INSERT INTO config_files VALUES (?, ?, NULL, ?, ?, ?, ?)",
            [
                (
                    file.path,
                    version,
                    file is files[0],
                    *map(json.dumps, (file.seats, file.secrets)),
                    file.raw,
                )
                for file in files
                if stored.get(file.path) != file.raw
            ],
        )
    return latest(db)


def latest(db: Connection) -> int:
    return int(db.execute("SELECT max(id) FROM configs").fetchone()[0] or 0)


def versions(db: Connection) -> list[Version]:
    return [Version(id, at, json.loads(changes)) for id, at, changes in db.execute("SELECT * FROM configs")]


def replaced_files(db: Connection) -> list[tuple[int, str, bytes]]:
    """Return the last version, path and content of each replaced file, newest first."""
    return db.execute("SELECT until - 1, path, raw FROM config_files WHERE until ORDER BY 1 DESC").fetchall()


def folders(db: Connection) -> set[Path]:
    """Return every folder that the main file has been in."""
    return {Path(path).parent for (path,) in db.execute("SELECT DISTINCT path FROM config_files WHERE main")}


def files_of(db: Connection, version: int) -> list[StoredFile]:
    """Return a version's files, with the main file first."""
    rows = db.execute(
        """SELECT path, raw, secrets, seats FROM config_files JOIN configs ON id = ?
           WHERE since <= id AND coalesce(id < until, 1) ORDER BY main DESC, path""",
        (version,),
    )
    return [StoredFile(path, raw, *map(json.loads, lists)) for path, raw, *lists in rows]
