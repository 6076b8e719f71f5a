"""Reads a trace from JSON Lines, an mbox or a folder of mail."""

import gzip
import json
import math
import re
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from email.parser import BytesHeaderParser
from email.utils import parsedate_to_datetime
from io import TextIOWrapper
from itertools import chain
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, BaseModel, Field, ValidationError

from heartbeatd.base.text import counted, span
from heartbeatd.base.units import MIB, MINUTE
from heartbeatd.domain import Item
from heartbeatd.mail import cut_quoted, read_mail
from heartbeatd.mail.senders import Mailbox, mailboxes
from heartbeatd.replay.trace import Arrival, ReplayError, Trace

_FORMATS = "replay reads JSON Lines (one object a line), an mbox, a Maildir or a folder of .eml files"
_MAX_LINE = 32 * MIB
_MAX_TEXT = 100_000
_ENVELOPE = re.compile(rb"From (\S*\s*$|.{0,300}\d:\d\d.{0,30}\d{4})")
"""Starts a message in an mbox. A sentence that begins with "From" and was left unescaped does not match."""
_UNDATED = math.nan
_UNDATED_START = datetime(2024, 1, 1, tzinfo=UTC).timestamp()
_UNDATED_GAP = 30 * MINUTE


def read_trace(path: Path) -> Trace:
    try:
        arrivals = list(_folder(path) if path.is_dir() else _file(path))
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise ReplayError(f"{path}: the gzip data is damaged or cut short; copy it again") from None
    except OSError as error:
        raise ReplayError(f"cannot read {error.filename or path} ({error.strerror})") from None
    if not arrivals:
        raise ReplayError(f"{path} holds no items; {_FORMATS}")
    return _dated(arrivals)


def _dated(arrivals: list[Arrival]) -> Trace:
    times = [arrival.at for arrival in arrivals if not math.isnan(arrival.at)]
    if not times:
        spread = [replace(one, at=_UNDATED_START + n * _UNDATED_GAP) for n, one in enumerate(arrivals)]
        return Trace(spread, (f"No item has a time, so one arrives every {span(_UNDATED_GAP)}.",))
    last, dated = times[0], []
    for arrival in arrivals:
        last = last if math.isnan(arrival.at) else arrival.at
        dated.append(replace(arrival, at=last))
    caveat = f"{counted(len(arrivals) - len(times), 'item')} had no time, and took that of the one before."
    return Trace(dated, (caveat,) if len(times) < len(arrivals) else ())


def _file(path: Path) -> Iterator[Arrival]:
    with path.open("rb") as file:
        stream = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(b"\x1f\x8b") else file
        reader = TextIOWrapper(stream, "latin-1")  # keeps the bytes, and knows every kind of line end
        lines = iter(lambda: reader.readline(_MAX_LINE).encode("latin-1"), b"")
        start, first = next(((n, line) for n, line in enumerate(lines, 1) if line.strip()), (1, b""))
        if first.startswith(b"From "):
            yield from _mbox(lines)
            return
        for number, line in enumerate(chain([first], lines), start):
            try:
                if text := _decoded(line):
                    yield _row(text)
            except ReplayError as error:
                raise ReplayError(f"{path}, line {number}: {error}") from None


def _instant(at: datetime) -> datetime:
    if not 1970 < at.year < 2200:
        raise ValueError
    return at.replace(tzinfo=at.tzinfo or UTC)


class _Row(BaseModel, coerce_numbers_to_str=True):
    sender: str | None = Field(None, alias="from")
    subject: str | None = None
    text: str | None = None
    at: Annotated[datetime, AfterValidator(_instant)] | None = None
    source: str | None = None
    thread: str | None = None
    wake: bool | None = None
    hard: bool | None = None
    bulk: bool | None = None
    to_me: bool | None = None


def _decoded(line: bytes) -> str:
    if len(line) == _MAX_LINE:
        raise ReplayError(f"it is longer than {_MAX_LINE // MIB} MiB; {_FORMATS}")
    try:
        return line.decode("utf-8-sig").strip()
    except UnicodeDecodeError:
        raise ReplayError("it is not UTF-8 text; save the file as UTF-8") from None


def _row(line: str) -> Arrival:
    try:
        fields = json.loads(line)
    except (ValueError, RecursionError):
        fields = None
    if not isinstance(fields, dict):
        raise ReplayError(f"it is not a JSON object; {_FORMATS}")
    fields = {key.strip().lower(): None if value == "" else value for key, value in fields.items()}
    if not fields.keys() & {"subject", "text"}:
        raise ReplayError('it has neither "subject" nor "text"')
    try:
        row = _Row.model_validate(fields)
    except ValidationError as error:
        key, kind = error.errors()[0]["loc"][0], error.errors()[0]["type"]
        expected = "true or false" if kind.startswith("bool") else "a string"
        expected = 'a time such as "2027-03-01T09:30:00Z"' if key == "at" else expected
        raise ReplayError(f'"{key}" must be {expected}, or null') from None
    sender, subject = (row.sender or "").strip(), row.subject or ""
    author = next(iter(mailboxes(sender[:1000])), None) if "@" in sender else None
    author = author or Mailbox(name="", address=sender)
    item = Item(
        id="",
        subject=subject,
        text=cut_quoted((row.text or "")[:_MAX_TEXT], subject=subject),
        sender=author.address,
        sender_name=author.name,
        at=row.at,
        thread=row.thread or "",
        to_me=row.to_me,
        bulk=bool(row.bulk),
    )
    at = row.at.timestamp() if row.at else _UNDATED
    return Arrival(item=item, at=at, source=row.source or "", wake=row.wake, hard=row.hard is not False)


def _mbox(lines: Iterable[bytes]) -> Iterator[Arrival]:
    message: list[bytes] = []
    for line in lines:
        if _ENVELOPE.match(line):
            yield _mail(b"".join(message))
            message = []
        else:
            message.append(line[1:] if re.match(rb">+From ", line) else line)
    yield _mail(b"".join(message))


def _folder(path: Path) -> Iterator[Arrival]:
    files = (file for pattern in ("cur/*", "new/*", "*.[eE][mM][lL]") for file in path.glob(pattern))
    for file in sorted(files, key=lambda file: file.name):
        if file.is_file() and not file.name.startswith("."):
            yield _mail(file.read_bytes())


def _mail(raw: bytes) -> Arrival:
    """Read a mail. The received time is preferred to the date, which the sender's clock set."""
    item = read_mail(raw, id="")
    at = item.at
    received = str(BytesHeaderParser().parsebytes(raw[: 2**14]).get("received", ""))
    with suppress(ValueError, OverflowError, IndexError):
        at = _instant(parsedate_to_datetime(received.rpartition(";")[2]))
    return Arrival(item=item, at=at.timestamp() if at else _UNDATED)
