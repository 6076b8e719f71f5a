"""HTTP plumbing that sources and backends share."""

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
    """One context for the process: each costs about 20 ms and 1 MB. It trusts the machine's CAs."""
    return ssl.create_default_context()


def http_client(keep_alive: float = 5) -> "httpx.AsyncClient":
    """A client with no timeout of its own: the core puts a deadline around every call."""
    import httpx

    return httpx.AsyncClient(
        verify=tls_context(),
        timeout=None,
        limits=httpx.Limits(max_keepalive_connections=20, keepalive_expiry=keep_alive),
        headers={"User-Agent": USER_AGENT},
    )


async def read_start(chunks: AsyncIterable[bytes], most: int) -> bytearray:
    """Stops reading once it has more than `most` bytes, so a longer result means that it was cut."""
    body = bytearray()
    async for chunk in chunks:
        body += chunk[: most + 1 - len(body)]
        if len(body) > most:
            break
    return body


def retry_after(header: str | None, now: datetime) -> datetime | None:
    """The time that a Retry-After header names, in seconds or as a date."""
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
