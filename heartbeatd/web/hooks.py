"""`POST /hooks/SOURCE`: ingests pushed items, or triggers a poll if the adapter reads no pushes."""

from collections.abc import Sequence
from contextlib import aclosing

from aiohttp import web

from heartbeatd.adapter import Context, Push
from heartbeatd.base.errors import Failure
from heartbeatd.base.logs import log
from heartbeatd.config.kinds import adapter_type
from heartbeatd.config.model import Source
from heartbeatd.domain import Item
from heartbeatd.pipeline.sources.pushes import takes_pushes
from heartbeatd.store import browse, sources
from heartbeatd.web import access
from heartbeatd.web.request import Refusal, RequestContext

_LATER = {"Retry-After": "300"}
_STRANGER = (
    "a push without the right secret was refused; if it was your sender's, give it this source's `secret`"
)


async def is_authentic(context: RequestContext, name: str) -> bool:
    """Authenticate a push. An unknown source is refused in the same way as a wrong secret."""
    source = context.config.sources.get(name)
    if not source or not source.keys.secret:
        return False
    turned_away = context.pipeline.poller.pushes.turned_away
    try:
        known = await access.knows_secret(context, source.keys.secret.reveal())
    except Failure as failure:
        await turned_away(source, str(failure))
        raise Refusal(503, "This hook's secret cannot be read; see heartbeatd's log.", _LATER) from None
    except Refusal as refusal:  # a signature cannot be checked without the whole body
        await turned_away(source, f"a signed push was refused unchecked: {_clause(refusal)}")
        raise
    if not known:
        await turned_away(source, _STRANGER)
    return known


async def receive(context: RequestContext, name: str) -> web.Response:
    source, pipeline = context.config.sources[name], context.pipeline
    if source.keys.paused:
        raise _refusal(source, 503, "this source is paused, so the push was not taken")
    if not takes_pushes(source):
        pipeline.poller.hurry(name)
        return web.json_response({"polling": True}, status=202)
    context.require_writable()
    try:
        items = await _items(context, source)
    except Refusal as refusal:
        if name in pipeline.runtime.config.sources:
            await pipeline.poller.pushes.refused(source, _clause(refusal))
        raise
    if name not in pipeline.runtime.config.sources:
        raise _refusal(source, 503, "this source has just left the config, so the push was not taken")
    new = await pipeline.poller.push(name, items)
    log.info("pushed", source=name, seat=source.seat, items=new)
    return web.json_response({"new": new}, status=202)


async def _items(context: RequestContext, source: Source) -> Sequence[Item]:
    runtime, body = context.pipeline.runtime, await context.body()
    if (source.keys.expect_by or source.keys.expect_every) and not body.strip():
        return []  # a check-in
    lent = Context(
        name=source.name,
        now=runtime.clock.utc,
        backfill_since=None,
        thorough=False,
        unseen=lambda ids: runtime.store.read(
            lambda db: sources.unseen(db, browse.source_id(db, source.name), ids)
        ),
    )
    async with aclosing(adapter_type(source.keys.kind)(source.settings, lent)) as adapter:
        try:
            return await adapter.pushed(Push(body, context.request.headers))
        except Failure as failure:
            raise _refusal(source, 400, str(failure)) from None


def _refusal(source: Source, status: int, why: str) -> Refusal:
    log.warning("push_refused", source=source.name, seat=source.seat, why=why)
    return Refusal(status, f"{why[:1].upper()}{why[1:]}.", _LATER if status == 503 else None)


def _clause(refusal: Refusal) -> str:
    sentence = str(refusal).removesuffix(".")
    return sentence[:1].lower() + sentence[1:]
