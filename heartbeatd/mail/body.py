"""Extracts a message's text and the names of its attachments."""

import re
from email.utils import collapse_rfc2231_value
from functools import reduce

from heartbeatd.base.decoding import decode_text
from heartbeatd.base.units import MIB
from heartbeatd.mail.html import Outline
from heartbeatd.mail.invitations import read_calendar
from heartbeatd.mail.mime import Part, decode_words, parse
from heartbeatd.mail.text import tidy

UNREADABLE = "some characters could not be read"
_MAX_DECODED = 4 * MIB
_MAX_TAGS = 100_000
_MAX_ATTACHMENTS = 50
_MAX_STATUS_FIELDS = 20

_SIGNATURES = {"application/pgp-signature", "application/pkcs7-signature", "application/x-pkcs7-signature"}
_SEALED = {"application/pgp-encrypted", "application/pkcs7-mime", "application/x-pkcs7-mime"}
_CALENDARS = {"text/calendar", "application/ics"}
_STATUSES = {"message/delivery-status", "message/global-delivery-status"}
_WORD = re.compile(r"[^\W_]+")


class Body:
    def __init__(self, message: Part, flaws: set[str]) -> None:
        self.attachments: list[str] = []
        self.enclosed: list[str] = []
        """The text of attached messages, which is never cut as quoted history."""
        self.returned = ""
        """The text of the owner's own message that a bounce encloses, or its subject if that is all."""
        self.events: list[str] = []
        """The title, time and place of the events in calendar parts."""
        self.highlights: list[str] = []
        self.is_invitation = False
        self.is_bounce = False
        self._flaws = flaws
        self._bytes_left = _MAX_DECODED
        self._tags_left = _MAX_TAGS
        self._last_resort: list[Part] = []  # text attachments, read if there is nothing else
        self._description = ""
        self.text = self._read(message) or self._description
        if not self.text and not self.enclosed:
            self.text = "\n\n".join(self._decode(part) for part in self._last_resort).strip()

    def _read(self, part: Part) -> str:
        try:
            return self._container(part) if part.is_multipart() else self._leaf(part)
        except Exception:  # the standard library has no list of what a malformed part raises
            self._flaws.add("a part could not be read")
            return ""

    def _container(self, part: Part) -> str:
        kind, parts = part.get_content_type(), part.parts()
        if kind == "multipart/alternative":
            return reduce(_fuller, map(self._read, parts), "")
        if kind in _STATUSES:
            self.is_bounce = True
            return "\n".join(filter(None, map(self._status, parts)))
        if part.get_content_maintype() == "multipart":
            return "\n\n".join(filter(None, map(self._read, parts)))
        if part.get_filename():
            self._attach(part)
        for message in parts:
            self._enclose(part, message)
        return ""

    def _status(self, block: Part) -> str:
        """Read a block of a delivery report. Some servers write their reason there as free text."""
        return f"{_fields(block, *block.keys()[:_MAX_STATUS_FIELDS])}\n{self._decode(block)}".strip()

    def _enclose(self, wrapper: Part, message: Part) -> None:
        if wrapper.header("content-transfer-encoding").lower() == "base64":
            self._flaws.add("an attached message could not be read")
            return
        place, was_bounce = len(self.enclosed), self.is_bounce
        if was_bounce and not place:
            self.returned = Body(message, set()).text
        text = "" if was_bounce else self._read(message)
        heading = _fields(message, "From", "To", "Date", "Subject")
        self.enclosed.insert(place, f"--- Attached message ---\n{heading}\n\n{text}".strip())

    def _leaf(self, part: Part) -> str:
        kind = part.get_content_type()
        if kind in _SIGNATURES:
            return ""
        if kind == "text/rfc822-headers" and not self.returned:
            self.returned = _fields(parse(self._plain(part).encode(errors="replace"), set()), "Subject")
        if kind in _SEALED:
            self._flaws.add("encrypted or sealed")
        if kind in _CALENDARS or part.get_filename("").lower().endswith(".ics"):
            if part.get_filename():
                self._attach(part)
            return self._calendar(self._plain(part))
        # A multipart with a missing boundary still contains its text.
        readable = kind.startswith(("text/plain", "text/html", "multipart/"))
        attached = part.get_content_disposition() == "attachment"
        named = bool(part.get_filename())
        if readable and not attached and (not named or part.get_content_disposition() or not part.depth):
            if kind.startswith("multipart/"):
                self._flaws.add("its parts could not be told apart")
            return self._decode(part)
        if named or attached or not kind.startswith("text/"):
            self._attach(part)
        if kind.startswith("text/"):
            self._last_resort.append(part)
        return ""

    def _calendar(self, text: str) -> str:
        """Note the events, and return the text only if it has none."""
        calendar = read_calendar(text)
        self.events += (event for event in calendar.events if event not in self.events)
        self._description = self._description or calendar.description
        self.is_invitation |= calendar.is_invitation
        if not calendar.is_whole:
            self._flaws.add("a calendar was read only in part")
        return "" if calendar.events else tidy(text)

    def _attach(self, part: Part) -> None:
        if len(self.attachments) >= _MAX_ATTACHMENTS:
            self._flaws.add("not all attachments are named")
            return
        # The parser hides a name's 8-bit bytes, so it is asked again with them decoded.
        names = Part()
        for header in ("content-disposition", "content-type"):
            names[header] = part.header(header)
        name = decode_words(collapse_rfc2231_value(names.get_filename("")))
        self.attachments.append(tidy(name or f"unnamed {part.get_content_type()}")[:200])

    def _decode(self, part: Part) -> str:
        kind, text = part.get_content_type(), self._plain(part)
        if kind.startswith("text/html"):
            return self._html(text)
        if str(part.get_param("delsp")).lower() == "yes":  # flowed text, broken even within words
            text = re.sub(r"(?m)^(?!>|-- \r?$)(.*) \r?\n(?!>)", r"\1", text)
        return tidy(text)

    def _html(self, html: str) -> str:
        pieces = html.split("<", self._tags_left + 1)
        if len(pieces) > self._tags_left + 1:
            self._flaws.add("text cut short")
            html = "<".join(pieces[:-1])
        # Many small pages cost as much as one large one.
        self._tags_left = max(0, self._tags_left - len(pieces))
        outline = Outline(html, is_mail=True)
        self.highlights = self.highlights or outline.highlights
        if outline.flattened:
            self._flaws.add("HTML too complex, layout lost")
        return outline.text()

    def _plain(self, part: Part) -> str:
        if "content-transfer-encoding" in part:  # the parser knows only the bare name
            encoding = part.header("content-transfer-encoding").partition(";")[0].strip('" ')
            part.replace_header("content-transfer-encoding", encoding.replace(" ", "-"))
        data = part.get_payload(decode=True)
        if not isinstance(data, bytes):
            return ""
        if len(data) > self._bytes_left:
            self._flaws.add("text cut short")
            data = data[: self._bytes_left]
        self._bytes_left -= len(data)
        text, degraded = decode_text(data, part.get_content_charset())
        if degraded:
            self._flaws.add(UNREADABLE)
        return text


def _fuller(plain: str, rich: str) -> str:
    """Choose the plainer alternative, unless the other says more. Then add the lines that only it has."""
    if not _lines_beyond(rich, plain):
        return plain or rich
    return "\n".join([rich, "", *_lines_beyond(plain, rich)]).strip()


def _lines_beyond(text: str, other: str) -> list[str]:
    """Return the unquoted lines of `text` that have a word which `other` lacks."""
    known = set(_WORD.findall(other.casefold()))
    lines = (line for line in text.splitlines() if not line.startswith(">"))
    return [line for line in lines if not known.issuperset(_WORD.findall(line.casefold()))]


def _fields(part: Part, *names: str) -> str:
    values = ((name, part.header(name.lower())[:500]) for name in names)
    return "\n".join(f"{name}: {decode_words(value)}" for name, value in values if value)
