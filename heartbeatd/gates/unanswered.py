"""Detects questions to the owner, so that those with no reply can be raised again."""

import re
from dataclasses import replace

from heartbeatd.base.text import span
from heartbeatd.domain import Item
from heartbeatd.mail.quotes import without_context

_RAISED = "unanswered "
_ASKS = re.compile(
    r"[?\uff1f\u061f](?![\w&=%])"  # not the one in a URL
    r"|\b(please|pls|let me know|get back to me"
    r"|(can|could|would|will) you|need your?|waiting (on|for) you)\b",
    re.IGNORECASE,
)


def asks_the_owner(item: Item) -> bool:
    """Guess whether an item asks the owner something. It errs towards yes, since triage checks later."""
    personal = item.to_me is not False and not item.bulk and bool(item.thread)
    return personal and bool(_ASKS.search(f"{item.subject}\n{without_context(item.text, item.subject)}"))


def original_id(id: str) -> str:
    """Return the id by which a source knows an item, or the item that a reminder raises."""
    return id.removeprefix(_RAISED)


def reminder(item: Item, waited: float) -> Item:
    return replace(
        item,
        id=_RAISED + item.id,
        subject=f"No reply from you for {span(waited)}: {item.subject}",
        title="",
        at=None,
        read=None,
    )
