"""Sends blocking GET requests through PyGithub, and turns every error into a `Failure`."""

import json
import logging
import ssl
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from github import Auth, Github
from github.Requester import HTTPRequestsConnectionClass, HTTPSRequestsConnectionClass
from requests import Response
from requests.adapters import HTTPAdapter
from requests.utils import get_environ_proxies, parse_header_links
from urllib3.exceptions import HTTPError

from heartbeatd.adapter import (
    Lasting,
    NeedsOperator,
    Retrier,
    RetryAt,
    Transient,
    certificate_problem,
    retry_after,
    tls_context,
)
from heartbeatd_adapters.github.settings import GitHubSettings

Record = dict[str, Any]
Connection = HTTPRequestsConnectionClass | HTTPSRequestsConnectionClass

_SHORTEST_WAIT = timedelta(minutes=1)
_LONGEST_WAIT = timedelta(hours=1)  # the length of GitHub's rate window
_RATE_LIMITED = "GitHub's rate limit is reached; if this recurs, raise `every` or watch fewer repositories"
_NOT_THE_API = "the reply is not from GitHub's API; if this lasts, check `base_url` and the network"
_USE_OWN_NAME = "set `base_url` to the address that the server calls its own"
_MAX_REDIRECTS = 4
# All sources share one pool. A TLS connection for each would load the CAs again, at about 1 MB each.
_POOL = HTTPAdapter(pool_maxsize=128)

# It prints whole replies, and to stderr through a handler of its own.
logging.getLogger("github.Requester").disabled = True


class BadToken(NeedsOperator):
    """Nothing can be read with this token."""


class Refused(NeedsOperator):
    """This one thing is gone, or hidden from the token."""

    def __init__(self, why: str, remedy: str = "") -> None:
        super().__init__(why)
        self.remedy = remedy


@dataclass(frozen=True)
class Page:
    records: list[Record] | None
    """None if nothing changed since the ETag that was sent."""
    etag: str
    next_url: str
    poll_interval: timedelta


class Api:
    def __init__(
        self, settings: GitHubSettings, token: str, now: Callable[[], datetime], retrier: Retrier
    ) -> None:
        self.token = token
        self.calls = 0
        self._now = now
        self._retrier = retrier
        self._spent_until: datetime | None = None
        self._origin = _origin(settings.base_url)
        self._connection = _connect(self._origin, settings.ca_file)
        self._requester = Github(
            auth=Auth.Token(token),
            base_url=settings.base_url.rstrip("/"),
            user_agent="heartbeatd",
            retry=None,
            seconds_between_requests=None,
            seconds_between_writes=None,
        ).requester

    def record(self, url: str) -> Record:
        return self._retrier.call_blocking(lambda: self._record(url))

    def page(self, url: str, *, etag: str = "", key: str = "") -> Page:
        """Fetch one page of a list, which is under `key` if the reply wraps it."""
        return self._retrier.call_blocking(lambda: self._page(url, etag, key))

    def _record(self, url: str) -> Record:
        body, _ = self._get(url)
        if not isinstance(body, dict):
            raise Transient(_NOT_THE_API)
        return body

    def _page(self, url: str, etag: str, key: str) -> Page:
        body, headers = self._get(url, etag)
        records = body.get(key) if isinstance(body, dict) else body
        if body is not None and not isinstance(records, list):
            raise Transient(_NOT_THE_API)
        links = {link.get("rel"): link["url"] for link in parse_header_links(headers.get("link", ""))}
        return Page(
            records=records and [record for record in records if isinstance(record, dict)],
            etag=headers.get("etag", ""),
            next_url=links.get("next", ""),
            poll_interval=_wait(_number(headers, "x-poll-interval")),
        )

    def _get(self, url: str, etag: str = "") -> tuple[Any, dict[str, str]]:
        """Return the parsed body, which is None for "not modified", and the headers."""
        status, headers, text = self._send(url, etag)
        now = self._now()
        if headers.get("x-ratelimit-remaining") == "0":
            self._spent_until = now + _wait(_number(headers, "x-ratelimit-reset") - now.timestamp())
        if status == 304 and etag:
            return None, headers
        if status == 200:
            try:
                body = json.loads(text)
            except (ValueError, RecursionError):
                body = None
            if body is None:
                raise Transient(_NOT_THE_API)
            return body, headers
        named = retry_after(headers.get("retry-after"), now)
        if named or status == 429 or (status == 403 and "rate limit" in text.lower()):
            message = _RATE_LIMITED if status < 500 else "GitHub is down and has said when to come back"
            raise RetryAt(message, named or max(self._spent_until or now, now + _SHORTEST_WAIT))
        if status == 401:
            raise BadToken("GitHub rejects the token, which may have expired; put a new one in `token`")
        if status >= 500 or status == 408:
            raise Transient(f"GitHub answered HTTP {status}; it will be asked again")
        if status >= 400:
            raise Refused(f"HTTP {status}")
        raise Transient(_NOT_THE_API)

    def _send(self, url: str, etag: str) -> tuple[int, dict[str, str], str]:
        if not url.startswith("/") and _origin(url) != self._origin:
            raise Refused("a link to another server", _USE_OWN_NAME)
        if self._spent_until and self._now() < self._spent_until:
            raise RetryAt(_RATE_LIMITED, self._spent_until)
        self.calls += 1
        headers = {"Accept": "application/vnd.github+json"} | ({"If-None-Match": etag} if etag else {})
        self._connection.timeout = self._retrier.timeout()  # type: ignore[assignment]  # a float works
        self._connection.session.hooks["response"] = [_LoopGuard()]
        try:
            return self._requester.requestJson("GET", url, headers=headers, cnx=self._connection)
        except (OSError, HTTPError) as error:  # all of requests' errors are OSErrors
            unreachable = f"cannot reach GitHub ({type(error).__name__}); check the network"
            raise Transient(certificate_problem(error, "GitHub") or unreachable) from None
        except RuntimeError:  # how PyGithub declines a redirect
            raise Refused("a redirect to another server", _USE_OWN_NAME) from None
        except ValueError:  # it parses the rate headers
            raise Transient(_NOT_THE_API) from None


