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
    """Each message ends in a random ref, which no outsider can guess."""
    return _REF.findall(item.text)[-5:]


def is_echo(item: Item, sent: Iterable[Fingerprint]) -> bool:
    """A person who quotes a notification adds words of their own, and so may a bot that files a ticket."""
    return any(
        _words(_GATEWAY_TAG.sub("", item.subject)) == set(message.title)
        or _words(item.subject) == set(message.title)
        or len(_words(item.text) - set(message.words)) <= (_RELAY_WORDS if item.bulk else 0)
        for message in sent
    )


def _words(text: str) -> set[int]:
    return {crc32(word.encode()) for word in _WORD.findall(text.lower())}
