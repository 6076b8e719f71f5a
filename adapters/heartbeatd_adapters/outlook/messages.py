"""Fetches a message as an item, and checks whether the owner has answered it."""

import re
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Self

from heartbeatd.adapter import FollowUp, Item, read_mail, scrub
from heartbeatd_adapters.outlook.errors import Json
from heartbeatd_adapters.outlook.folders import received
from heartbeatd_adapters.outlook.graph import END_OF_HEADERS, MAX_MAIL_BYTES, Graph
from heartbeatd_adapters.times import instant

_AUTHENTICATED_AS = re.compile(rb"(?im)^x-ms-exchange-organization-authas:\s*+(\S*+)")


@dataclass(frozen=True, slots=True)
class Waiting:
    """A message that has been found but not yet fetched."""

    id: str
    received: datetime | None
    read: bool | None
    thread: str
    link: str
    subject: str
    sender: str
    failures: int = 0
    failing_since: datetime | None = None

    @classmethod
    def of(cls, entry: Json) -> Self:
        thread, link, subject = (
            str(entry.get(key) or "") for key in ("conversationId", "webLink", "subject")
        )
        read = entry["isRead"] is True if "isRead" in entry else None
        return cls(
            entry["id"], received(entry), read, thread, link, scrub(subject)[:200], address(entry.get("from"))
        )


def address(recipient: object) -> str:
    match recipient:
        case {"emailAddress": {"address": str(found)}}:
            return found.lower()
    return ""


def to_item(message: Waiting, raw: bytes | None, account: str, aliases: tuple[str, ...]) -> Item:
    """Build an item from a raw message, or from its listing alone if Graph would not hand it over."""
    if raw is None:
        senders = (message.sender,) if message.sender else ()
        item = Item(
            id="",
            subject=message.subject,
            claimed_senders=senders,
            degraded="Microsoft did not hand over its text",
        )
    else:
        item = read_mail(raw, id="", me=(account, *aliases))
        cut = "too large, cut short" if len(raw) > MAX_MAIL_BYTES else ""
        item = replace(
            item,
            # The name that one signs in with need not be one's address.
            to_me=item.to_me or (False if aliases else None),
            unverified=item.unverified and not (_is_internal(raw) and item.sender == message.sender),
            degraded="; ".join(filter(None, (cut, item.degraded))),
        )
    return replace(
        item, id=message.id, at=message.received, read=message.read, thread=message.thread, url=message.link
    )


def _is_internal(raw: bytes) -> bool:
    """Return whether Exchange authenticated the sender itself. It strips this header from outside mail."""
    headers = END_OF_HEADERS.split(raw, maxsplit=1)[0]
    return {value.lower() for value in _AUTHENTICATED_AS.findall(headers)} == {b"internal"}


async def what_came_of(graph: Graph, item: Item) -> FollowUp:
    """Find the owner's first reply to a message. It is moot if they wrote the message, or have deleted it."""
    conversation = item.thread.replace("'", "''")
    query = {
        "$filter": f"conversationId eq '{conversation}'",
        "$select": "sentDateTime,internetMessageHeaders",
    }
    sent = await graph.collection("mailFolders", "sentitems", "messages", query=query)
    written = (instant(str(one.get("sentDateTime"))) for one in sent if not _is_automatic(one))
    if replies := [at for at in written if at and item.at and at > item.at]:
        return FollowUp("replied", min(replies))
    if not (message := await graph.find("messages", item.id, select="parentFolderId")):
        return FollowUp("moot")
    for name in ("deleteditems", "junkemail", "sentitems"):
        folder = await graph.find("mailFolders", name, select="id")
        if folder and folder["id"] == message.get("parentFolderId"):
            return FollowUp("moot")
    return FollowUp("moot" if not item.unverified and item.sender == await graph.address() else "nothing")


def _is_automatic(message: Json) -> bool:
    return any(
        str(header.get("name")).lower() == "auto-submitted" and str(header.get("value")).lower() != "no"
        for header in message.get("internetMessageHeaders") or ()
    )
