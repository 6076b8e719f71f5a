"""Queries an SQLite file, without changing or creating it."""

import sqlite3
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from threading import Event

from heartbeatd.adapter import MIB, Failure, NeedsOperator, Transient, decode_text, in_thread
from heartbeatd_adapters.fallback.content import MAX_BYTES, Content, digest
from heartbeatd_adapters.fallback.expression import strictly_quoted
from heartbeatd_adapters.fallback.unreadable import lost_bytes
from heartbeatd_adapters.sql.result import Result, only_reading


async def ask(file: Path, query: str) -> Content:
    abandoned = Event()
    try:
        return await in_thread(lambda: _ask(file, query, abandoned))
    except sqlite3.Error as error:
        raise _failure(error, file) from None
    finally:
        abandoned.set()


def _ask(file: Path, query: str, abandoned: Event) -> Content:
    lost = []

    def decode(raw: bytes) -> str:
        text, degraded = decode_text(raw, "utf-8") if not raw.isascii() else (raw.decode(), False)
        if degraded:
            lost.append(lost_bytes(raw, text))
        return text

    with closing(sqlite3.connect(f"{file.as_uri()}?mode=ro", uri=True)) as db:
        db.text_factory = decode
        db.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, MAX_BYTES)
        db.set_progress_handler(abandoned.is_set, 10_000)
        rows = db.execute(strictly_quoted(query))
        if rows.description is None:
            raise only_reading()
        result = Result((column[0] for column in rows.description), str(file))
        result.add(rows)
        return replace(result.content(), lost_bytes=digest(*lost) if any(lost) else "")


def _failure(error: sqlite3.Error, file: Path) -> Failure:
    code, said = getattr(error, "sqlite_errorname", ""), str(error)
    if code == "SQLITE_READONLY" or "one statement" in said:
        return only_reading()
    if code.startswith(("SQLITE_BUSY", "SQLITE_LOCKED")):
        return Transient(f"{file} is locked by a writer; it will be retried")
    if code == "SQLITE_TOOBIG":
        return NeedsOperator(f"`query` gives a value of over {MAX_BYTES // MIB} MiB; ask for less")
    if code.startswith(("SQLITE_CANTOPEN", "SQLITE_READONLY")):
        return NeedsOperator(
            f"cannot open {file}; check that it exists and that it and any -wal and -shm files can be read "
            "(an absolute path has four slashes: sqlite:////var/...)"
        )
    if code not in ("", "SQLITE_ERROR"):
        return NeedsOperator(f"cannot read {file} ({said}); check `url` and the file")
    if "JSON" in said or "UTF-8" in said:  # these can quote a row
        said = "a value is malformed"
    return NeedsOperator(f"`query` failed ({said}); correct it")
