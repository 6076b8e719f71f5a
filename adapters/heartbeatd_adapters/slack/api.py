"""Calls Slack's Web API within its rate limits, and turns every error into a `Failure`."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any
from urllib.parse import urlsplit
from urllib.request import proxy_bypass

import aiohttp
import anyio
from anyio.lowlevel import RunVar
from slack_sdk.errors import SlackApiError
from slack_sdk.web.async_client import AsyncWebClient
from slack_sdk.web.async_slack_response import AsyncSlackResponse

from heartbeatd.adapter import (
    MINUTE,
    Context,
    Failure,
    NeedsOperator,
    Retrier,
    RetryAt,
    Transient,
    certificate_problem,
    retry_after,
    tls_context,
)
from heartbeatd_adapters.slack.limits import LONGEST_HOLD, Limiter
from heartbeatd_adapters.slack.settings import SlackSettings

Json = dict[str, Any]

GONE = ("channel_not_found", "not_in_channel")
UNKNOWN = "unknown_method"
MALFORMED = (ArithmeticError, AttributeError, KeyError, TypeError, ValueError)
"""The exceptions that reading a reply of the wrong shape can raise."""

_NEEDED_SCOPES = frozenset(
    {f"{kind}:{right}" for kind in ("channels", "groups", "im", "mpim") for right in ("history", "read")}
    | {"users:read"}
)
_SCOPES = {"search.messages": "search:read", "usergroups.list": "usergroups:read"}
_BAD_TOKEN = ("invalid_auth", "not_authed", "token_revoked", "token_expired", "account_inactive")
_PASSING = ("internal_error", "fatal_error", "service_unavailable", "request_timeout")
_NEW_TOKEN = "set `token` to the User OAuth Token on the Slack app's OAuth & Permissions page"
_ADD_SCOPES = "add it under User Token Scopes in the Slack app and reinstall the app"

# At debug level the SDK logs whole replies. This logger is outside the tree that handlers hear.
_SILENT = logging.Logger("slack_sdk", logging.CRITICAL + 1)


class BadToken(NeedsOperator):
    """No call can succeed with this token."""


class Refused(NeedsOperator):
    """Slack refused this call; others may succeed."""

    def __init__(self, message: str, code: str) -> None:
        super().__init__(message)
        self.code = code


class Spent(Exception):
    """This source has used up its share of the method's rate limit for now."""


@dataclass(frozen=True, slots=True)
class Account:
    team: str
    user: str
    url: str
    is_bot: bool


class _Connections:
    """The HTTP session that all Slack sources share. It closes when the last of them does."""

    def __init__(self) -> None:
        self.users = 0
        self.session = aiohttp.ClientSession(
            # Unlimited, or hung calls would queue the rest. A source makes one call at a time.
            connector=aiohttp.TCPConnector(limit=0),
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(),  # each call has its own
        )


_connections = RunVar[_Connections]("slack_connections")


