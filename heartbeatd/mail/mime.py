"""Parses bytes into MIME parts, with limits that keep the standard parser fast on hostile mail."""

import binascii
import codecs
import re
from email.feedparser import BytesFeedParser
from email.message import Message
from itertools import groupby

from heartbeatd.base.decoding import decode_text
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
_WORD = r"=\?([^?\s*]++)[^?\s]*+\?([bq])\?([^?]*+)\?="
_FIELD_NAME = re.compile(rb"([!-9;-~]++)[ \t]*+:")
_MAIN_FIELDS = {b"from", b"to", b"subject", b"date", b"message-id", b"mime-version", b"content-type"}


class _TooComplex(Exception):
    pass


class Part(Message):
    depth = 0
    header_charset: str | None = None

    def headers(self, name: str) -> list[str]:
        """Return the unfolded headers, topmost first, without decoding encoded words."""
        return [
            " ".join(self._decoded(value).split()) for key, value in self.raw_items() if key.lower() == name
        ]

    def _decoded(self, value: str) -> str:
        if value.isascii():
            return value
        return decode_text(value.encode("ascii", "surrogateescape"), self.header_charset).text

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
    raw = _refolded(raw.removeprefix(codecs.BOM_UTF8).lstrip())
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
    if not raw[:_CHUNK].isascii():
        charset = next(filter(None, map(_raw_charset, made)), None)
        for part in made:
            part.header_charset = charset
    return made[0]


def _raw_charset(part: Part) -> str | None:
    """Return the charset of text that is sent as 8-bit bytes, which such bytes in a header share."""
    try:
        is_raw = part.header("content-transfer-encoding").lower() not in ("base64", "quoted-printable")
        data = part.get_payload(decode=True) if is_raw else None
        return part.get_content_charset() if isinstance(data, bytes) and not data.isascii() else None
    except Exception:  # the standard library has no list of what a malformed part raises
        return None


def _refolded(raw: bytes) -> bytes:
    """Fix stray lines among the headers, since the parser takes the first for the start of the body."""
    end = re.compile(rb"\n\r?\n").search(raw, 0, _CHUNK)
    lines = raw[: end.start()].split(b"\n") if end else []
    fixed: list[bytes] = []
    seen, name, last_main = set[bytes](), b"", 0
    for line in lines:
        if field := _FIELD_NAME.match(line):
            name = field[1].lower()
            line = field[1] + b":" + line[field.end() :]
            last_main = len(fixed) + 1 if name in _MAIN_FIELDS and name not in seen else last_main
            seen.add(name)
        elif not line.startswith((b" ", b"\t")) and (fixed or not line.startswith(b"From ")):
            if not fixed and not line.startswith(b">From "):
                return raw
            # A sender's line must not become part of the receiver's verdict.
            line = (b"X-Stray: " if name in (b"", b"authentication-results") else b" ") + line
        fixed.append(line)
    # Past the last main header, a stray line may be a body that has no blank line above it.
    if not end or fixed[:last_main] == lines[:last_main]:
        return raw
    return b"\n".join(fixed[:last_main] + lines[last_main:]) + raw[end.start() :]


def decode_words(value: str) -> str:
    """Decode the RFC 2047 encoded words in a header."""
    return one_line(re.sub(rf"(?i){_WORD}(?:\s*+{_WORD})*", _decode_run, value[:_MAX_PARSED_HEADER]))


def _decode_run(run: re.Match[str]) -> str:
    """Decode adjacent words together, since some clients split them within a character."""
    texts = []
    for charset, words in groupby(re.findall(f"(?i){_WORD}", run[0]), lambda word: word[0].lower()):
        data = b"".join(_word_bytes(encoding, text.encode(errors="replace")) for _, encoding, text in words)
        # ISO-2022-JP allows no two shifts in a row, which is what joining its words makes.
        texts.append(decode_text(data.replace(b"\x1b(B\x1b", b"\x1b"), charset).text)
    return "".join(texts)


def _word_bytes(encoding: str, text: bytes) -> bytes:
    if encoding in "qQ":
        return binascii.a2b_qp(text, header=True)
    try:
        return binascii.a2b_base64(text + b"==")  # the padding may be missing
    except binascii.Error:
        return text
