"""Routes each request, past the guards. A route is the owner's alone unless it is listed as another's."""

import re
from collections.abc import Awaitable, Callable
from typing import Literal, NamedTuple
from urllib.parse import quote, unquote, urlsplit

import anyio
from aiohttp import web

from heartbeatd.daemon.pipeline import Pipeline
from heartbeatd.errors import unexpected
from heartbeatd.logs import log
from heartbeatd.store import passes
from heartbeatd.store.files import StateError
from heartbeatd.web import access, actions, hooks, metrics, pages, sign_in
from heartbeatd.web.limits import Rate
from heartbeatd.web.rendering import HEADERS, page
from heartbeatd.web.visit import Refusal, Visit

_READERS = 2
_ITEM = r"items/([0-9]{1,18})"


class _Route(NamedTuple):
    method: str
    pattern: str
    handler: Callable[..., Awaitable[web.Response]]
    who: Literal["owner", "scraper", "sender", "newcomer", "anyone"] = "owner"


_ROUTES = (
    _Route("GET", "", pages.overview),
    _Route("GET", "items", pages.items),
    _Route("GET", _ITEM, pages.item),
    _Route("GET", "sources", pages.sources),
    _Route("GET", "sources/([^/]+)", pages.source),
    _Route("POST", f"{_ITEM}/feedback", actions.feedback),
    _Route("POST", f"{_ITEM}/wake", actions.wake),
    _Route("POST", f"{_ITEM}/snooze", actions.snooze),
    _Route("POST", "unsnooze", actions.unsnooze),
    _Route("POST", "logout", sign_in.sign_out),
    _Route("GET", "login", sign_in.sign_in, "newcomer"),
    _Route("POST", "login", sign_in.sign_in, "newcomer"),
    _Route("POST", "hooks/([^/]+)/?", hooks.receive, "sender"),
    _Route("GET", "metrics", metrics.metrics, "scraper"),
    _Route("GET", "healthz", metrics.healthz, "anyone"),
)


class Server:
    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline
        self._readers = anyio.Semaphore(_READERS)
        # Behind a proxy all share an address, so strangers must not spend what those with a credential need.
        self._strangers = Rate(burst=30, per_second=1)
        self._readings = Rate(burst=120, per_second=10)
        self._pushes = Rate(burst=2000, per_second=200)
        self._token()

    async def answer(self, request: web.Request) -> web.Response:
        try:
            response = await self._answer(request)
        except (StateError, OSError):
            response = web.Response(status=503, text="heartbeatd cannot use its state directory.\n")
        except Exception as error:
            log.error("internal_error", why=f"{unexpected(error)} in the web server; please report this bug")
            response = web.Response(status=500, text="heartbeatd met a bug; see its log.\n")
        response.headers.update(HEADERS)
        if response.status == 401:
            response.headers["WWW-Authenticate"] = "Bearer"
        return response

    async def _answer(self, request: web.Request) -> web.Response:
        runtime = self._pipeline.runtime
        # A proxy may pass its prefix on, or strip it.
        prefix = unquote(urlsplit(runtime.config.daemon.public_url or "").path).rstrip("/")
        visit = Visit(
            request=request,
            path=request.path.removeprefix(f"{prefix}/").removeprefix("/"),
            pipeline=self._pipeline,
            config=runtime.config,
            now=runtime.clock.now(),
            token=self._token(),
            readers=self._readers,
        )
        try:
            access.require_our_host(visit)
            if prefix and request.path == prefix:
                return web.Response(status=308, headers={"Location": f"{quote(prefix)}/"})
            return await self._route(visit)
        except Refusal as refusal:
            if _is_browser(visit) and access.is_owner(visit):
                return page(visit, "refused", code=refusal.status, message=str(refusal))
            return web.Response(status=refusal.status, text=f"{refusal}\n", headers=refusal.headers)

    async def _route(self, visit: Visit) -> web.Response:
        method = visit.request.method.replace("HEAD", "GET")
        route, names = _find_route(method, visit.path)
        if route.who != "sender":  # a push is first known by its secret, so that its loss can be told
            visit.require_small_body()
            if method != "GET":
                access.require_our_site(visit)
        if not await _admits(route, visit, names):
            self._strangers.spend(f"{visit.request.remote} {route.who}", visit.now)
            visit.require_small_body()
            if route.who == "owner" and _is_browser(visit):
                # Quoted once as a path, and again as a value in the query.
                return visit.see_other(f"login?next={quote(quote(visit.path))}" if visit.path else "login")
            if route.who not in ("newcomer", "anyone"):
                raise Refusal(401, "This needs a valid credential.")
        elif route.who == "sender":
            self._pushes.spend(names[0], visit.now)
        else:
            self._readings.spend(route.who, visit.now)
        return await route.handler(visit, *names)

    def _token(self) -> bytes:
        """Read each time, so that `dashboard --rotate` holds at once."""
        state_dir = self._pipeline.runtime.config.state_dir
        return passes.read_token(state_dir) or passes.new_token(state_dir)


def _find_route(method: str, path: str) -> tuple[_Route, tuple[str, ...]]:
    """A page that does not exist is the owner's too, so that a stranger cannot tell which do."""
    for route in _ROUTES:
        if route.method == method and (match := re.fullmatch(route.pattern, path)):
            return route, match.groups()
    return _Route(method, "", _not_found), ()


async def _admits(route: _Route, visit: Visit, names: tuple[str, ...]) -> bool:
    """Whether the request has a credential for this route."""
    match route.who:
        case "sender":
            return await hooks.is_its_sender(visit, *names)
        case "scraper":
            return access.is_scraper(visit) or access.is_owner(visit)
        case "newcomer":
            return await sign_in.has_pass(visit) or access.is_owner(visit)
    return access.is_owner(visit)


async def _not_found(_visit: Visit) -> web.Response:
    raise Refusal(404, "There is no such page.")


def _is_browser(visit: Visit) -> bool:
    return "text/html" in visit.request.headers.get("Accept", "")
