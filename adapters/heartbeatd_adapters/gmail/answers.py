"""Checks whether the owner has answered a message."""

from heartbeatd.adapter import Item
from heartbeatd_adapters.gmail.message import received
from heartbeatd_adapters.google.api import Api, Json
from heartbeatd_adapters.google.errors import Rejected, TooLarge


async def is_answered(api: Api, item: Item) -> bool:
    """Return whether the owner has replied to a message, wrote it, or has deleted it."""
    try:
        thread = await api.call(
            "users.threads.get",
            expect=("id",),
            userId="me",
            id=item.thread,
            format="metadata",
            metadataHeaders="Auto-Submitted",
        )
    except (Rejected, TooLarge) as error:  # a retry would not help; if unsure, count it as unanswered
        return isinstance(error, Rejected) and error.status == 404
    messages = {message["id"]: message for message in thread.get("messages", ())}
    if item.id not in messages or {"SENT", "SPAM", "TRASH"} & set(messages[item.id].get("labelIds", ())):
        return True
    replies = (received(message) for message in messages.values() if _is_owners(message))
    return any(at and item.at and at > item.at for at in replies)


def _is_owners(message: Json) -> bool:
    """Return whether the owner wrote a message. An out-of-office reply is also labelled SENT."""
    automatic = any(
        header["name"].lower() == "auto-submitted" and header.get("value", "").lower() != "no"
        for header in message.get("payload", {}).get("headers", ())
    )
    return "SENT" in message.get("labelIds", ()) and not automatic
