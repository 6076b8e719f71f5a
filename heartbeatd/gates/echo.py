"""Recognises our own notifications when they come back through a watched mailbox or channel.

An item is compared with the posts whose ref it holds. With nothing added, it is an echo. Added text may be a
person's, so it is heard. It counts as a gateway's wrapper only once it has also come back around the
notification that told of it.
"""

import re
from collections.abc import Iterable, Sequence
from hashlib import sha256
from itertools import islice
from typing import NamedTuple

from heartbeatd.domain import Fingerprint, Item, Notification, Passage
from heartbeatd.mail.cues import Envelope

MAX_HOPS = 3
"""How often one sender may return the notification about its last return. This ends any loop."""
MAX_PERSONAL_HOPS = 10
"""The same for replies that seem to be a person's, since a slow auto-responder writes those too."""
MIN_REPLY_TIME = 30
"""A reply that was written within this many seconds of our message is a machine's."""

_REF = re.compile(r"hb[0-9a-f]{10}\b")
_WORD = re.compile(r"(?P<link>https?://[^\s<>|]+)|[^\W_]+")
_WORD_OR_EMOJI = re.compile(f"{_WORD.pattern}|[\u2600-\u27bf\U0001f300-\U0001faff]")
_MAX_CANDIDATES = 20
_MAX_BOUNCE = 10_000


class Return(NamedTuple):
    """An item that holds the ref of a message that we sent."""

    message: Fingerprint
    added: list[str]
    """The words of its subject and text that we did not send."""
    is_personal_reply: bool
    """Whether it is a reply that no header marks as automatic."""

    @property
    def wrapper(self) -> str:
        """Return a checksum of the added words that ignores numbers, such as a gateway's time stamp."""
        return _checksum("0" if re.search(r"\d", word) else word for word in self.added)


def fingerprint(posts: Iterable[tuple[str, str]], notes: Sequence[Notification]) -> Fingerprint:
    """Describe a message, given the title and the body of each of its posts."""
    texts = [_words(_WORD.finditer(text)) for title, body in posts for text in (body, title)]
    return Fingerprint(
        passages=[(len(words), _checksum(words[-1:]), _checksum(words)) for words in texts if words],
        items=[line.item for note in notes for line in note.lines if line.item],
        has_digest=any(note.kind == "digest" for note in notes),
    )


def refs_in(item: Item) -> list[str]:
    """Find the refs in an item. Each of our messages ends in a random ref that nobody can guess."""
    return list(dict.fromkeys(_REF.findall(f"{item.quoted} {item.text}")))[-5:]


def is_returned_by(bounce: Item, message: Fingerprint) -> bool:
    """Whether a bounce holds a message's whole title. Some servers return only the headers, and so no ref."""
    text = f"{bounce.text[:_MAX_BOUNCE]} {bounce.quoted[:_MAX_BOUNCE]}"
    return any(_without(text, passage) != text for passage in message.passages)


def as_return(item: Item, sent: Iterable[Fingerprint]) -> Return | None:
    """Compare an item with the messages whose refs it holds, and return the closest match."""
    returns = [_compared(item, one) for one in sent]
    # On a tie the last wins, since a message's own ref follows any that it quotes.
    return min(reversed(returns), key=lambda one: len(one.added), default=None)


def _compared(item: Item, message: Fingerprint) -> Return:
    subject, text = item.subject, item.text
    for passage in sorted(message.passages, reverse=True):  # the longest first: a body may hold its title
        subject, text = _without(subject, passage), _without(text, passage)
    is_reply = Envelope(subject).says_reply
    is_personal = is_reply and not (item.bulk or item.bounce)
    added = _words(_WORD_OR_EMOJI.finditer(f"{subject} {text}"))
    return Return(message, added[is_reply:], is_personal)  # "Re" alone adds nothing


def _without(text: str, passage: Passage) -> str:
    """Remove one copy of a passage from the text, however it has been wrapped, quoted or marked up."""
    length, last_word, whole = passage
    matches = list(_WORD.finditer(text))
    words = _words(matches)
    ends = (end for end in range(len(words), length - 1, -1) if _checksum(words[end - 1 : end]) == last_word)
    for end in islice(ends, _MAX_CANDIDATES):
        if _checksum(words[end - length : end]) == whole:
            return f"{text[: matches[end - length].start()]} {text[matches[end - 1].end() :]}"
    return text


def _words(matches: Iterable[re.Match[str]]) -> list[str]:
    """Return the words in lower case. All links are alike, because gateways rewrite them."""
    return ["://" if match["link"] else match[0].lower() for match in matches]


def _checksum(words: Iterable[str]) -> str:
    return sha256(" ".join(words).encode(errors="replace")).hexdigest()[:12]
