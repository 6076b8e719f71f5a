"""Handles the dashboard's buttons, each of which calls `heartbeatd.actions`."""

from collections.abc import Callable, Mapping
from sqlite3 import Connection
from typing import Any

from aiohttp import web

from heartbeatd import actions
from heartbeatd.base.patterns import KINDS, Pattern
from heartbeatd.base.units import DAY, HOUR
from heartbeatd.reports.quieting import mutes_of_item
from heartbeatd.store.feedback import LABELS
from heartbeatd.store.mutes import Mute
from heartbeatd.store.steering import Snooze
from heartbeatd.web.access import form
from heartbeatd.web.request import Refusal, RequestContext

SNOOZE_FOR = {"an hour": HOUR, "a day": DAY, "a week": 7 * DAY}
MUTE_FOR = {"a day": DAY, "a week": 7 * DAY, "30 days": 30 * DAY, "good": None}


def no_such_item() -> Refusal:
    return Refusal(404, "There is no such item. Those older than daemon.keep are deleted.")


async def feedback(context: RequestContext, id: str) -> web.Response:
    labels = {label: label for label in LABELS} | {"none": None}
    if (name := (await form(context)).get("label")) not in labels:
        raise Refusal(400, "The label must be useful, noise, missed or none.")
    await _change(context, lambda db: actions.give_feedback(db, int(id), labels[name], context.now))
    return context.see_other(f"items/{id}")


async def wake(context: RequestContext, id: str) -> web.Response:
    await _change(context, lambda db: actions.wake(db, int(id), context.now))
    return context.see_other(f"items/{id}?done=woken")


async def snooze(context: RequestContext, id: str) -> web.Response:
    fields = await form(context)
    if not (length := SNOOZE_FOR.get(fields.get("for", ""))):
        raise Refusal(400, "Choose how long to snooze for.")
    what, until = fields.get("what", ""), context.now + length
    await _change(context, lambda db: actions.snooze_like(db, int(id), what, until))
    return context.see_other(f"items/{id}")


async def unsnooze(context: RequestContext) -> web.Response:
    fields = await form(context)
    what = Snooze(fields.get("seat", ""), *map(fields.get, ("source", "thread", "sender")))
    await _change(context, lambda db: actions.snooze(db, what, context.now))
    return _back(context, fields)


async def mute(context: RequestContext, id: str) -> web.Response:
    if (choice := (await form(context)).get("for", "")) not in MUTE_FOR:
        raise Refusal(400, "Choose how long to mute for.")
    until = context.now + length if (length := MUTE_FOR[choice]) else None
    await _change(context, lambda db: actions.mute_like(db, int(id), context.now, until))
    return context.see_other(f"items/{id}")


async def unmute(context: RequestContext) -> web.Response:
    fields = await form(context)
    if not (kind := next((kind for kind in KINDS if kind == fields.get("kind")), None)):
        raise Refusal(400, "A mute is of a sender, a list or a subject.")
    what = Mute(fields.get("seat", ""), Pattern(kind, fields.get("pattern", "")))
    await _change(context, lambda db: actions.unmute(db, what, context.now))
    return _back(context, fields)


def mute_card(db: Connection, id: int, now: float) -> dict[str, Any]:
    """Return the values that mutes.html needs on an item's page."""
    try:
        mutable = str(actions.mute_of(db, id))
    except actions.ActionError:
        mutable = ""
    return {"mutes": mutes_of_item(db, id, now), "mutable": mutable, "mute_for": MUTE_FOR}


def _back(context: RequestContext, fields: Mapping[str, str]) -> web.Response:
    """Return to the item's page if the form was on one, else to the overview."""
    item = fields.get("item", "")
    return context.see_other(f"items/{item}" if item.isascii() and item.isdecimal() else "")


async def _change(context: RequestContext, action: Callable[[Connection], object]) -> None:
    """Run an action in a transaction, and have the pipeline pick up what it changed."""
    try:
        await context.write(action)
    except actions.NoSuchItem:
        raise no_such_item() from None
    except actions.ItemBusy:
        raise Refusal(409, "This item is being judged now; try again in a moment.") from None
    except actions.ActionError as error:
        raise Refusal(400, f"{str(error).capitalize()}.") from None
    await context.pipeline.resume()
