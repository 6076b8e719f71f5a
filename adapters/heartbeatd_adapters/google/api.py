"""Calls a Google API from an adapter, with retries."""

from collections.abc import Callable
from datetime import datetime
from typing import TYPE_CHECKING, Any

from heartbeatd.adapter import NeedsOperator, Retrier, SignIn, in_thread
from heartbeatd_adapters.google.errors import garbled
from heartbeatd_adapters.google.settings import GoogleSettings, Service

if TYPE_CHECKING:
    from heartbeatd_adapters.google.session import Session

Json = dict[str, Any]


def start_sign_in(client_json: str, *, drive: bool = False) -> SignIn:
    """Start an OAuth sign-in for Gmail and Calendar, and for Drive if asked."""
    from heartbeatd_adapters.google import signin  # here, so that reading a config does not load urllib3

    return signin.SignIn(client_json, drive=drive)


class Api:
    def __init__(
        self, service: Service, settings: GoogleSettings, now: Callable[[], datetime], retrier: Retrier
    ) -> None:
        self.retrier = retrier
        self._opening = (service, settings, now, retrier.timeout)
        self._session: Session | None = None

    async def call(self, method: str, *, expect: tuple[str, ...], **params: object) -> Json:
        """Call a method such as "users.history.list". A valid reply has one of the keys in `expect`."""
        return await self.retrier.call(lambda: self._call_once(method, expect, params))

    async def _call_once(self, method: str, expect: tuple[str, ...], params: Json) -> Json:
        try:
            reply = await in_thread(lambda: self._open().call(method, params))
        except NeedsOperator:
            self._session = None  # so that a fixed credential is read
            raise
        if not isinstance(reply, dict) or reply.keys().isdisjoint(expect):
            raise garbled()
        return reply

    def _open(self) -> "Session":
        if self._session is None:
            # The SDK is slow to import: not on the event loop, and not just to read a config.
            from heartbeatd_adapters.google.session import Session

            self._session = Session(*self._opening)
        return self._session
