"""Parses the body of an HTML form, URL-encoded or multipart, into a row."""

import re
from email.message import Message
from email.parser import BytesParser
from email.utils import collapse_rfc2231_value
from urllib.parse import unquote_to_bytes

from heartbeatd.adapter import NeedsOperator, decode_text
from heartbeatd_adapters.fallback.content import Row
from heartbeatd_adapters.fallback.unreadable import lost_bytes

_MAX_FIELDS = 10_000
# `curl -d` labels any body as a form, so the label alone does not make it one.
_URL_ENCODED = re.compile(rb"[\w.%+*\[\]-]++=[^&\n]*+(&[\w.%+*\[\]-]*+(=[^&\n]*+)?)*+")


def read_form(body: bytes, content_type: Message) -> tuple[Row, str] | None:
    """Return a form's fields and a hash of its unreadable bytes, or None if the body is no form."""
    media_type, charset = content_type.get_content_type(), content_type.get_content_charset()
    is_labelled = media_type == "application/x-www-form-urlencoded" or body.startswith(b"payload=%7B")
    if media_type == "multipart/form-data":
        fields = _parts(body, content_type)
    elif is_labelled and _URL_ENCODED.fullmatch(body.strip()):
        _limit(body.count(b"&"))
        pairs = (pair.partition(b"=") for pair in body.strip().replace(b"+", b" ").split(b"&") if pair)
        fields = [(unquote_to_bytes(name), unquote_to_bytes(value), None) for name, _, value in pairs]
    else:
        return None
    values, lost = dict[str, list[str]](), ""
    for name, data, own_charset in fields:
        text = decode_text(data, own_charset or charset).text
        values.setdefault(decode_text(name, charset).text, []).append(text)
        lost += lost_bytes(data, text)
    row: Row = {name: texts if len(texts) > 1 else texts[0] for name, texts in values.items()}
    return (row, lost) if row else None


def _parts(body: bytes, content_type: Message) -> list[tuple[bytes, bytes, str | None]]:
    """List a multipart form's fields. A file that is not text gives only its name."""
    _limit(body.count(b"--" + (content_type.get_boundary() or "").encode(errors="replace")))
    head = f"Content-Type: {content_type['Content-Type']}\r\n\r\n".encode(errors="replace")
    try:
        parts = [part for part in BytesParser().parsebytes(head + body).walk() if not part.is_multipart()]
    except RecursionError:
        raise NeedsOperator("the form is nested too deeply; send a flat one") from None
    fields = []
    for part in parts:
        name = collapse_rfc2231_value(part.get_param("name", "text", "Content-Disposition"))
        data, file = part.get_payload(decode=True), part.get_filename()
        if file and not re.match("text/|.*json", part.get_content_type()):
            data = file.encode(errors="replace")
        assert isinstance(data, bytes)
        fields.append((name.encode(errors="replace"), data, part.get_content_charset()))
    return fields


def _limit(fields: int) -> None:
    if fields > _MAX_FIELDS:
        raise NeedsOperator(f"the form has over {_MAX_FIELDS:,} fields; send fewer")
