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
            degraded=item.degraded if _texts(message) else "Gmail did not hand over the whole text",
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


def _texts(message: Json) -> dict[str, bytes]:
    """Return the first part of each type that the reader takes text from, plainest first."""
    parts = [part for part in _parts(message.get("payload", {})) if not part.get("filename")]
    texts: dict[str, bytes] = {}
    for kind in ("text/plain", "text/html", "text/calendar"):
        found = (part.get("body", {}).get("data") for part in parts if part.get("mimeType") == kind)
        if data := next(filter(None, found), None):
            texts[kind] = _decode(data)
    return texts


def _rebuild(message: Json) -> bytes:
    """Rebuild a raw message from Gmail's parsed headers and text, which is already UTF-8."""
    lines = [
        " ".join(f"{header['name']}: {header.get('value', '')}".splitlines())
        for header in message.get("payload", {}).get("headers", ())
        if not header["name"].lower().startswith("content-")
    ]
    lines += ["Content-Type: multipart/alternative; boundary=part", ""]
    snippet = html.unescape(message.get("snippet", "")).encode(errors="replace")
    for kind, data in (_texts(message) or {"text/plain": snippet}).items():
        lines += ["--part", f"Content-Type: {kind}; charset=utf-8", "Content-Transfer-Encoding: base64", ""]
        lines.append(base64.b64encode(data).decode())
    return "\r\n".join([*lines, "--part--"]).encode(errors="replace")
