"""What the buttons do: the same as `feedback`, `wake` and `snooze`."""

from collections.abc import Callable
from sqlite3 import Connection, Row

from aiohttp import web

from heartbeatd.reports.items import give_feedback
from heartbeatd.store import browse, steering
from heartbeatd.store.feedback import LABELS
from heartbeatd.store.steering import Snooze
from heartbeatd.units import DAY, HOUR
from heartbeatd.web.access import form
from heartbeatd.web.visit import Refusal, T, Visit

SNOOZE_FOR = {"an hour": HOUR, "a day": DAY, "a week": 7 * DAY}


def no_such_item() -> Refusal:
    return Refusal(404, "There is no such item. Those older than daemon.keep are deleted.")


async def feedback(visit: Visit, id: str) -> web.Response:
    labels = {label: label for label in LABELS} | {"none": None}
    if (name := (await form(visit)).get("label")) not in labels:
        raise Refusal(400, "The label must be useful, noise, missed or none.")
    await _change(visit, lambda db: give_feedback(db, _item(db, id)["id"], labels[name]))
    return visit.see_other(f"items/{id}")


async def wake(visit: Visit, id: str) -> web.Response:
    if not await _change(visit, lambda db: steering.force(db, _item(db, id)["id"], visit.now)):
        raise Refusal(409, "This item is being judged now; try again in a moment.")
    await visit.pipeline.resume()
    return visit.see_other(f"items/{id}?done=woken")


async def snooze(visit: Visit, id: str) -> web.Response:
    fields = await form(visit)
    if not (length := SNOOZE_FOR.get(fields.get("for", ""))):
        raise Refusal(400, "Choose how long to snooze for.")

    def commit(db: Connection) -> None:
        item, what = _item(db, id), fields.get("what", "")
        choices = {
            "thread": Snooze(item["seat"], item["source"], item["thread"]),
            "sender": Snooze(item["seat"], sender=item["sender"].lower()),
            "source": Snooze(item["seat"], item["source"]),
        }
        if what not in choices or not item[what]:
            raise Refusal(400, "Choose a thread, sender or source that this item has.")
        if what == "sender" and "*" in item["sender"]:
            raise Refusal(400, "The * in this sender would hold others too; snooze its thread or source.")
        steering.snooze(db, choices[what], visit.now + length)

    await _change(visit, commit)
    return visit.see_other(f"items/{id}")


async def unsnooze(visit: Visit) -> web.Response:
    fields = await form(visit)
    what = Snooze(fields.get("seat", ""), *map(fields.get, ("source", "thread", "sender")))
    await _change(visit, lambda db: steering.snooze(db, what, visit.now))
    await visit.pipeline.resume()
    item = fields.get("item", "")
    return visit.see_other(f"items/{item}" if item.isascii() and item.isdecimal() else "")


async def _change(visit: Visit, work: Callable[[Connection], T]) -> T:
    visit.require_writable()
    return await visit.pipeline.runtime.store.write(work)


def _item(db: Connection, id: str) -> Row:
    if not (item := browse.item(db, int(id))):
        raise no_such_item()
    return item
