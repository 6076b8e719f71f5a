"""Decodes bytes to text, for every source."""

from typing import NamedTuple

# Only the top-level domain is read. It settles a close guess for Windows-1252, so that "£" is not "Ł".
_WESTERN = "http://example.co.uk"
# It is the default label in mail and in the C locale, so it says nothing about the bytes above 127.
_ASCII = ("ascii", "us-ascii")


class Decoded(NamedTuple):
    text: str
    degraded: bool
    """Whether some of it was unreadable. Different bytes may then give the same text."""


def decode_text(data: bytes, charset: str | None = None) -> Decoded:
    """Decode bytes as a browser does, by the WHATWG Encoding Standard. It never raises.

    The first of these decides: a byte order mark, `charset` if it is a known label, an HTML or XML
    declaration in the data, valid UTF-8, and a guess from the bytes.
    """
    from w3lib.encoding import html_to_unicode  # imported late, to keep the start fast

    label = (charset or "").lower()
    content_type = None if label in _ASCII else f"text/plain; charset={label}"
    _, text = html_to_unicode(content_type, data, url=_WESTERN)
    # The standard leaves out UTF-7, whose escapes pass for ASCII.
    return Decoded(text, "\ufffd" in text or (label.endswith("utf-7") and "+" in text))
