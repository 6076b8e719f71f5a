"""Exchanges the link that `heartbeatd dashboard` prints for a session cookie."""

import re
from urllib.parse import quote, urlencode

from aiohttp import web

from heartbeatd.base.units import DAY, HOUR
from heartbeatd.store import kv
from heartbeatd.web import access, tokens
from heartbeatd.web.rendering import page
from heartbeatd.web.request import RequestContext

_SESSION = 30 * DAY
_NEXT_PAGE_LIFETIME = HOUR
_OUR_PAGE = re.compile(r"((items|sources)(/[\w%.@+-]+)?)?(\?[\w%.~+=&-]+)?", re.ASCII)
_NOT_DONE = "done=nothing"


def ask_first(context: RequestContext) -> web.Response:
    """Send a browser to sign in, and then on to its page. After a button, that page says it did nothing."""
    path, query = context.path, urlencode(context.request.query)
    if context.request.method == "POST":
        item = re.match(r"items/\d+", path)
        pressed = _NOT_DONE * (path != "logout")
        path, query = item[0] if item else "", "&".join(filter(None, (query, pressed)))
    wanted = quote(path) + (query and f"?{query}")
    location = f"{context.root}login" + (wanted and f"?next={quote(wanted)}")
    return web.Response(status=303, headers={"Location": location})


async def _offered_token(context: RequestContext) -> str:
    """Read the token from the request. The form accepts the whole link or only its token."""
    fields = await access.form(context) if context.request.method == "POST" else context.request.query
    return tokens.token_in(fields.get("token", ""))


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
        refused = bool(await _offered_token(context))
        response = page(context, "sign_in", code=401, refused=refused, pressed=wanted.endswith(_NOT_DONE))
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
