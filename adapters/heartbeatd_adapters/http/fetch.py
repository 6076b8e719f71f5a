"""Fetches a URL with a size limit, follows its redirects, and turns every error into a `Failure`."""

import ssl
from base64 import b64encode
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta

import httpx

from heartbeatd.adapter import (
    MIB,
    Failure,
    NeedsOperator,
    RetryAt,
    Transient,
    certificate_problem,
    http_client,
    read_start,
    retry_after,
)
from heartbeatd_adapters.fallback.content import MAX_BYTES
from heartbeatd_adapters.fallback.reading import charset_of
from heartbeatd_adapters.http.settings import HttpSettings, Target

_MAX_REDIRECTS = 10
_KEEP_ALIVE = 90  # so that a poll a minute needs no new connection
LONGEST_WAIT = timedelta(days=1)
_ADVICE = {
    401: "check the credential in `headers`",
    403: "check the credential in `headers`, and what it is allowed",
    404: "check `url`, and that the credential may see it",
    410: "the address is gone for good, so change `url` or remove the source",
}


@dataclass(frozen=True)
class Reply:
    request: httpx.Request
    """The first request, before any redirect."""
    final_url: httpx.URL
    status: int
    headers: httpx.Headers
    body: bytes
    """The raw body, which may be compressed."""
    at: datetime

    @property
    def diverted(self) -> bool:
        """Whether a redirect led to another path."""
        return self.final_url.path.rstrip("/") != self.request.url.path.rstrip("/")

    @property
    def charset(self) -> str | None:
        return charset_of(self.headers.get("Content-Type", ""))

    @property
    def next_link(self) -> str | None:
        return self._parsed().links.get("next", {}).get("url")

    def _parsed(self) -> httpx.Response:
        """Wrap the headers in a response, so that httpx parses them."""
        return httpx.Response(self.status, headers=self.headers, stream=httpx.ByteStream(b""))


def too_large(host: str) -> Failure:
    return NeedsOperator(f"{host} sent more than {MAX_BYTES // MIB} MiB; point `url` at something smaller")


