"""Builds an item from a Gmail message."""

import base64
import html
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime
from urllib.parse import quote

from heartbeatd.adapter import Item, read_mail
from heartbeatd_adapters.google.api import Json


def to_item(message: Json, account: str) -> Item:
    """Build an item from any of Gmail's formats, or from a bare id."""
    try:
        raw = _decode(message["raw"]) if "raw" in message else _rebuild(message)
    except ValueError:
        return to_item({key: message[key] for key in message.keys() - {"raw", "payload"}}, account)
    item = read_mail(raw, id=message["id"], me=[account], receiver="mx.google.com")
    if "raw" not in message:
        parts = list(_parts(message.get("payload", {})))
        item = replace(
            item,
            subject=item.subject if "payload" in message else "A mail that could not be read",
            attachments=tuple(part["filename"] for part in parts if part.get("filename")),
            degraded=item.degraded if _body(message) else "Gmail did not hand over the whole text",
        )
    return replace(
        item,
        thread=message.get("threadId", ""),
        url=f"https://mail.google.com/mail/?authuser={quote(account)}#all/{quote(message['id'])}",
        at=received(message),
        read="UNREAD" not in message["labelIds"] if "labelIds" in message else None,
    )


def received(message: Json) -> datetime | None:
    try:
        return datetime.fromtimestamp(int(message["internalDate"]) / 1000, UTC)
    except (KeyError, ValueError, OverflowError):
        return None


def _decode(data: str) -> bytes:
    return base64.urlsafe_b64decode(data + "==")  # the padding may be missing


def _parts(part: Json) -> Iterator[Json]:
    yield part
    for child in part.get("parts", ()):
        yield from _parts(child)


def _body(message: Json) -> Json | None:
    texts = (
        part
        for kind in ("text/plain", "text/html")
        for part in _parts(message.get("payload", {}))
        if part.get("mimeType") == kind and not part.get("filename") and part.get("body", {}).get("data")
    )
    return next(texts, None)


def _rebuild(message: Json) -> bytes:
    """Rebuild a raw message from Gmail's parsed headers and text, which is already UTF-8."""
    lines = [
        " ".join(f"{header['name']}: {header.get('value', '')}".splitlines())
        for header in message.get("payload", {}).get("headers", ())
        if not header["name"].lower().startswith("content-")
    ]
    body = _body(message)
    lines.append(f"Content-Type: {body['mimeType'] if body else 'text/plain'}; charset=utf-8")
    lines += ["", "" if body else html.unescape(message.get("snippet", ""))]
    return "\r\n".join(lines).encode(errors="replace") + (_decode(body["body"]["data"]) if body else b"")
