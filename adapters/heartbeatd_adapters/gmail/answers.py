"""Checks whether the owner has answered a message."""

from heartbeatd.adapter import FollowUp, Item
from heartbeatd_adapters.gmail.message import received
from heartbeatd_adapters.google.api import Api, Json
from heartbeatd_adapters.google.errors import Rejected, TooLarge


async def is_answered(api: Api, item: Item) -> bool:
    """Return whether the owner has replied to a message, wrote it, or has deleted it."""
    return (await what_came_of(api, item)).settles


async def what_came_of(api: Api, item: Item) -> FollowUp:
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
        return FollowUp("moot" if isinstance(error, Rejected) and error.status == 404 else "unknown")
    messages = {message["id"]: message for message in thread.get("messages", ())}
    written = [(received(one), one) for id, one in messages.items() if id != item.id and _is_owners(one)]
    if replies := [(at, one) for at, one in written if at and item.at and at > item.at]:
        # Incoming mail that only claims the owner's address can be labelled SENT as well.
        certain = any(not {"INBOX", "SPAM"} & set(one["labelIds"]) for _, one in replies)
        return FollowUp("replied", min(at for at, _ in replies), certain)
    gone = item.id not in messages or {"SENT", "SPAM", "TRASH"} & set(messages[item.id].get("labelIds", ()))
    return FollowUp("moot" if gone else "nothing")


def _is_owners(message: Json) -> bool:
    """Return whether the owner wrote a message. An out-of-office reply is also labelled SENT."""
    automatic = any(
        header["name"].lower() == "auto-submitted" and header.get("value", "").lower() != "no"
        for header in message.get("payload", {}).get("headers", ())
    )
    return "SENT" in message.get("labelIds", ()) and not automatic
