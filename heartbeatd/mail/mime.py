"""Parses bytes into MIME parts, with limits that keep the standard parser fast on hostile mail."""

import codecs
from contextlib import suppress
from email.feedparser import BytesFeedParser
from email.message import Message

from heartbeatd.base.units import MIB
from heartbeatd.mail.text import one_line

_MAX_BYTES = 32 * MIB
_MAX_LINES = 500_000
_MAX_PARTS = 500
_MAX_DEPTH = 16
_MAX_HEADERS = 5000
_MAX_HEADER = 2**16
# Parameters and encoded words take quadratic time to parse.
_MAX_PARSED_HEADER = 2000
_MAX_CONTENT_HEADER_BYTES = 100_000
_CHUNK = 2**16


class _TooComplex(Exception):
    pass


class Part(Message):
    depth = 0

    def headers(self, name: str) -> list[str]:
        """Return the unfolded headers, topmost first, without decoding encoded words."""
        return [
            " ".join(value.encode("ascii", "surrogateescape").decode(errors="replace").split())
            for key, value in self.raw_items()
            if key.lower() == name
        ]

    def header(self, name: str) -> str:
        return next(iter(self.headers(name)), "")

    def parts(self) -> list["Part"]:
        payload = self.get_payload() if self.is_multipart() else []
        return [part for part in payload if isinstance(part, Part)]


def parse(raw: bytes, flaws: set[str]) -> Part:
    """Parse as much of the message as the limits allow, and add what was left out to `flaws`."""
    made: list[Part] = []
    headers = content_header_bytes = 0

    class LimitedPart(Part):
        def attach(self, payload: Message | str) -> None:
            if len(made) > _MAX_PARTS or self.depth >= _MAX_DEPTH:
                raise _TooComplex
            made[-1].depth = self.depth + 1
            super().attach(payload)

        def set_raw(self, name: str, value: str) -> None:
            nonlocal headers, content_header_bytes
            headers += 1
            is_content = name.lower().startswith("content-")
            kept = value[: _MAX_PARSED_HEADER if is_content else _MAX_HEADER]
            content_header_bytes += len(kept) if is_content else 0
            if content_header_bytes > _MAX_CONTENT_HEADER_BYTES:
                raise _TooComplex
            if kept != value or headers > _MAX_HEADERS:
                flaws.add("headers cut short")
            if headers <= _MAX_HEADERS or (is_content and len(self) < 2 * _MAX_HEADERS):
                super().set_raw(name, kept)

    def make_part(**_: object) -> Part:
        made.append(LimitedPart())
        return made[-1]

    parser = BytesFeedParser(make_part)
    made.clear()  # the parser tries its factory out
    raw = raw.removeprefix(codecs.BOM_UTF8).lstrip()
    lines = 0
    try:
        for start in range(0, len(raw), _CHUNK):
            if start >= _MAX_BYTES - _CHUNK or lines > _MAX_LINES:
                flaws.add("too large, cut short")
                break
            chunk = raw[start : start + _CHUNK]
            lines += max(chunk.count(b"\n"), chunk.count(b"\r"))
            parser.feed(chunk)
        parser.close()
    except _TooComplex:
        flaws.add("too many parts, cut short")
    except Exception:  # the parser has no list of what it raises
        flaws.add("malformed, cut short")
    return made[0]


def decode_words(value: str) -> str:
    """Decode the RFC 2047 encoded words in a header."""
    value = value[:_MAX_PARSED_HEADER]
    if "=?" in value:
        from email.policy import default  # slow to import, and most headers have no need of it

        with suppress(Exception):  # it has no list of what it raises
            value = str(default.header_factory("subject", value))
    return one_line(value)
