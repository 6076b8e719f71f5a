"""Parses the times that services write."""

from datetime import UTC, datetime


def instant(written: str) -> datetime | None:
    """Parse an ISO 8601 time, or return None. One without an offset, such as a bare date, is in UTC."""
    try:
        time = datetime.fromisoformat(written)
    except ValueError:
        return None
    return time if time.tzinfo else time.replace(tzinfo=UTC)
