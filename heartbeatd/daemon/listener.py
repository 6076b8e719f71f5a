"""Opens, moves and closes the port as the config says. With none set, the web package is never imported."""

from contextlib import AsyncExitStack
from importlib import import_module

from heartbeatd.base.threads import in_thread
from heartbeatd.config.files import ConfigError
from heartbeatd.config.model import Config
from heartbeatd.config.tables import Address
from heartbeatd.pipeline.wiring import Pipeline


class Listener:
    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline
        self._address: Address | None = None
        self._server = AsyncExitStack()

    async def follow(self, config: Config) -> None:
        """Open, move or close the port to match the config. On `ConfigError` the old port stays open."""
        old, new = self._address, config.daemon.listen
        if new == old:
            return
        try:
            await self._move(new)
        except OSError as error:
            await self._move(old)
            raise ConfigError(
                f"{config.path}: daemon.listen: cannot listen there ({error.strerror})"
            ) from None

    async def aclose(self) -> None:
        await self._move(None)

    async def _move(self, address: Address | None) -> None:
        await self._server.aclose()
        self._address = None
        if address:
            await in_thread(lambda: import_module("heartbeatd.web.server"))
            from heartbeatd.web.server import serving

            await self._server.enter_async_context(serving(self._pipeline, address))
            self._address = address
