"""Reads an ICS file in a child process, and recognizes one that has not changed."""

import json
import re
from datetime import datetime, tzinfo
from hashlib import sha256
from typing import NamedTuple

from heartbeatd.adapter import NeedsOperator, Transient, decode_text, in_thread
from heartbeatd_adapters.events.event import Event
from heartbeatd_adapters.http.body import run_confined
from heartbeatd_adapters.ical import reader

_CPU_SECONDS = 60


class Document(NamedTuple):
    events: list[Event]
    """Single events, series, and the exceptions to them."""
    meetings: list[Event]
    """The occurrences in the period that was asked for."""


def fingerprint(body: bytes, host: str) -> str:
    """Hash a whole calendar. Google stamps each event with the time of the request, and shuffles them."""
    if not re.match(rb"(?i)(\xef\xbb\xbf)?\s*+BEGIN:VCALENDAR", body):
        raise Transient(f"{host} sent something other than a calendar, perhaps a login page; check `url`")
    if b"END:VCALENDAR" not in body[body.rfind(b"END:VEVENT") + 1 :].upper():
        raise Transient(f"{host} sent a calendar that is cut off; it will be retried")
    parts = re.split(rb"\n(?:BEGIN|END):VEVENT", re.sub(rb"\nDTSTAMP[:;][^\n]*", b"", body))
    return sha256(b"\0".join(sorted(parts))).hexdigest()[:32]


async def read_calendar(
    body: bytes,
    charset: str | None,
    host: str,
    period: tuple[datetime, datetime],
    zone: tzinfo,
    me: tuple[str, ...],
) -> Document:
    # A line may be folded in the middle of a character.
    text = await in_thread(lambda: decode_text(re.sub(rb"\r?\n[ \t]", b"", body), charset).text)
    arguments = (*(time.isoformat() for time in period), str(zone), *me)
    finished = await run_confined(reader, *arguments, data=text.encode(), cpu_seconds=_CPU_SECONDS)
    if finished.status:
        raise NeedsOperator(f"the calendar at {host} is too large to read; point `url` at a smaller one")
    return await in_thread(lambda: Document(*json.loads(finished.stdout)))
