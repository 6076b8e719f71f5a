"""Routes and authorises each request. A route requires the owner unless it is listed otherwise."""

import re
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import Literal, NamedTuple
from urllib.parse import quote, unquote, urlsplit

import anyio
from aiohttp import web

from heartbeatd.base.errors import unexpected
from heartbeatd.base.logs import log
from heartbeatd.config.tables import Address
from heartbeatd.pipeline.wiring import Pipeline
from heartbeatd.store import browse, kv
from heartbeatd.store.database import StateError
from heartbeatd.web import access, actions, hooks, item_link, metrics, pages, sign_in, tokens
from heartbeatd.web.rendering import HEADERS, page
from heartbeatd.web.request import MAX_BODY, Refusal, RequestContext

_SHUTDOWN = 0.2
_READERS = 2
_ITEM = r"items/([0-9]{1,18})"
_ITEM_LINK = _ITEM + "/([0-9a-f]{24})"


class _Route(NamedTuple):
    method: str
    pattern: str
    handler: Callable[..., Awaitable[web.Response]]
    who: Literal["owner", "scraper", "sender", "newcomer", "anyone"] = "owner"
    any_host: bool = False
    """True for what programs call, since on a container network they use names that we cannot know."""


_ROUTES = (
    _Route("GET", "", pages.overview),
    _Route("GET", "items", pages.items),
    _Route("GET", _ITEM, pages.item),
    _Route("GET", "sources", pages.sources),
    _Route("GET", "sources/([^/]+)", pages.source),
    _Route("POST", f"{_ITEM}/feedback", actions.feedback),
    _Route("POST", f"{_ITEM}/wake", actions.wake),
    _Route("POST", f"{_ITEM}/snooze", actions.snooze),
    _Route("GET", _ITEM_LINK, item_link.show, "anyone"),
    _Route("POST", _ITEM_LINK, item_link.show, "anyone"),
    _Route("POST", "unsnooze", actions.unsnooze),
    _Route("POST", f"{_ITEM}/mute", actions.mute),
    _Route("POST", "unmute", actions.unmute),
    _Route("POST", "logout", sign_in.sign_out),
    _Route("GET", "login", sign_in.sign_in, "newcomer"),
    _Route("POST", "login", sign_in.sign_in, "newcomer"),
    _Route("POST", "hooks/([^/]+)/?", hooks.receive, "sender", any_host=True),
    _Route("GET", "metrics", metrics.metrics, "scraper", any_host=True),
    _Route("GET", "healthz", metrics.healthz, "anyone", any_host=True),
)


class Server:
    def __init__(self, pipeline: Pipeline, signed_out: dict[str, float]) -> None:
        self._pipeline = pipeline
        self._signed_out = signed_out
        self._readers = anyio.Semaphore(_READERS)
        # Behind a proxy all clients share an address, so anonymous requests get their own rate limit.
        self._strangers = access.RateLimiter(burst=30, per_second=1)
        self._readings = access.RateLimiter(burst=120, per_second=10)
        self._pushes = access.RateLimiter(burst=2000, per_second=200)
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
        context = RequestContext(
            request=request,
            path=request.path.removeprefix(f"{prefix}/").removeprefix("/"),
            pipeline=self._pipeline,
            config=runtime.config,
            now=runtime.clock.now(),
            token=self._token(),
            signed_out=self._signed_out,
            readers=self._readers,
        )
        route, names = _find_route(request.method.replace("HEAD", "GET"), context.path)
        if route.who in ("owner", "scraper") and (grant := access.session(context)) and grant.seat:
            context = context.confined(grant.seat)
        try:
            if not route.any_host:
                access.require_our_host(context)
            if prefix and request.path == prefix:
                return web.Response(status=308, headers={"Location": f"{quote(prefix)}/"})
            return await self._route(context, route, names)
        except Refusal as refusal:
            if _is_browser(context) and access.is_owner(context):
                return page(context, "refused", code=refusal.status, message=str(refusal))
            return web.Response(status=refusal.status, text=f"{refusal}\n", headers=refusal.headers)

    async def _route(self, context: RequestContext, route: _Route, names: tuple[str, ...]) -> web.Response:
        if route.who != "sender":  # a push is authenticated first, so that its loss can be reported
            context.require_small_body()
            if route.method != "GET":
                access.require_our_site(context)
        if not await _is_authorised(route, context, names):
            self._strangers.spend(f"{context.request.remote} {route.who}", context.now)
            context.require_small_body()
            if route.who == "owner" and _is_browser(context):
                return sign_in.ask_first(context)
            if route.who not in ("newcomer", "anyone"):
                raise Refusal(401, "This needs a valid credential.")
        elif route.who == "sender":
            self._pushes.spend(names[0], context.now)
        else:
            self._readings.spend(f"{route.who} {context.seat}", context.now)
        await _require_own_item(context)
        return await route.handler(context, *names)

    def _token(self) -> bytes:
        """Read the token on every request, so that `dashboard --rotate` takes effect at once."""
        state_dir = self._pipeline.runtime.config.state_dir
        return tokens.read_token(state_dir) or tokens.new_token(state_dir)


def _find_route(method: str, path: str) -> tuple[_Route, tuple[str, ...]]:
    """Find the route. An unknown page also requires the owner, so that strangers cannot probe for pages."""
    for route in _ROUTES:
        if route.method == method and (match := re.fullmatch(route.pattern, path)):
            return route, match.groups()
    return _Route(method, "", _not_found), ()


async def _is_authorised(route: _Route, context: RequestContext, names: tuple[str, ...]) -> bool:
    """Whether the request has a credential for this route."""
    match route.who:
        case "sender":
            return await hooks.is_authentic(context, *names)
        case "scraper":
            return access.is_scraper(context) or access.is_owner(context)
        case "newcomer":
            return await sign_in.has_token(context) or access.is_owner(context)
    return access.is_owner(context)


async def _require_own_item(context: RequestContext) -> None:
    """Answer for another seat's item as for one that does not exist, on every route under it."""
    named = context.seat and re.match(_ITEM, context.path)
    if named and not await context.read(lambda db: browse.item(db, int(named[1]))):
        raise actions.no_such_item()


async def _not_found(_context: RequestContext) -> web.Response:
    raise Refusal(404, "There is no such page.")


def _is_browser(context: RequestContext) -> bool:
    return "text/html" in context.request.headers.get("Accept", "")


@asynccontextmanager
async def serving(pipeline: Pipeline, address: Address) -> AsyncIterator[web.TCPSite]:
    """Serve the dashboard while the block runs. It raises `OSError` if it cannot listen there."""
    signed_out = await pipeline.runtime.store.read(kv.get, kv.DAEMON, tokens.SIGNED_OUT) or {}
    app = web.Application(client_max_size=MAX_BODY)
    app.router.add_route("*", "/{path:.*}", Server(pipeline, signed_out).answer)
    runner = web.AppRunner(
        app, access_log=None, shutdown_timeout=_SHUTDOWN, keepalive_timeout=75, auto_decompress=False
    )
    await runner.setup()
    try:
        site = web.TCPSite(runner, address.host, address.port)
        await site.start()
        log.info("listening", host=address.host, port=address.port, sign_in="heartbeatd dashboard")
        yield site
    finally:
        with anyio.CancelScope(shield=True):
            await runner.cleanup()
