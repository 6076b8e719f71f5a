"""One request, with what its handler needs."""

from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, replace
from sqlite3 import Connection
from typing import Self, TypeVar
from urllib.parse import urlencode

import anyio
from aiohttp import web

from heartbeatd.base.threads import in_thread
from heartbeatd.base.units import MIB
from heartbeatd.config.model import Config
from heartbeatd.pipeline.wiring import Pipeline
from heartbeatd.store.confinement import OtherSeat, open_for_seat, writing_as
from heartbeatd.store.database import open_for_command

T = TypeVar("T")
MAX_BODY = 2 * MIB
_BODY_DEADLINE = 30


class Refusal(Exception):
    """An HTTP error. Its message is the response body, so it must reveal nothing private."""

    def __init__(self, status: int, message: str, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.headers = headers or {}


@dataclass(frozen=True, kw_only=True)
class RequestContext:
    request: web.Request
    path: str
    """The path without the prefix of `public_url` or a leading slash."""
    pipeline: Pipeline
    config: Config
    now: float
    token: bytes
    signed_out: dict[str, float]
    """The ids of ended grants, each with the time by which all its tokens have expired."""
    readers: anyio.Semaphore
    seat: str | None = None
    """The seat that `config`, `read` and `write` are confined to, if any."""

    def confined(self, seat: str) -> Self:
        config = self.config
        sources = {name: source for name, source in config.sources.items() if source.seat == seat}
        return replace(
            self, seat=seat, config=replace(config, seats={seat: config.seats[seat]}, sources=sources)
        )

    @property
    def view(self) -> dict[str, str]:
        """Return the chosen seat and period, which every link and redirect keeps."""
        return {name: value for name in ("seat", "days") if (value := self.request.query.get(name))}

    @property
    def root(self) -> str:
        """Return the relative path to the root, so that links work under any proxy's prefix."""
        return "../" * self.path.count("/") or "./"

    def see_other(self, path: str) -> web.Response:
        kept = urlencode(self.view)
        kept = kept and f"{'&' if '?' in path else '?'}{kept}"
        return web.Response(status=303, headers={"Location": self.root + path + kept})

    async def read(self, work: Callable[[Connection], T]) -> T:
        """Run a query on its own thread and connection, so that no poll waits for it."""

        def run() -> T:
            state, seat = self.config.state_dir, self.seat
            with open_for_command(state) if seat is None else open_for_seat(state, seat) as db:
                return work(db)

        async with self.readers:
            return await in_thread(run)

    async def write(self, work: Callable[[Connection], T]) -> T:
        """Run one transaction on the daemon's connection."""

        def run(db: Connection) -> T:
            with nullcontext() if self.seat is None else writing_as(db, self.seat):
                return work(db)

        self.require_writable()
        try:
            return await self.pipeline.runtime.store.write(run)
        except OtherSeat:
            raise Refusal(403, "This sign-in changes only its own seat.") from None

    def require_small_body(self) -> None:
        if (self.request.content_length or 0) > MAX_BODY:
            raise _too_large()

    async def body(self) -> bytes:
        self.require_small_body()
        with anyio.move_on_after(_BODY_DEADLINE):
            try:
                return await self.request.read()
            except web.HTTPRequestEntityTooLarge:
                raise _too_large() from None
            except (ConnectionError, web.RequestPayloadError):
                raise Refusal(400, "The body was cut off; send it again.") from None
        raise Refusal(408, "The body took too long to arrive; send it again.")

    def require_writable(self) -> None:
        """Refuse the request during a database outage, so that waiting writes do not pile up."""
        if self.pipeline.runtime.store.outage:
            raise Refusal(503, "heartbeatd cannot write to its database; try later.", {"Retry-After": "60"})


def _too_large() -> Refusal:
    return Refusal(413, f"The body is over {MAX_BODY // MIB} MiB; send less at a time.")
