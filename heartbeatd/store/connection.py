"""Runs queries for async code. A transaction is one function, so cancelling can never split it."""

import sqlite3
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path
from typing import Concatenate, ParamSpec, TypeVar

import aiosqlite
import anyio

from heartbeatd.store.database import StateError, open_for_daemon, transaction

P = ParamSpec("P")
T = TypeVar("T")
Query = Callable[Concatenate[sqlite3.Connection, P], T]

_OUTAGES = (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_READONLY)


class Store:
    """Runs each query on the caller's thread, which suits a database in memory."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        self._synced: bool | None = None
        self.outage: str | None = None
        """Why the last write failed, until one succeeds."""
        self.wait_out: Callable[[str], Awaitable[None]] | None = None
        """If set, a write that hits a full disk or a lock awaits this and then retries."""

    async def read(self, query: Query[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        return await self._run(partial(query, self._db, *args, **kwargs))

    async def write(self, query: Query[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Run one transaction with fsync, so that it survives a power cut."""
        return await self._commit(partial(query, self._db, *args, **kwargs), synced=True)

    async def write_unsynced(self, query: Query[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Run one transaction without fsync. It survives a crash, but not a power cut."""
        return await self._commit(partial(query, self._db, *args, **kwargs), synced=False)

    async def _commit(self, work: Callable[[], T], *, synced: bool) -> T:
        def commit() -> T:
            if synced != self._synced:
                self._db.execute(f"PRAGMA synchronous = {'FULL' if synced else 'NORMAL'}")
                self._synced = synced
            with transaction(self._db):
                return work()

        while True:
            try:
                result = await self._run(commit)
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode & 0xFF not in _OUTAGES:
                    raise
                self.outage = f"cannot write to the database ({error})"
                if not self.wait_out:
                    raise StateError(self.outage) from None
                await self.wait_out(self.outage)
            else:
                self.outage = None
                return result

    async def _run(self, work: Callable[[], T]) -> T:
        return work()


class _ThreadedStore(Store):
    # aiosqlite has no public way to run a function on its thread, so its version is pinned.
    def __init__(self, connection: aiosqlite.Connection) -> None:
        super().__init__(connection._conn)
        self._on_thread: Callable[[Callable[[], T]], Awaitable[T]] = connection._execute

    async def _run(self, work: Callable[[], T]) -> T:
        return await self._on_thread(work)


@asynccontextmanager
async def open_store(state_dir: Path) -> AsyncIterator[Store]:
    db = open_for_daemon(state_dir)  # not on aiosqlite's thread, which would outlive a refusal
    connection = await aiosqlite.Connection(lambda: db, iter_chunk_size=64)
    try:
        yield _ThreadedStore(connection)
    finally:
        with anyio.CancelScope(shield=True):
            await connection.close()
