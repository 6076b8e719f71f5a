"""Marks text that could not be decoded, and hashes its bytes so that a change in them still shows."""

import re
from dataclasses import replace
from hashlib import sha256

from heartbeatd.adapter import Item

REPLACEMENT = "\ufffd"
_NOT_ASCII = re.compile(rb"[\x80-\xff]+")
_CONTROL = re.compile("[\0-\x06\x0e-\x19\x1c-\x1f\x80-\x9f]")


def lost_bytes(data: bytes, text: str) -> str:
    """Hash the bytes that decoding may have lost, or return "" if it lost none.

    Bytes that reached the text are left out, so that a clock or a nonce elsewhere does not count.
    """
    if REPLACEMENT not in text or text.count(REPLACEMENT) <= data.count(REPLACEMENT.encode()):
        return ""
    kept = set(_NOT_ASCII.findall(text.encode()))
    lost = b" ".join(run for run in _NOT_ASCII.findall(data) if run not in kept)
    return sha256(lost if lost and b"\0" not in data else data).hexdigest()[:16]


def marked(item: Item) -> Item:
    """Mark an item as degraded if it shows unreadable characters."""
    if REPLACEMENT not in item.subject + item.text:
        return item
    return replace(item, degraded="; ".join(filter(None, [item.degraded, "some characters are unreadable"])))


def is_binary(text: str) -> bool:
    """Return whether decoded data has too many control characters to be text."""
    start = text[:10_000]
    return len(_CONTROL.findall(start)) > len(start) / 30
