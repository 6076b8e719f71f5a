"""Opens and migrates the database, and locks the state directory so that only one daemon uses it."""

import fcntl
import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import TextIO

from heartbeatd.base.likeness import likeness
from heartbeatd.base.senders import is_sender
from heartbeatd.store.schema import APPLICATION_ID, MIGRATIONS

DATABASE = "heartbeatd.db"
_LOCK = "heartbeatd.lock"
LIVE_FILES = (_LOCK, *(DATABASE + suffix for suffix in ("", "-wal", "-shm", "-journal")))


class StateError(Exception):
    """The state directory cannot be used. The message says why."""


@contextmanager
def claim(state_dir: Path) -> Iterator[TextIO]:
    """Lock the state directory and yield the lock file. A daemon writes its pid there for signals."""
    try:
        state_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock = _private(state_dir / _LOCK).open("r+")
    except OSError as error:
        raise StateError(
            f"cannot use {state_dir} ({error.strerror}); run as its owner, or set daemon.state_dir"
        ) from None
    with lock:
        for _ in range(10):  # `status` holds the lock for an instant
            with suppress(BlockingIOError):
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            time.sleep(0.02)
        else:
            raise StateError(f"another heartbeatd is already running on {state_dir}; stop it first")
        lock.truncate()
        yield lock


def daemon_pid(state_dir: Path) -> int | None:
    with suppress(FileNotFoundError), (state_dir / _LOCK).open() as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return int(lock.read() or 0) or None
    return None


def open_for_daemon(state_dir: Path) -> sqlite3.Connection:
    """Create or migrate the database. A damaged file, a newer one or another program's is left unchanged."""
    path = state_dir / DATABASE
    with _explained(path):
        if path.exists():
            # A connection that can write would fold a leftover WAL into the file as it closes.
            with closing(_connect(f"{path.as_uri()}?mode=ro")) as db:
                _version(db, path)
                if not _is_sound(db):
                    raise sqlite3.DatabaseError("it fails SQLite's integrity check")
        db = _connect(_private(path).as_uri())
        with ExitStack() as on_error:
            on_error.callback(db.close)
            db.execute("PRAGMA journal_mode = WAL")
            db.execute("PRAGMA journal_size_limit = 16777216")
            _migrate(db, _version(db, path))
            on_error.pop_all()
        return db


@contextmanager
def open_for_command(
    state_dir: Path, factory: type[sqlite3.Connection] = sqlite3.Connection
) -> Iterator[sqlite3.Connection]:
    """Open the database for a command, whether or not a daemon is running.

    If no daemon has run yet, the command gets an empty database in memory and no file is created.
    """
    path = state_dir / DATABASE
    with _explained(path):
        db = _connect(f"{path.as_uri()}?mode=rw", factory) if path.exists() else open_in_memory()
        with closing(db):
            if 0 < (version := _version(db, path)) < len(MIGRATIONS):
                raise StateError(
                    f"{path} is in an older format; restart the daemon, which upgrades it,"
                    " or wait if its log says that it is upgrading"
                )
            db.execute("PRAGMA busy_timeout = 10000")
            yield db if version else open_in_memory()


def copy_database(state_dir: Path, empty_file: Path) -> None:
    """Copy one snapshot of the database, in any format, and verify the copy. It blocks no writer.

    Raises `StateError` if the database is at fault, and `OSError` if the copy cannot be written.
    """
    path = state_dir / DATABASE
    with _explained(path), closing(_connect(f"{path.as_uri()}?mode=ro")) as db:
        db.execute("BEGIN")
        if not _version(db, path):
            raise StateError(f"{path} is empty, so there is nothing to back up")
        try:
            with closing(_connect(empty_file.as_uri())) as copy:
                copy.execute("PRAGMA journal_mode = OFF")  # a failed copy is thrown away
                db.backup(copy)
            with closing(_connect(empty_file.as_uri())) as copy:
                copy.execute("PRAGMA journal_mode = DELETE")  # so that reading it creates no other file
                if not _is_sound(copy, "integrity_check"):
                    raise sqlite3.DatabaseError("its copy fails SQLite's integrity check")
        except sqlite3.OperationalError as error:
            raise OSError(None, str(error)) from None


