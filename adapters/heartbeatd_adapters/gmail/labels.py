"""Resolves the watched labels and selects the mail under them."""

from collections.abc import Collection, Mapping
from datetime import datetime

from heartbeatd_adapters.gmail.cursor import Label, Waiting
from heartbeatd_adapters.google.api import Json

NEVER_NEWS = frozenset({"DRAFT", "SPAM", "TRASH"})


def resolve(
    names: Collection[str], existing: Collection[Json], known: Mapping[str, Label], since: datetime
) -> dict[str, Label]:
    """Resolve configured names or ids to labels. A label that was renamed in Gmail stays watched."""
    ids = {label[key].casefold(): label["id"] for key in ("id", "name") for label in existing}
    labels = {}
    for name in map(str.casefold, names):
        before = known.get(name)
        if id := ids.get(name) or (before and ids.get(before.id.casefold())):
            labels[name] = Label(id, before.since if before else since)
    return labels


def is_watched(label_ids: Collection[str], watched: set[str]) -> bool:
    if watched.isdisjoint(label_ids) or not NEVER_NEWS.isdisjoint(label_ids):
        return False
    # The owner's replies inherit a thread's labels. Mail to oneself is in the inbox too.
    return "SENT" not in label_ids or "INBOX" in label_ids or "SENT" in watched


def arrivals(history: Collection[Json], watched: set[str]) -> list[Waiting]:
    """Return the messages that may have gained a watched label. The fetch confirms each one."""
    delivered = [added["message"] for record in history for added in record.get("messagesAdded", ())]
    labelled = [
        added["message"]
        for record in history
        for added in record.get("labelsAdded", ())
        if not watched.isdisjoint(added.get("labelIds", ()))
    ]
    new = {message["id"] for message in delivered}
    return [
        Waiting(message["id"], relabelled=message["id"] not in new)
        for message in delivered + labelled
        if "labelIds" not in message or is_watched(message["labelIds"], watched)
    ]
