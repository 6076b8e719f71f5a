"""Talks to an ntfy server's reply topic. A button posts its code there, and the daemon subscribes to it."""

import hashlib
import json
import secrets
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from heartbeatd.base.errors import NeedsOperator, Transient
from heartbeatd.base.net import USER_AGENT, tls_context

if TYPE_CHECKING:
    import httpx

_PREFIX = "heartbeatd-reply-"
_TIMEOUT = 20
_SILENCE = 120
"""ntfy sends a keepalive every 45 seconds, so a stream that is silent for this long is dead."""
_OFF = "or set notify.buttons = false"


class Reply(NamedTuple):
    id: str
    text: str


def new_reply_topic() -> str:
    return _PREFIX + secrets.token_hex(16)


@dataclass(frozen=True)
class NtfyServer:
    """A server, and the owner's sign-in to it."""

    url: str
    verify: bool
    login: tuple[str, str] | None = field(repr=False)
    token: str | None = field(repr=False)

    @classmethod
    def of(cls, service: Any) -> Self:
        """Read it from Apprise's ntfy plugin."""
        url = service.cloud_notify_url if service.mode == "cloud" else service.request_url
        url = "/".join(url.split("/")[:3])
        if service.auth == "token":
            return cls(url, service.verify_certificate, None, service.token)
        return cls(url, service.verify_certificate, service.request_auth, None)

    @property
    def key(self) -> str:
        """Name the server in the database. Its address is part of a secret."""
        return hashlib.sha256(self.url.encode()).hexdigest()[:16]

    def buttons(self, topic: str, codes: Mapping[str, str]) -> str:
        """Return an `Actions` header with a button for each code. Every reader of the topic sees it."""
        return "; ".join(
            f"http, {action.capitalize()}, {self.url}/{topic}, body={code}, clear=true"
            for action, code in codes.items()
        )

    async def press(self, topic: str, code: str) -> None:
        """Post a code as a phone does, with no sign-in."""
        async with self._client() as client:
            response = await client.post(f"/{topic}", content=code)
        _check(response, "a button's press", f"everyone '{_PREFIX}*' write-only")

    @asynccontextmanager
    async def replies(self, topic: str, since: str, *, wait: bool) -> AsyncIterator[AsyncIterator[Reply]]:
        """Subscribe to the replies after the one with this id. Without `wait`, read only the stored ones."""
        query = {"since": since or "all"} | ({} if wait else {"poll": "1"})
        headers = {"Authorization": f"Bearer {self.token}"} if self.token else {}
        async with (
            self._client() as client,
            client.stream(
                "GET", f"/{topic}/json", params=query, headers=headers, auth=self.login
            ) as response,
        ):
            signed_in = self.login or self.token
            allow = f"USER '{_PREFIX}*' read-only" if signed_in else f"everyone '{_PREFIX}*' read-write"
            _check(response, "a subscription to the buttons' presses", allow)
            yield (reply async for line in response.aiter_lines() if (reply := _reply(line)))

    @asynccontextmanager
    async def _client(self) -> AsyncIterator["httpx.AsyncClient"]:
        import httpx

        try:
            async with httpx.AsyncClient(
                base_url=self.url,
                verify=self.verify and tls_context(),
                timeout=httpx.Timeout(_TIMEOUT, read=_SILENCE),
                headers={"User-Agent": USER_AGENT},
            ) as client:
                yield client
        except (httpx.HTTPError, httpx.InvalidURL, UnicodeError):  # their words can name the topic
            raise Transient("the ntfy server could not be reached, or the connection broke") from None


def _check(response: "httpx.Response", what: str, allow: str) -> None:
    refused = f"the ntfy server answered HTTP {response.status_code} to {what}"
    if response.status_code in (401, 403):
        raise NeedsOperator(f"{refused}; run `ntfy access {allow}` on it, {_OFF}")
    if not response.is_success:
        raise Transient(f"{refused}; check any proxy in front of it, {_OFF}")


def _reply(line: str) -> Reply | None:
    with suppress(ValueError, RecursionError):
        match json.loads(line):
            case {"event": "message", "id": str(id), "message": str(text)}:
                return Reply(id, text.strip())
    return None
