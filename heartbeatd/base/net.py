"""HTTP and TLS helpers that sources and backends share."""

import ssl
from collections.abc import AsyncIterable
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime
from functools import lru_cache
from pathlib import Path
from stat import S_ISREG
from typing import TYPE_CHECKING

from heartbeatd.base.errors import NeedsOperator

if TYPE_CHECKING:
    import httpx

USER_AGENT = "heartbeatd"


def tls_context(ca_file: Path | None = None, protocol: str = "http") -> ssl.SSLContext:
    """Return a shared TLS context that trusts the CAs in `ca_file`, or else the machine's.

    Each protocol has its own, because HTTP clients set ALPN on theirs, which a mail server may refuse.
    """
    if not ca_file:
        return _context(None, protocol, None)
    try:
        if S_ISREG((status := ca_file.stat()).st_mode):
            return _context(ca_file, protocol, (status.st_ino, status.st_size, status.st_ctime_ns))
    except (ssl.SSLError, ValueError):
        pass
    except OSError as error:
        raise NeedsOperator(f"cannot read {ca_file} ({error.strerror}); correct `ca_file`") from None
    raise NeedsOperator(f"{ca_file} is not a file of PEM certificates; correct `ca_file`")


@lru_cache(maxsize=256)
def _context(ca_file: Path | None, _protocol: str, _version: object) -> ssl.SSLContext:
    """Create a TLS context. It is cached, since a new one costs 20 ms and 1 MB."""
    return ssl.create_default_context(cafile=ca_file)


def certificate_problem(error: BaseException | None, host: str) -> str | None:
    """Return a message for the owner if a rejected certificate caused this error, in any library."""
    while error:
        if why := getattr(error, "verify_message", None):
            return (
                f"the certificate of {host} is not trusted ({why.rstrip('.')}); check the host's name, "
                "renew the certificate, or add its authority to this machine or to `ca_file`"
            )
        error = error.__cause__ or error.__context__
    return None


def http_client(keep_alive: float = 5, ca_file: Path | None = None) -> "httpx.AsyncClient":
    """Create an HTTP client. It has no timeout, because the core puts one around every call."""
    import httpx

    return httpx.AsyncClient(
        verify=tls_context(ca_file),
        timeout=None,
        limits=httpx.Limits(max_keepalive_connections=20, keepalive_expiry=keep_alive),
        headers={"User-Agent": USER_AGENT},
    )


async def read_start(chunks: AsyncIterable[bytes], most: int) -> bytearray:
    """Read at most `most` + 1 bytes of a stream. A result longer than `most` means that it was cut."""
    body = bytearray()
    async for chunk in chunks:
        body += chunk[: most + 1 - len(body)]
        if len(body) > most:
            break
    return body


def retry_after(header: str | None, now: datetime) -> datetime | None:
    """Parse a Retry-After header, which holds seconds or a date, into the time of the retry."""
    if not header:
        return None
    try:
        return now + timedelta(seconds=float(header))
    except (ValueError, OverflowError):
        try:
            date = parsedate_to_datetime(header)
        except (ValueError, OverflowError):
            return None
        return date if date.tzinfo else date.replace(tzinfo=UTC)
