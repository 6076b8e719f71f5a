"""Converts a raw message to an item."""

import re
from collections.abc import Collection
from datetime import UTC, datetime
from email.errors import MissingHeaderBodySeparatorDefect
from email.utils import parsedate_to_datetime

from heartbeatd.base.errors import unexpected
from heartbeatd.base.patterns import list_name
from heartbeatd.domain import Item
from heartbeatd.mail.body import Body
from heartbeatd.mail.mime import Part, decode_words, parse
from heartbeatd.mail.quotes import cut_quoted
from heartbeatd.mail.senders import Mailbox, failed_authentication, mailboxes
from heartbeatd.mail.text import one_line, tidy

_MAX_TEXT = 100_000
_MAX_SUBJECT = 1000
_MAX_NAME = 320


def read_mail(raw: bytes, *, id: str, me: Collection[str] = (), receiver: str | None = None) -> Item:
    """Read any bytes as mail. It never raises: what cannot be read is named in `degraded`.

    `me` holds the owner's addresses. `receiver` is the server id that the topmost
    Authentication-Results header must open with, where the source knows it.
    Hostile mail can take a second or two, so call this off the event loop.
    """
    try:
        return _read(raw, id, me, receiver)
    except Exception as error:  # a bug here must not pin a source's cursor
        text = tidy(raw[:_MAX_TEXT].decode(errors="replace"))
        return Item(id=id, text=text, degraded=f"not read as mail: {unexpected(error)}")


def _read(raw: bytes, id: str, me: Collection[str], receiver: str | None) -> Item:
    flaws: set[str] = set()
    message = parse(raw, flaws)
    if not message.keys() or any(isinstance(d, MissingHeaderBodySeparatorDefect) for d in message.defects):
        flaws.add("headers missing or malformed")
    subject = decode_words(message.header("subject"))
    if len(subject) > _MAX_SUBJECT:
        flaws.add("headers cut short")
    authors = mailboxes(message.header("from"))
    author = authors[0] if authors else Mailbox("", "")
    in_doubt = (
        len({mailbox.address for mailbox in authors}) > 1
        or len(set(message.headers("from"))) > 1
        or len(author.address) > _MAX_NAME
    )
    body = Body(message, flaws)
    text = _text(message, body, subject, flaws)
    return Item(
        id=id,
        subject=subject[:_MAX_SUBJECT],
        text=text,
        sender=re.sub(r"[\0-\x1f\x7f]", "\ufffd", author.address[:_MAX_NAME]),
        sender_name=decode_words(author.name)[:_MAX_NAME],
        at=_date(message),
        thread=_thread(message),
        list_id=list_name(message.header("list-id")[:_MAX_SUBJECT]),
        to_me=_to_me(message, me),
        bulk=_has_bulk_headers(message) and not (body.is_invitation or _is_bounce(message, body, author)),
        unverified=in_doubt
        or failed_authentication(message.header("authentication-results"), author.address, receiver),
        attachments=tuple(body.attachments),
        degraded="; ".join(sorted(flaws)),
    )


def _text(message: Part, body: Body, subject: str, flaws: set[str]) -> str:
    own = cut_quoted(body.text[:_MAX_TEXT], subject=subject, in_reply="in-reply-to" in message)
    text = "\n\n".join([own, *body.enclosed]).strip()
    if max(len(body.text), len(text)) > _MAX_TEXT:
        flaws.add("text cut short")
    return text[:_MAX_TEXT]


def _date(message: Part) -> datetime | None:
    try:
        date = parsedate_to_datetime(message.header("date"))
        date = date.replace(tzinfo=date.tzinfo or UTC).astimezone(UTC)
    except (ValueError, OverflowError, IndexError):
        return None
    return date if 1970 < date.year < 2200 else None


def _thread(message: Part) -> str:
    """Return the id of the conversation's first message."""
    for name in ("references", "in-reply-to", "message-id"):
        if found := re.search(r"<([^<>]++)>", message.header(name)):
            return one_line(found[1])[:_MAX_NAME]
    return ""


def _to_me(message: Part, me: Collection[str]) -> bool | None:
    to = {_without_tag(box.address) for box in mailboxes(",".join(message.headers("to"))[:_MAX_TEXT])}
    if me:
        return any(_without_tag(address.lower()) in to for address in me)
    # The delivery address is one of the owner's addresses, but there may be others.
    return any(_without_tag(box.address) in to for box in mailboxes(message.header("delivered-to"))) or None


def _without_tag(address: str) -> str:
    local, _, domain = address.rpartition("@")
    return f"{local.partition('+')[0]}@{domain}"


def _has_bulk_headers(message: Part) -> bool:
    return (
        any(name in message for name in ("list-id", "list-post", "list-unsubscribe", "mailing-list"))
        or message.header("precedence").lower() in ("bulk", "list", "junk", "auto_reply")
        or message.header("auto-submitted").lower().startswith("auto")
    )


def _is_bounce(message: Part, body: Body, author: Mailbox) -> bool:
    return (
        body.is_bounce
        or "x-failed-recipients" in message
        or "delivery-status" in message.header("content-type").lower()
        or author.address.startswith("mailer-daemon@")
    )
