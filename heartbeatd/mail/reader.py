"""Converts a raw message to an item."""

import re
from collections.abc import Collection
from datetime import UTC, datetime
from email.errors import MissingHeaderBodySeparatorDefect
from email.utils import parsedate_to_datetime

from heartbeatd.base.decoding import decode_text
from heartbeatd.base.errors import unexpected
from heartbeatd.base.senders import list_name
from heartbeatd.domain import Item
from heartbeatd.mail.authentication import failed_authentication
from heartbeatd.mail.body import UNREADABLE, Body
from heartbeatd.mail.cues import Envelope
from heartbeatd.mail.mime import Part, decode_words, parse
from heartbeatd.mail.quotes import Split, split_quoted
from heartbeatd.mail.senders import Mailbox, bare_name, mailboxes, original_authors
from heartbeatd.mail.text import one_line, tidy

_MAX_TEXT = 100_000
_MAX_SUBJECT = 1000
_MAX_NAME = 320
_MAIL_SYSTEM = r"(?i)(mail(er)?[-_. ]?daemon|post[-_.]?master|mail delivery \w+)(@|$| \()"
_ABSENCE = re.compile(
    r"(?i)\W*(auto(matic|mated)?[- ]?(reply|response)|out of (the )?office( auto ?reply)?"
    r"|automatische antwort|réponse automatique|respuesta automática)\s*([]:(-]|re:|$)"
)
_SMTP_FAILURE = r"\b[45]\d\d[ -]#?[45]\.\d+\.\d+\b|(?m:^\W*55\d[ -])"


def read_mail(raw: bytes, *, id: str, me: Collection[str] = (), receiver: str | None = None) -> Item:
    """Read any bytes as mail. It never raises: what cannot be read is named in `degraded`.

    `me` holds the owner's addresses. `receiver` is the server id that the topmost
    Authentication-Results header must open with, where the source knows it.
    Hostile mail can take a second or two, so call this off the event loop.
    """
    try:
        return _read(raw, id, me, receiver)
    except Exception as error:  # a bug here must not pin a source's cursor
        text = tidy(decode_text(raw[:_MAX_TEXT]).text)
        return Item(id=id, text=text, degraded=f"not read as mail: {unexpected(error)}")


def _read(raw: bytes, id: str, me: Collection[str], receiver: str | None) -> Item:
    flaws: set[str] = set()
    message = parse(raw, flaws)
    if not message.keys() or any(isinstance(d, MissingHeaderBodySeparatorDefect) for d in message.defects):
        flaws.add("headers missing or malformed")
    subject = decode_words(message.header("subject"))
    if len(subject) > _MAX_SUBJECT:
        flaws.add("headers cut short")
    if "\ufffd" in subject:
        flaws.add(UNREADABLE)
    authors = mailboxes(message.header("from"))
    author = authors[0] if authors else Mailbox("", bare_name(decode_words(message.header("from"))))
    in_doubt = (
        len({mailbox.address for mailbox in authors}) > 1
        or len(set(message.headers("from"))) > 1
        or len(author.address) > _MAX_NAME
    )
    body = Body(message, flaws)
    name = decode_words(author.name)[:_MAX_NAME]
    recipients = decode_words(", ".join(message.headers("to") + message.headers("cc")))
    text, quoted = _text(body, Envelope(subject, "in-reply-to" in message, name, recipients), flaws)
    through_list = _has_list_headers(message) or message.header("precedence").lower() in ("list", "bulk")
    is_report = _is_delivery_report(message, body, author)
    return Item(
        id=id,
        subject=subject[:_MAX_SUBJECT],
        text=text,
        quoted=quoted,
        sender=re.sub(r"[\0-\x1f\x7f]", "\ufffd", author.address[:_MAX_NAME]),
        sender_name=name,
        claimed_senders=original_authors(message, author, through_list=through_list),
        at=_date(message),
        thread=_thread(message),
        list_id=list_name(message.header("list-id")[:_MAX_SUBJECT]),
        to_me=_to_me(message, me),
        bulk=_has_bulk_headers(message) and not (body.is_invitation or is_report),
        bounce=is_report and not _reports_success(body.text),
        auto_reply=_is_auto_reply(message, subject),
        unverified=in_doubt or failed_authentication(message, author.address, receiver),
        attachments=tuple(body.attachments),
        degraded="; ".join(sorted(flaws)),
    )


def _text(body: Body, envelope: Envelope, flaws: set[str]) -> Split:
    own, quoted = split_quoted(body.text[:_MAX_TEXT], envelope, body.highlights)
    # Events come first, since a model reads only the start of a long text.
    text = "\n\n".join(filter(None, [*body.events, own, *body.enclosed]))
    if max(len(body.text), len(text)) > _MAX_TEXT:
        flaws.add("text cut short")
    return Split(text[:_MAX_TEXT], quoted or body.returned[:_MAX_TEXT])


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


def _has_list_headers(message: Part) -> bool:
    return any(name in message for name in ("list-id", "list-post", "list-unsubscribe", "mailing-list"))


def _has_bulk_headers(message: Part) -> bool:
    return (
        _has_list_headers(message)
        or message.header("precedence").lower() in ("bulk", "list", "junk", "auto_reply")
        or message.header("auto-submitted").lower().startswith("auto")
    )


def _is_auto_reply(message: Part, subject: str) -> bool:
    """Say whether it is an absence notice or a read receipt. A program's own report is neither."""
    submitted = message.header("auto-submitted").lower()
    is_reply = "in-reply-to" in message and not _has_list_headers(message)
    return (
        submitted.startswith("auto-replied")
        or (submitted.startswith("auto") and is_reply)  # as Exchange writes it
        or message.header("precedence").lower() == "auto_reply"
        or any(name in message for name in ("x-autoreply", "x-autorespond"))
        or "disposition-notification" in message.header("content-type").lower()
        or bool(_ABSENCE.match(subject[:_MAX_SUBJECT]))
    )


def _reports_success(report: str) -> bool:
    actions = set(re.findall(r"(?m)^action: (\w+)", report.lower()))
    return bool(actions) and actions <= {"delivered", "relayed", "expanded"}


def _is_delivery_report(message: Part, body: Body, author: Mailbox) -> bool:
    if (
        body.is_bounce
        or "x-failed-recipients" in message
        or "delivery-status" in message.header("content-type").lower()
        or author.address.startswith("mailer-daemon@")
    ):
        return True
    if _has_list_headers(message):
        return False
    if any(re.match(_MAIL_SYSTEM, name) for name in author):
        return True
    # An absence notice has these headers too, but it neither returns a message nor gives an SMTP error.
    is_automatic = message.header("return-path") == "<>" or "auto-replied" in message.header("auto-submitted")
    return message.header("from").endswith("<>") or (
        is_automatic and bool(body.enclosed or re.search(_SMTP_FAILURE, body.text))
    )
