"""Exchanges the link that `heartbeatd dashboard` prints for a session cookie."""

import re

from aiohttp import web

from heartbeatd.base.units import DAY, HOUR
from heartbeatd.store import kv
from heartbeatd.web import access, tokens
from heartbeatd.web.rendering import page
from heartbeatd.web.request import RequestContext

_SESSION = 30 * DAY
_NEXT_PAGE_LIFETIME = HOUR
_OUR_PAGE = re.compile(r"(items|sources)(/[\w%.@+-]+)?", re.ASCII)


async def _offered_token(context: RequestContext) -> str:
    """Read the token from the request. The form accepts the whole link or only its token."""
    fields = await access.form(context) if context.request.method == "POST" else context.request.query
    return fields.get("token", "").rpartition("token=")[2].strip()


async def has_token(context: RequestContext) -> bool:
    return access.owner_grant(context, await _offered_token(context)) is not None


async def sign_in(context: RequestContext) -> web.Response:
    wanted = _wanted_page(context)
    if link := access.owner_grant(context, await _offered_token(context)):
        response = context.see_other(wanted)
        session = tokens.signed(context.token, link._replace(until=int(context.now + _SESSION)))
        access.set_cookie(context, response, "session", session, _SESSION)
    elif access.is_owner(context):
        response = context.see_other(wanted)
    else:
        response = page(context, "sign_in", code=401, refused=bool(await _offered_token(context)))
        # In a cookie too, since the link may be opened in another tab than the one that asked for it.
        access.set_cookie(context, response, "next", wanted, _NEXT_PAGE_LIFETIME)
        return response
    access.set_cookie(context, response, "next", "", 0)
    return response


def _wanted_page(context: RequestContext) -> str:
    remembered = context.request.cookies.get(access.cookie_name(context, "next"), "")
    wanted = context.request.query.get("next") or remembered
    return wanted if _OUR_PAGE.fullmatch(wanted) else ""


async def sign_out(context: RequestContext) -> web.Response:
    """End this session, the link that made it, and any other session from that link."""
    ended = context.signed_out
    for id in [id for id, until in ended.items() if until < context.now]:
        del ended[id]
    if grant := access.session(context):
        context.require_writable()
        ended[grant.id] = max(grant.until, context.now + _SESSION)
        await context.pipeline.runtime.store.write(kv.put, kv.DAEMON, tokens.SIGNED_OUT, dict(ended))
    response = context.see_other("login")
    access.set_cookie(context, response, "session", "", 0)
    return response
