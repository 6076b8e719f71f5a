"""Reads a file and builds its item."""

import codecs
import hashlib
import os
import re
import stat
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import BinaryIO

from heartbeatd.adapter import MIB, Item, decode_text, html_to_text, read_mail
from heartbeatd_adapters.fallback.content import MAX_SEARCHED
from heartbeatd_adapters.fallback.unreadable import REPLACEMENT, is_binary, marked
from heartbeatd_adapters.files.listing import File, printable

_MAX_MAIL_BYTES = 32 * MIB + 1  # past the reader's own limit, so that it marks the cut
CUT_SHORT = "text cut short"
_HASHED_AT_EACH_END = 4 * MIB
_BEGUN_CHARACTER = re.compile(rb"[\xc2-\xf4][\x80-\xbf]{0,2}\Z")
_MESSAGE_ID = re.compile(rb"^message-id:", re.IGNORECASE | re.MULTILINE)


def open_file(folder: Path, file: File, *, confined: bool) -> BinaryIO:
    """Open a regular file. If `confined`, refuse a link out of the folder, which could leak any file."""
    path = folder / file.name
    flags = os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW
    if path.is_symlink():
        path = Path(os.path.realpath(path))
        if not path.is_file() or (confined and not path.is_relative_to(folder.resolve())):
            raise OSError(0, "a link that leads to no file in the watched folder")
    descriptor = os.open(path, flags)
    if not stat.S_ISREG(os.fstat(descriptor).st_mode):
        os.close(descriptor)
        raise OSError(0, "not a regular file")
    return os.fdopen(descriptor, "rb")


class Content:
    """An open file, up to the size that it had when opened."""

    def __init__(self, file: File, stream: BinaryIO) -> None:
        self._file = file
        self._stream = stream
        self.status = os.fstat(stream.fileno())
        self.size = self.status.st_size
        self.digest = self._digest(self.size)
        self.bytes_hashed = min(self.size, 2 * _HASHED_AT_EACH_END)

    def is_unique_mail(self) -> bool:
        """Whether the same bytes can only be the same message, and not a repeated alert."""
        return self._file.is_mail and (
            self._file.in_maildir or bool(_MESSAGE_ID.search(self._read(0, 2**16)))
        )

    def extends(self, size: int, digest: str) -> bool:
        return 0 < size < self.size and self._digest(size) == digest

    def mail_item(self, id: str) -> Item:
        item = read_mail(self._read(0, _MAX_MAIL_BYTES), id=id)
        if not self._file.in_maildir:
            return item
        return replace(item, read=self._file.is_flagged_seen)

    def file_item(self, id: str, *, event: str, start: int) -> Item:
        name = printable(self._file.name)
        item = Item(
            id=id,
            subject=f"{event}: {name}",
            at=datetime.fromtimestamp(self.status.st_ctime, UTC),
            thread=name,
        )
        text = _as_text(self._text_bytes(start))
        if text is None:
            return replace(
                item, text=f"{self.size:,} bytes, not text.", attachments=(name,), degraded="not read as text"
            )
        if name.lower().endswith((".html", ".htm")):
            text = html_to_text(text)
        cut = self.size - start > MAX_SEARCHED
        return marked(replace(item, text=text, degraded=CUT_SHORT if cut else ""))

    def _text_bytes(self, start: int) -> bytes:
        """Read from the first byte of the character at `start`, behind the file's byte order mark."""
        head = self._read(0, 3) if start else b""
        mark = next(filter(head.startswith, (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)), b"")
        if len(mark) == 2:
            start -= start % 2
        elif start and b"\x80" <= self._read(start, 1) < b"\xc0":
            begun = _BEGUN_CHARACTER.search(self._read(max(0, start - 3), min(start, 3)))
            start -= len(begun[0]) if begun else 0
        return mark + self._read(start, MAX_SEARCHED)

    def _digest(self, size: int) -> str:
        digest = hashlib.sha256(b"%d:" % size)
        digest.update(self._read(0, min(size, _HASHED_AT_EACH_END)))
        tail = max(size - _HASHED_AT_EACH_END, _HASHED_AT_EACH_END)
        digest.update(self._read(tail, size - tail))
        return digest.hexdigest()[:16]

    def _read(self, start: int, most: int) -> bytes:
        self._stream.seek(start)
        return self._stream.read(max(0, min(most, self.size - start)))


def _as_text(data: bytes) -> str | None:
    """Decode text, or return None for binary data. NUL padding, as in a log after a crash, is dropped."""
    text = "\n".join(line.strip("\0") for line in decode_text(data).text.splitlines())
    only_padding = b"\0" in data and not text.strip()
    mostly_lost = text.count(REPLACEMENT) > len(text) / 5
    return (
        None
        if only_padding or mostly_lost or "\0" in text or text.startswith("%PDF") or is_binary(text)
        else text
    )


def unreadable_item(id: str, file: File, error: OSError) -> Item:
    name = printable(file.name)
    return Item(
        id=id, subject=f"Unreadable file: {name}", thread=name, degraded=f"not read: {error.strerror}"
    )
