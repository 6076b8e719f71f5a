"""Builds an item from an IMAP message."""

import re
from dataclasses import replace
from hashlib import sha256

from heartbeatd.adapter import MIB, Item, read_mail
from heartbeatd_adapters.imap.session import Message
from heartbeatd_adapters.imap.settings import ImapSettings

MAX_BYTES = 4 * MIB
MAX_HEADER_BYTES = 2**16
_MESSAGE_ID = re.compile(rb"^message-id:\s*+(\S++)", re.IGNORECASE | re.MULTILINE)


def to_item(message: Message, settings: ImapSettings) -> Item:
    item = read_mail(message.raw, id="", me=settings.me)
    cut = "too large, cut short" if len(message.raw) >= MAX_BYTES else ""
    return replace(
        item,
        id=_id(message, item),
        at=message.received or item.at,
        read=b"\\seen" in message.flags,
        # Unless the owner has listed their addresses, it may be to an alias.
        to_me=item.to_me or (False if settings.addresses else None),
        degraded="; ".join(filter(None, (cut, item.degraded))),
    )


def _id(message: Message, item: Item) -> str:
    """Hash a message's headers and text. A UID changes on a move, and a Message-ID can be reused."""
    found = _MESSAGE_ID.search(message.raw, 0, MAX_HEADER_BYTES)
    written = item.at or message.received
    marks = (found and found[1], written and written.timestamp(), item.sender, item.unverified)
    return sha256(ascii((marks, item.subject, item.text, item.attachments)).encode()).hexdigest()[:32]
