"""Checks each request's host, origin, credential and rate limit."""

import hmac
from urllib.parse import parse_qsl, urlsplit

from aiohttp import web

from heartbeatd.web import tokens
from heartbeatd.web.request import Refusal, RequestContext

_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_SIGNATURES = {"X-Hub-Signature-256": "sha256=", "Linear-Signature": ""}
"""Each is the hex HMAC-SHA256 of the body, after this prefix."""
_MAX_FORM = 8192


def require_our_host(context: RequestContext) -> None:
    """Reject an unknown Host header, to prevent DNS rebinding."""
    if not _is_our_host(context):
        raise Refusal(403, "This host name is not known here; name it in daemon.public_url.")


def _is_our_host(context: RequestContext) -> bool:
    daemon, socket = context.config.daemon, context.request.get_extra_info("sockname")
    ours = {*_LOOPBACK, daemon.listen and daemon.listen.host.lower(), socket and socket[0]}
    ours.add(_origin(daemon.public_url or "")[0])
    host = _origin(f"//{context.request.headers.get('Host', '')}")[0]
    return bool(host) and host in ours


def require_our_site(context: RequestContext) -> None:
    """Check a post's origin, to prevent CSRF. A client that sends its own credential may omit it."""
    headers = context.request.headers
    if "Origin" not in headers and bearer(context):
        return
    origin = _origin(headers.get("Origin", ""))
    ours = (_origin(f"//{headers['Host']}"), _origin(context.config.daemon.public_url or ""))
    if not origin[0] or origin not in ours or headers.get("Sec-Fetch-Site", "same-origin") != "same-origin":
        raise Refusal(403, "This was not sent from the dashboard's own pages.")


def owner_grant(context: RequestContext, offered: str) -> tokens.Grant | None:
    """Return an access token's grant, if it opens everything or a seat, and has not been signed out."""
    grant = tokens.verified(context.token, offered, context.now)
    if not grant or grant.id in context.signed_out:
        return None
    seats = context.pipeline.runtime.config.seats
    return grant if grant.scope == tokens.EVERYTHING or grant.seat in seats else None


def session(context: RequestContext) -> tokens.Grant | None:
    """Return the request's grant. A cookie counts only under our own Host, as a browser sends it unasked."""
    cookie = context.request.cookies.get(cookie_name(context), "")
    return owner_grant(context, bearer(context) or (cookie if cookie and _is_our_host(context) else ""))


def is_owner(context: RequestContext) -> bool:
    return session(context) is not None


def is_scraper(context: RequestContext) -> bool:
    return tokens.same(bearer(context), tokens.metrics_token(context.token))


async def knows_secret(context: RequestContext, secret: str) -> bool:
    if tokens.same(bearer(context), secret):
        return True
    for name, prefix in _SIGNATURES.items():
        if offered := context.request.headers.get(name):
            signature = hmac.new(secret.encode(), await context.body(), "sha256").hexdigest()
            return tokens.same(offered.lower(), prefix + signature)
    return False


def bearer(context: RequestContext) -> str:
    scheme, _, credential = context.request.headers.get("Authorization", "").partition(" ")
    return credential.strip() if scheme.lower() == "bearer" else ""


async def form(context: RequestContext) -> dict[str, str]:
    if len(body := await context.body()) > _MAX_FORM:
        raise Refusal(413, "That form is too large.")
    return dict(parse_qsl(body.decode(errors="replace")))


def cookie_name(context: RequestContext, purpose: str = "session") -> str:
    """Return a cookie name unique to this daemon. Cookies ignore ports, and two daemons may share a host."""
    listen = context.config.daemon.listen
    return f"heartbeatd_{listen and listen.port}_{purpose}"


def set_cookie(context: RequestContext, response: web.Response, purpose: str, value: str, lasts: int) -> None:
    """Set a cookie. Call it only from top-level paths, since with no `Path` the browser uses the folder."""
    response.set_cookie(
        cookie_name(context, purpose),
        value,
        max_age=lasts,
        path="",
        httponly=True,
        secure=(context.config.daemon.public_url or "").lower().startswith("https:") or None,
        samesite="Lax",  # Strict would block a link tapped in a notification
    )


def _origin(url: str) -> tuple[str | None, int | None]:
    try:
        parts = urlsplit(url)
        host = parts.hostname and parts.hostname.encode("idna").decode()
        return host, None if parts.port in (80, 443) else parts.port
    except ValueError:
        return None, None


_MAX_BUCKETS = 10_000


class RateLimiter:
    def __init__(self, *, burst: int, per_second: float) -> None:
        self._burst = burst
        self._per_second = per_second
        self._buckets: dict[str, tuple[float, float]] = {}

    def spend(self, who: str, now: float) -> None:
        """Take a token from the bucket of `who`, or raise a `Refusal` if it is empty."""
        left, then = self._buckets.pop(who, (self._burst, now))
        left = min(left + max(now - then, 0) * self._per_second, self._burst)
        if len(self._buckets) >= _MAX_BUCKETS:
            del self._buckets[next(iter(self._buckets))]
        self._buckets[who] = (left - 1 if left >= 1 else left, now)
        if left < 1:
            raise Refusal(429, "Too many requests; wait a moment.", {"Retry-After": "1"})