def _origin(url: str) -> str:
    parts = urlsplit(url.lower())
    default_port = ":443" if parts.scheme == "https" else ":80"
    return f"{parts.scheme}://{parts.netloc.removesuffix(default_port)}"


def _number(headers: dict[str, str], name: str) -> int:
    value = headers.get(name, "")
    return int(value) if value.isdecimal() else 0


def _wait(seconds: float) -> timedelta:
    return timedelta(seconds=min(max(seconds, 0), _LONGEST_WAIT.total_seconds()))


def parse_time(text: str) -> datetime:
    return datetime.fromisoformat(text).astimezone(UTC)


def _connect(origin: str, ca_file: Path | None) -> Connection:
    """Create a connection to `origin` that trusts `ca_file` or the machine's CAs, and uses any proxy."""
    if ca_file:
        tls_context(ca_file)  # explains a bad file, which requests would report as a network error
    url, trusted = urlsplit(origin), ssl.get_default_verify_paths()
    kind = HTTPSRequestsConnectionClass if url.scheme == "https" else HTTPRequestsConnectionClass
    host = url.netloc.removesuffix(f":{url.port}")  # an IPv6 address keeps its brackets
    verify = str(ca_file) if ca_file else trusted.cafile or trusted.capath or True
    connection: Connection = kind(host, url.port, verify=verify)
    connection.session.mount(f"{url.scheme}://", _POOL)
    connection.session.trust_env = False  # or `requests` would scan the environment on every call
    connection.session.proxies = get_environ_proxies(origin)
    return connection


class _LoopGuard:
    """A response hook for one request. PyGithub repeats a 202 and follows a 301 without a limit."""

    def __init__(self) -> None:
        self._redirects = 0

    def __call__(self, response: Response, **_: object) -> None:
        self._redirects += response.is_redirect
        if self._redirects > _MAX_REDIRECTS:
            response.close()
            raise Lasting("GitHub redirects in a circle; check `base_url`")
        if response.status_code == 202:
            response.close()
            raise Transient("GitHub is still preparing its answer; it will be asked again")
