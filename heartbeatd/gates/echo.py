"""Recognises our own notifications when they come back through a watched mailbox or channel."""

import re
from collections.abc import Iterable
from zlib import crc32

from heartbeatd.domain import Fingerprint, Item

_REF = re.compile(r"hb[0-9a-f]{10}\b")
_GATEWAY_TAG = re.compile(r"^(\[[^\]\d]*\]|external:)", re.IGNORECASE)
_RELAY_WORDS = 4
_WORD = re.compile(r"[^\W_]+")


def fingerprint(title: str, body: str) -> Fingerprint:
    return Fingerprint(sorted(_words(title)), sorted(_words(f"heartbeatd {title} {body}")))


def refs_in(item: Item) -> list[str]:
    """Find the refs in an item. Each of our messages ends in a random ref that nobody can guess."""
    return _REF.findall(item.text)[-5:]


def is_echo(item: Item, sent: Iterable[Fingerprint]) -> bool:
    """Return whether an item only repeats our message. A quote with added words is not an echo."""
    return any(
        _words(_GATEWAY_TAG.sub("", item.subject)) == set(message.title)
        or _words(item.subject) == set(message.title)
        or len(_words(item.text) - set(message.words)) <= (_RELAY_WORDS if item.bulk else 0)
        for message in sent
    )


def _words(text: str) -> set[int]:
    return {crc32(word.encode()) for word in _WORD.findall(text.lower())}
