"""Whether the owner has dealt with a message."""

from heartbeatd.adapter import Item
from heartbeatd_adapters.gmail.message import received
from heartbeatd_adapters.google import Api, Json, Rejected, TooLarge


async def is_answered(api: Api, item: Item) -> bool:
    """A message that the owner wrote or threw away waits for no answer either."""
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
    """An out-of-office reply is filed as sent too."""
    automatic = any(
        header["name"].lower() == "auto-submitted" and header.get("value", "").lower() != "no"
        for header in message.get("payload", {}).get("headers", ())
    )
    return "SENT" in message.get("labelIds", ()) and not automatic
