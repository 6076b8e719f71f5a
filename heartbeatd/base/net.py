"""HTTP helpers that sources and backends share."""

import ssl
from collections.abc import AsyncIterable
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import httpx

USER_AGENT = "heartbeatd"


@cache
def tls_context() -> ssl.SSLContext:
    """Return the shared TLS context, which trusts the machine's CAs. A new one costs 20 ms and 1 MB."""
    return ssl.create_default_context()


def http_client(keep_alive: float = 5) -> "httpx.AsyncClient":
    """Create an HTTP client. It has no timeout, because the core puts one around every call."""
    import httpx

    return httpx.AsyncClient(
        verify=tls_context(),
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
