"""Trades the link that `heartbeatd dashboard` prints for a session."""

import re

from aiohttp import web

from heartbeatd.store import passes
from heartbeatd.units import DAY, HOUR
from heartbeatd.web import access
from heartbeatd.web.rendering import page
from heartbeatd.web.visit import Visit

_SESSION = 30 * DAY
_WAY_BACK = HOUR
_OUR_PAGE = re.compile(r"(items|sources)(/[\w%.@+-]+)?", re.ASCII)


async def _offered_pass(visit: Visit) -> str:
    """The form takes the whole link, or only its token."""
    fields = await access.form(visit) if visit.request.method == "POST" else visit.request.query
    return fields.get("token", "").rpartition("token=")[2].strip()


async def has_pass(visit: Visit) -> bool:
    return passes.is_owner_pass(visit.token, await _offered_pass(visit), visit.now)


async def sign_in(visit: Visit) -> web.Response:
    wanted = _wanted_page(visit)
    if await has_pass(visit):
        response = visit.see_other(wanted)
        session = passes.owner_pass(visit.token, visit.now + _SESSION)
        access.set_cookie(visit, response, "session", session, _SESSION)
    elif access.is_owner(visit):
        response = visit.see_other(wanted)
    else:
        response = page(visit, "sign_in", code=401, refused=bool(await _offered_pass(visit)))
        # In a cookie too, since the link may be opened in another tab than the one that asked for it.
        access.set_cookie(visit, response, "next", wanted, _WAY_BACK)
        return response
    access.set_cookie(visit, response, "next", "", 0)
    return response


def _wanted_page(visit: Visit) -> str:
    remembered = visit.request.cookies.get(access.cookie_name(visit, "next"), "")
    wanted = visit.request.query.get("next") or remembered
    return wanted if _OUR_PAGE.fullmatch(wanted) else ""


async def sign_out(visit: Visit) -> web.Response:
    response = visit.see_other("login")
    access.set_cookie(visit, response, "session", "", 0)
    return response