class Fetcher:
    def __init__(self, settings: HttpSettings, now: Callable[[], datetime], advice: str = "") -> None:
        """`advice` says what to check after a refusal, for a source whose keys are not those of `http`."""
        self._advice = advice
        self._settings, self._now, self._host = settings, now, settings.host
        try:
            url = httpx.URL(settings.url)
        except httpx.InvalidURL:
            raise NeedsOperator("`url` holds a character that a URL cannot; correct it") from None
        self._url = url.copy_with(userinfo=b"")
        self._private = _private_headers(settings, url)
        self._client = http_client(keep_alive=_KEEP_ALIVE, ca_file=settings.ca_file)
        self._used = False

    async def fetch(self, conditions: dict[str, str], target: Target) -> Reply:
        """Return a 2xx reply, a 304 if there are `conditions`, or a GraphQL 400, whose body says why.

        An uptime check gets a reply of any status.
        """
        try:
            if self._used:  # the server may close a kept connection just as it is used
                with suppress(httpx.RemoteProtocolError, httpx.ReadError, httpx.WriteError):
                    return await self._follow(conditions, target)
            self._used = not self._settings.is_check
            return await self._follow(conditions, target)
        except (httpx.HTTPError, httpx.InvalidURL, UnicodeError, ssl.SSLError) as error:
            raise self._unreachable(error) from None  # its message may quote the URL
        finally:
            self._client.cookies.clear()

    async def aclose(self) -> None:
        await self._client.aclose()

    def _request(
        self, method: str, url: httpx.URL, conditions: dict[str, str], body: str | None
    ) -> httpx.Request:
        body = body if method == "POST" else None
        headers = httpx.Headers(conditions, encoding="latin-1")  # an ETag is opaque bytes
        if body:
            headers["Content-Type"] = "application/json"
        if self._is_home(url):
            headers.update(self._private)
        headers["Accept-Encoding"] = "gzip"
        if self._settings.is_check:  # a kept connection would hide an expired certificate or a closed port
            headers["Connection"] = "close"
        return self._client.build_request(method, url, content=body, headers=headers)

    async def _follow(self, conditions: dict[str, str], target: Target) -> Reply:
        is_own = target.url == self._settings.url  # as in most polls, which then parse no URL
        url = self._url if is_own else httpx.URL(target.url).copy_with(userinfo=b"")
        if not self._is_home(url):
            raise NeedsOperator(
                f"{self._host} puts its next page at another origin, which gets no `headers`; "
                "set `url` to that origin, or send a token with {page}"
            )
        first = request = self._request("POST" if target.body else "GET", url, conditions, target.body)
        for _ in range(_MAX_REDIRECTS + 1):
            response = await self._client.send(request, stream=True)
            status, onward = response.status_code, response.next_request
            try:
                if self._settings.is_check and (onward is None or status in self._settings.expect_status):
                    body = await self._read(response) if self._settings.expect_text else b""
                    return Reply(first, request.url, status, response.headers, body, self._now())
                if onward is None:
                    explained = status == 400 and self._settings.is_graphql
                    if not (response.is_success or (conditions and status == 304) or explained):
                        raise self._refusal(response)
                    body = await self._read(response)
                    return Reply(first, request.url, status, response.headers, body, self._now())
            finally:
                await response.aclose()
            keeps_body = onward.method == "POST" and self._is_home(onward.url)
            if request.method == "POST" and status != 303 and not keeps_body:
                raise NeedsOperator(f"{self._host} redirects the POST; set `url` to the final address")
            request = self._request(onward.method, onward.url, conditions, target.body)
        raise NeedsOperator(f"{self._host} redirects over {_MAX_REDIRECTS} times; check `url` and `headers`")

    async def _read(self, response: httpx.Response) -> bytes:
        body = await read_start(response.aiter_raw(), MAX_BYTES)  # httpx would decompress without a bound
        if len(body) > MAX_BYTES:
            raise too_large(self._host)
        return bytes(body)

    def _is_home(self, url: httpx.URL) -> bool:
        return (url.scheme, url.netloc) == (self._url.scheme, self._url.netloc)

    def _refusal(self, response: httpx.Response) -> Failure:
        status, now = response.status_code, self._now()
        answered = f"{self._host} answered {status} {httpx.codes.get_reason_phrase(status)}".strip()
        if status in (403, 429, 503) and (at := retry_after(response.headers.get("Retry-After"), now)):
            return RetryAt(f"{answered} and asked for a pause", min(at, now + LONGEST_WAIT))
        if status in (304, 408, 429) or status >= 500:
            return Transient(f"{answered}; it will be retried")
        if self._advice:
            return NeedsOperator(f"{answered}; {self._advice}")
        if self._private and not self._is_home(response.url):
            return NeedsOperator(
                f"{answered} after a redirect to another origin, which gets no `headers`; "
                "set `url` to the final address"
            )
        return NeedsOperator(f"{answered}; {_ADVICE.get(status, 'check `url`, `headers` and `json`')}")

    def _unreachable(self, error: BaseException) -> Failure:
        if problem := certificate_problem(error, self._host):
            return NeedsOperator(problem)
        if isinstance(error, httpx.ConnectError):
            return Transient(f"cannot connect to {self._host}; check `url` and the network")
        return Transient(f"{self._host} gave a broken answer ({type(error).__name__}); it will be retried")


def _private_headers(settings: HttpSettings, url: httpx.URL) -> httpx.Headers:
    headers = httpx.Headers()
    if url.userinfo:
        headers["Authorization"] = "Basic " + b64encode(f"{url.username}:{url.password}".encode()).decode()
    for name, secret in settings.headers.items():
        headers[name] = secret.reveal_for_header(f"the header {name} must be one line of plain ASCII")
    return headers