def is_backup(path: Path) -> bool:
    """Say whether a file is a heartbeatd database that is not in WAL mode, as every daemon's own is."""
    with path.open("rb") as file:
        header = file.read(72)  # https://sqlite.org/fileformat.html#the_database_header
    return header[18:20] == b"\1\1" and int.from_bytes(header[68:]) == APPLICATION_ID


def open_in_memory() -> sqlite3.Connection:
    db = _connect(":memory:")
    _migrate(db, 0)
    return db


@contextmanager
def transaction(db: sqlite3.Connection) -> Iterator[None]:
    db.execute("BEGIN IMMEDIATE")
    with db:
        yield


def _connect(uri: str, factory: type[sqlite3.Connection] = sqlite3.Connection) -> sqlite3.Connection:
    db = sqlite3.connect(
        uri,
        uri=True,
        timeout=1,
        isolation_level=None,
        cached_statements=256,
        check_same_thread=False,
        factory=factory,
    )
    db.row_factory = sqlite3.Row
    db.create_function("is_sender", 2, is_sender, deterministic=True)
    db.execute("PRAGMA foreign_keys = ON")
    db.execute("PRAGMA secure_delete = ON")
    return db


def _version(db: sqlite3.Connection, path: Path) -> int:
    application, version, tables = db.execute(
        "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
    ).fetchone()
    if application != APPLICATION_ID and (application or version or tables):
        raise StateError(f"{path} is not a heartbeatd database; move it, or set another daemon.state_dir")
    if version > len(MIGRATIONS):
        raise StateError(f"{path} was written by a newer heartbeatd; upgrade this one")
    return int(version)


def _is_sound(db: sqlite3.Connection, pragma: str = "quick_check") -> bool:
    """Check the free list and each stored table. SQLite 3.44 fails any FTS5 table that it cannot write to."""
    tables = [
        name for (name,) in db.execute("SELECT name FROM sqlite_master WHERE type = 'table' AND rootpage")
    ]
    checks = (db.execute(f'PRAGMA {pragma}("{name}")').fetchone()[0] for name in ("sqlite_master", *tables))
    return all(check == "ok" for check in checks)


def _migrate(db: sqlite3.Connection, version: int) -> None:
    """Apply the migrations after `version` in one transaction, so that a crash or an error changes nothing.

    Foreign keys are off meanwhile, because dropping a table to rebuild it would delete every row that
    refers to it. They are checked before the commit: https://sqlite.org/lang_altertable.html#otheralter
    """
    if not (scripts := MIGRATIONS[version:]):
        return
    if version:
        from heartbeatd.base.logs import log  # commands start faster without it

        log.info("upgrading", from_format=version, to_format=len(MIGRATIONS))
    db.create_function("casefold", 1, str.casefold)
    db.create_function("likeness", 4, likeness)
    db.execute("PRAGMA foreign_keys = OFF")  # It has no effect inside a transaction.
    with db:
        db.executescript("\n;".join(["BEGIN IMMEDIATE", *scripts]))
        if orphan := db.execute("SELECT * FROM pragma_foreign_key_check").fetchone():
            raise StateError(
                f"the database was not upgraded, because a row in {orphan['table']} would refer to a missing"
                f" row in {orphan['parent']}; keep using the previous heartbeatd, and report this"
            )
        db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
        db.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")
    db.execute("PRAGMA foreign_keys = ON")


def _private(path: Path) -> Path:
    """Create the file if needed, and let only the directory's owner read it, even when run as root."""
    path.touch(mode=0o600)
    path.chmod(0o600)
    if os.geteuid() == 0 and (folder := path.parent.stat()).st_uid:
        os.chown(path, folder.st_uid, folder.st_gid)
    return path


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    """Turn file and SQLite errors into a `StateError` that says how to fix them."""
    try:
        yield
    except PermissionError as error:
        raise StateError(
            f"cannot open {path} ({error.strerror}); run this as the daemon's user, or with sudo"
        ) from None
    except sqlite3.OperationalError as error:
        raise StateError(f"cannot use {path} ({error}); check its owner and the free space") from None
    except sqlite3.DatabaseError as error:
        if type(error) is not sqlite3.DatabaseError:  # the subclasses are our own bugs
            raise
        raise StateError(
            f"{path} is damaged or not a database ({error}); restore a backup, or move it away"
        ) from None
