"""Opens, moves and closes the port as the config says. With none set, the web package is never imported."""

import errno
from contextlib import AsyncExitStack
from importlib import import_module
from typing import TYPE_CHECKING

from heartbeatd.base.threads import in_thread
from heartbeatd.config.files import ConfigError
from heartbeatd.config.model import Config
from heartbeatd.config.tables import Address
from heartbeatd.pipeline.wiring import Pipeline

if TYPE_CHECKING:
    from aiohttp.web import TCPSite


class Listener:
    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline
        self._address: Address | None = None
        self._server = AsyncExitStack()
        self._site: TCPSite | None = None

    async def follow(self, config: Config) -> None:
        """Open, move or close the port to match the config. On `ConfigError` the old port stays open."""
        if (new := config.daemon.listen) == self._address:
            return
        try:
            await self._move(new)
        except OSError as error:
            raise ConfigError(
                f"{config.path}: daemon.listen: cannot listen there ({error.strerror})"
            ) from None

    async def aclose(self) -> None:
        await self._move(None)

    async def _move(self, address: Address | None) -> None:
        """Open the new port before the old one is closed, so that a refusal cuts off no request."""
        server = AsyncExitStack()
        site = await self._open(server, address) if address else None
        await self._server.aclose()
        self._server, self._site, self._address = server, site, address

    async def _open(self, server: AsyncExitStack, address: Address) -> "TCPSite":
        await in_thread(lambda: import_module("heartbeatd.web.server"))
        from heartbeatd.web.server import serving

        try:
            return await server.enter_async_context(serving(self._pipeline, address))
        except OSError as error:
            same_port = self._address and self._address.port == address.port
            if not (self._site and same_port and error.errno == errno.EADDRINUSE):
                raise
        await self._site.stop()  # our own socket may be in the way; its connections stay open
        try:
            return await server.enter_async_context(serving(self._pipeline, address))
        except OSError:
            await self._site.start()
            raise
