"""The page behind a notification's link. Its code opens one item with no sign-in, and only a POST acts."""

from sqlite3 import Connection

from aiohttp import web

from heartbeatd import actions
from heartbeatd.base.logs import log
from heartbeatd.domain import Item
from heartbeatd.store import codes, queue
from heartbeatd.web.access import form
from heartbeatd.web.rendering import page
from heartbeatd.web.request import Refusal, RequestContext


async def show(context: RequestContext, id: str, code: str) -> web.Response:
    """Show the item, after doing what a POST asks."""
    number, done, refused = int(id), "", False

    def read(db: Connection) -> tuple[Item, str, list[str]] | None:
        queued = queue.get(db, number) if codes.opens(db, code, number, context.now) else None
        return (queued.item, queued.seat, actions.responses(db, number)) if queued else None

    if not (found := await context.read(read)):
        return page(context, "item_link", code=404, id=number, item=None)
    item, seat, responses = found
    if context.request.method == "POST":
        if (action := (await form(context)).get("action", "")) not in responses:
            raise Refusal(400, f"The action must be one of {', '.join(responses)}.")
        context.require_writable()
        try:
            done = await context.pipeline.runtime.store.write(actions.respond, action, [number], context.now)
            log.info("pressed", seat=seat, action=action, items=[number])
            await context.pipeline.resume()
        except actions.ActionError as error:
            done, refused = f"Not done: {error}.", True
    return page(context, "item_link", id=number, item=item, responses=responses, done=done, refused=refused)
