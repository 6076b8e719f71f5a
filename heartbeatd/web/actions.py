"""What the buttons do: the same as `feedback`, `wake` and `snooze`."""

from collections.abc import Callable
from sqlite3 import Connection, Row

from aiohttp import web

from heartbeatd.base.units import DAY, HOUR
from heartbeatd.reports.items import give_feedback
from heartbeatd.store import browse, steering
from heartbeatd.store.feedback import LABELS
from heartbeatd.store.steering import Snooze
from heartbeatd.web.access import form
from heartbeatd.web.request import Refusal, RequestContext, T

SNOOZE_FOR = {"an hour": HOUR, "a day": DAY, "a week": 7 * DAY}


def no_such_item() -> Refusal:
    return Refusal(404, "There is no such item. Those older than daemon.keep are deleted.")


async def feedback(context: RequestContext, id: str) -> web.Response:
    labels = {label: label for label in LABELS} | {"none": None}
    if (name := (await form(context)).get("label")) not in labels:
        raise Refusal(400, "The label must be useful, noise, missed or none.")
    await _change(context, lambda db: give_feedback(db, _item(db, id)["id"], labels[name]))
    return context.see_other(f"items/{id}")


async def wake(context: RequestContext, id: str) -> web.Response:
    if not await _change(context, lambda db: steering.force(db, _item(db, id)["id"], context.now)):
        raise Refusal(409, "This item is being judged now; try again in a moment.")
    await context.pipeline.resume()
    return context.see_other(f"items/{id}?done=woken")


async def snooze(context: RequestContext, id: str) -> web.Response:
    fields = await form(context)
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
        steering.snooze(db, choices[what], context.now + length)

    await _change(context, commit)
    return context.see_other(f"items/{id}")


async def unsnooze(context: RequestContext) -> web.Response:
    fields = await form(context)
    what = Snooze(fields.get("seat", ""), *map(fields.get, ("source", "thread", "sender")))
    await _change(context, lambda db: steering.snooze(db, what, context.now))
    await context.pipeline.resume()
    item = fields.get("item", "")
    return context.see_other(f"items/{item}" if item.isascii() and item.isdecimal() else "")


async def _change(context: RequestContext, work: Callable[[Connection], T]) -> T:
    context.require_writable()
    return await context.pipeline.runtime.store.write(work)


def _item(db: Connection, id: str) -> Row:
    if not (item := browse.item(db, int(id))):
        raise no_such_item()
    return item
