"""What an owner can do to an item. Every interface calls these, inside a transaction of its own."""

from sqlite3 import Connection, Row

from heartbeatd.reports.period import local, zone_of
from heartbeatd.store import browse, feedback, steering
from heartbeatd.store.feedback import Label
from heartbeatd.store.steering import Snooze


class ActionError(Exception):
    """The action was refused and changed nothing. The message says why."""


class NoSuchItem(ActionError):
    def __init__(self, id: int) -> None:
        super().__init__(f"there is no item {id}; `heartbeatd items` lists those that are kept")


class ItemBusy(ActionError):
    def __init__(self, id: int) -> None:
        super().__init__(f"item {id} is being judged now; `heartbeatd why {id}` shows how far it is")


def give_feedback(db: Connection, id: int, label: Label | None) -> None:
    """Label an item, or take its label back. The label counts on the day that the item came."""
    feedback.give(db, id, label, local(_item(db, id)["seen_at"], zone_of(db)).date().isoformat())


def wake(db: Connection, id: int, now: float) -> None:
    """Send an item to the agent now, and deliver it whatever the agent says."""
    if not steering.force(db, _item(db, id)["id"], now):
        raise ItemBusy(id)


def wake_all(db: Connection, seat: str | None) -> tuple[int, int]:
    """Release the items that wait for the agent and the notifications in the outbox, and count each."""
    return steering.release_waiting(db, seat), steering.release_outbox(db, seat)


def snooze(db: Connection, what: Snooze, until: float) -> None:
    """Hold a thread, a sender or a source until this time. A time in the past ends its snooze."""
    steering.snooze(db, what, until)


def snooze_like(db: Connection, id: int, what: str, until: float) -> None:
    """Snooze an item's "thread", "sender" or "source"."""
    item = _item(db, id)
    choices = {
        "thread": Snooze(item["seat"], item["source"], item["thread"]),
        "sender": Snooze(item["seat"], sender=item["sender"].lower()),
        "source": Snooze(item["seat"], item["source"]),
    }
    if what not in choices:
        raise ActionError("choose a thread, a sender or a source to snooze")
    if not item[what]:
        others = " or ".join(other for other in choices if item[other])
        raise ActionError(f"item {id} has no {what}; snooze its {others}")
    if what == "sender" and "*" in item["sender"]:
        raise ActionError("the * in this sender would hold others too; snooze its thread or source")
    snooze(db, choices[what], until)


def _item(db: Connection, id: int) -> Row:
    if not (item := browse.item(db, id)):
        raise NoSuchItem(id)
    return item
