"""Queries PostgreSQL in a read-only transaction. Errors are reworded, as psycopg's can quote secrets."""

from contextlib import suppress
from pathlib import Path

import anyio
import psycopg
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from heartbeatd.adapter import Failure, NeedsOperator, Transient, tls_context
from heartbeatd_adapters.fallback.content import Content
from heartbeatd_adapters.sql.result import Result, only_reading

_BATCH = 500
_CANCEL_SECONDS = 2
# By words in libpq's message, as a failed connection has no SQLSTATE. The first that fits counts.
_REFUSALS = {
    "certificate": "fails the certificate check; check `ca_file`, and `sslrootcert` and the host in `url`",
    "does not support SSL": "does not offer TLS, which `ca_file` or `sslmode` asks for",
    "password": "refused the user or password; check them in `url`",
    "does not exist": "has no such database or role; check `url`",
    "pg_hba.conf": "does not allow this user from this machine; check its pg_hba.conf",
    "permi": "does not let this role connect; grant it LOGIN and CONNECT",
}
_TRANSIENT_CLASSES = (
    "08",
    "40",
    "53",
    "55",
    "57",
    "58",
)  # of SQLSTATE: connection, locks, resources, shutdown


async def ask(url: str, query: str, ca_file: Path | None) -> Content:
    try:
        db = await psycopg.AsyncConnection.connect(
            _verified(url, ca_file) if ca_file else url,
            fallback_application_name="heartbeatd",
            client_encoding="utf8",
        )
    except (psycopg.Error, UnicodeError) as error:
        raise _unreachable(error) from None
    try:
        return await _ask(db, query)
    except psycopg.Error as error:
        raise _failure(error) from None
    finally:
        # The server goes on with a query whose client has merely hung up.
        with anyio.move_on_after(_CANCEL_SECONDS, shield=True), suppress(psycopg.Error):
            if db.info.transaction_status == psycopg.pq.TransactionStatus.ACTIVE:
                await db.cancel_safe()
        await db.close()


def _verified(url: str, ca_file: Path) -> str:
    """Return connection parameters that require TLS and check the certificate against `ca_file`."""
    tls_context(ca_file)  # explains a bad file
    mode = "verify-ca" if conninfo_to_dict(url).get("sslmode") == "verify-ca" else "verify-full"
    return make_conninfo(url, sslmode=mode, sslrootcert=str(ca_file))


async def _ask(db: psycopg.AsyncConnection, query: str) -> Content:
    await db.set_read_only(True)
    # psycopg reads no other styles.
    await db.execute("SET LOCAL DateStyle = ISO; SET LOCAL IntervalStyle = postgres")
    rows = db.cursor("heartbeatd")  # a named cursor takes just one SELECT, and sends its rows in batches
    await rows.execute(query.encode())
    columns = (column.name for column in rows.description or ())
    result = Result(columns, f"{db.info.host} {db.info.port} {db.info.dbname}")
    while batch := await rows.fetchmany(_BATCH):
        result.add(batch)
    await rows.close()
    return result.content()


def _unreachable(error: Exception) -> Failure:
    if not isinstance(error, psycopg.OperationalError):
        return NeedsOperator("`url` is not a PostgreSQL URL; percent-encode any @, / or % in its password")
    for words, advice in _REFUSALS.items():
        if words in str(error):
            return NeedsOperator(f"PostgreSQL {advice}")
    return Transient("cannot connect to PostgreSQL; check `url`, the server and the network")


def _failure(error: psycopg.Error) -> Failure:
    state, said = error.sqlstate or "", error.diag.message_primary or ""
    if state == "25006" or "multiple commands" in said or "DECLARE CURSOR" in said:
        return only_reading()
    if state.startswith("42"):  # about the query's own text, and the role's rights
        return NeedsOperator(f"`query` failed ({said}); correct it, or grant the role what it needs")
    if state.startswith(_TRANSIENT_CLASSES) or (not state and isinstance(error, psycopg.OperationalError)):
        return Transient(f"PostgreSQL broke off the query ({type(error).__name__}); it will be retried")
    return NeedsOperator(f"`query` failed ({type(error).__name__}); run it by hand to see why")