class Api:
    """One source's Slack client. Call `sign_in` before anything else."""

    account: Account
    limiter: Limiter

    def __init__(self, settings: SlackSettings, context: Context, retrier: Retrier) -> None:
        token = settings.token.reveal_for_header(_NEW_TOKEN)
        tls = tls_context(settings.ca_file)
        shared = _connections.get(None)
        if shared is None or not shared.users:
            shared = _Connections()
            _connections.set(shared)
        shared.users += 1
        self._shared = shared
        self.retrier = retrier
        self._settings = settings
        self._context = context
        self._headers: Mapping[str, str] = {}
        self._client = AsyncWebClient(
            token,
            settings.base_url,
            ssl=tls,
            session=shared.session,
            logger=_SILENT,
            retry_handlers=[],
        )
        if self._client.proxy and proxy_bypass(urlsplit(settings.base_url).netloc):
            self._client.proxy = None  # the SDK overlooks NO_PROXY

    async def aclose(self) -> None:
        self._shared.users -= 1
        if not self._shared.users:
            await self._shared.session.close()

    async def sign_in(self) -> None:
        reply = await self.retrier.call(lambda: self._send("auth.test", "POST", {}))
        if "user_id" not in reply:
            raise BadToken(f"the Slack token belongs to no user; {_NEW_TOKEN}")
        team, user = reply.get("team_id", ""), reply["user_id"]
        self.account = Account(team, user, reply.get("url", ""), "bot_id" in reply)
        # Slack seldom names a token's app. Unless told, each person is taken to have their own.
        app = self._settings.app or reply.get("app_id") or user
        self.limiter = Limiter(
            (self._client.base_url, team, app),
            f"{user} {self._context.name}",
            paced=not self._context.thorough,  # Slack allows bursts, and a single run has no next poll
        )

    async def call(self, method: str, **params: str | int | None) -> Json:
        now = self.clock()
        if not self.limiter.take(method, now):
            if (until := self.limiter.held_until(method)) > now:
                raise _limited(method, datetime.fromtimestamp(until, UTC))
            raise Spent
        return await self._get(method, params, self.limiter.take)

    async def call_reserved(self, method: str, **params: str | int | None) -> Json:
        """Call a method from the reserved part of the rate limit, for work that cannot be put off."""
        now = self.clock()
        if not self.limiter.take_reserved(method, now):
            until = max(self.limiter.held_until(method), now + MINUTE)
            raise _limited(method, datetime.fromtimestamp(until, UTC))
        return await self._get(method, params, self.limiter.take_reserved)

    async def _get(self, method: str, params: Json, take: Callable[[str, float], bool]) -> Json:
        """Call a method with retries. Each retry counts against the rate limit."""
        return await self.retrier.call(
            lambda: self._get_once(method, params), may_repeat=lambda: take(method, self.clock())
        )

    async def _get_once(self, method: str, params: Json) -> Json:
        try:
            return await self._send(method, "GET", {name: value for name, value in params.items() if value})
        except RetryAt as limit:
            self.limiter.hold(method, min(limit.at.timestamp(), self.clock() + LONGEST_HOLD), self.clock())
            raise

    def clock(self) -> float:
        return self._context.now().timestamp()

    def slack_clock(self) -> float:
        """Return Slack's time. The local clock is finer, so it is used if the last reply agrees."""
        now = self._context.now()
        theirs = retry_after(self._headers.get("Date"), now) or now
        return (now if timedelta(0) <= now - theirs < timedelta(seconds=2) else theirs).timestamp()

    def missing_scope(self) -> Failure | None:
        """Return a failure if the token lacks a scope. Every reply lists the scopes."""
        granted = self._headers.get("X-OAuth-Scopes", "").replace(",", " ").split()
        missing = _NEEDED_SCOPES.difference(granted)
        return _lacks(", ".join(sorted(missing))) if granted and missing else None

    async def _send(self, method: str, verb: str, params: Json) -> Json:
        try:
            with anyio.fail_after(self.retrier.timeout()):
                response = await self._client.api_call(method, http_verb=verb, params=params)
        except SlackApiError as error:
            raise self._failure(method, error.response) from None
        except (aiohttp.ClientError, OSError) as error:
            unreachable = f"cannot reach Slack ({type(error).__name__}); check the network"
            raise Transient(certificate_problem(error, "Slack") or unreachable) from None
        except (AttributeError, RecursionError, ValueError):  # the SDK, on a body that is no JSON object
            raise unreadable(method) from None
        if not isinstance(response.data, dict):
            raise unreadable(method)
        self._headers = response.headers
        return response.data

    def _failure(self, method: str, response: AsyncSlackResponse | aiohttp.ClientResponse) -> Failure:
        if isinstance(response, aiohttp.ClientResponse):  # broken JSON
            status, body = response.status, {}
        else:
            status, body = response.status_code, response.data if isinstance(response.data, dict) else {}
        code = str(body.get("error", ""))[:60]
        if status == 429 or code == "ratelimited":
            now = self._context.now()
            at = retry_after(response.headers.get("Retry-After"), now)
            return _limited(method, at or now + timedelta(minutes=1))
        if code in _BAD_TOKEN:
            return BadToken(f"Slack refused the token ({code}); {_NEW_TOKEN}")
        if code == "missing_scope":
            return _lacks(body.get("needed") or _SCOPES.get(method, f"for {method}"))
        if status >= 500 or code in _PASSING:
            return Transient(f"Slack failed on {method} ({code or status}); it will be retried")
        if code == UNKNOWN:
            return Refused(f"the server does not know {method}; check `base_url`", code)
        if code:
            return Refused(f"Slack refused {method} ({code}); check the app and its token in Slack", code)
        return unreadable(method)


def unreadable(what: str) -> Transient:
    return Transient(f"the reply to {what} is not Slack's; if this lasts, check the network and `base_url`")


def _lacks(scope: str) -> Refused:
    return Refused(f"the Slack token lacks the scope {scope}; {_ADD_SCOPES}", "missing_scope")


def _limited(method: str, at: datetime) -> RetryAt:
    return RetryAt(
        f"Slack is rate limiting {method}; if this lasts, keep the Slack app undistributed, "
        "and give the sources that share it the same `app`",
        at,
    )
